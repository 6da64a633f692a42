/* A template filled in with the registers of one IR operation, and matched against shapes one at a
 * time. All ways to match are followed at once, each as a bit for the step that comes next. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/shapes.h"
#include "vm-plugin/hosts/luajit/analysis/trace.h"

enum { PATTERN_STEPS_MAX = 63, PATTERN_CHOICES_MAX = 80 };

struct pattern_choice {
  uint32_t name; /* 0 for any */
  uint8_t step, roles;
  uint64_t operands[2];
};

struct pattern {
  struct pattern_choice choices[PATTERN_CHOICES_MAX];
  unsigned choice_count, step_count;
  uint64_t optional, repeated, padded; /* the steps that end in ? or *, in *, and in ~ */
  unsigned filler_roles;
  bool may_be_all_filler;
};

/* What patterns are made from. `homes` has, for each reference from IR_BIAS on, the registers that
 * may hold its value at some time. */
struct pattern_source {
  const struct compiled_trace *trace;
  uint32_t *homes;
};

/* Returns false if there is no memory. The caller frees `homes`. */
bool pattern_source_prepare(struct pattern_source *source, const struct compiled_trace *trace);

/* Returns false if it has too many steps. */
bool pattern_make(struct pattern *pattern, const struct pattern_source *source, uint32_t reference,
                  const char *template);

struct pattern_match {
  uint64_t next;   /* none once the match has failed */
  uint64_t padded; /* those that filler may precede */
};

struct pattern_match pattern_begin(const struct pattern *pattern);
void pattern_advance(const struct pattern *pattern, struct pattern_match *match,
                     const struct shape *shape);

static inline bool pattern_is_complete(const struct pattern *pattern, struct pattern_match match) {
  return match.next >> pattern->step_count & 1;
}
