/* A trace and what it was recorded from, read from the recorder's evidence. */
#pragma once

#include "protocol/base/map.h"
#include "protocol/stream/code_record.h"
#include "vm-plugin/hosts/luajit/analysis/trace.h"
#include "vm-plugin/hosts/luajit/evidence.h"

struct recorded_trace {
  struct compiled_trace compiled;
  const struct trace_evidence *fixed;
  const struct inlined_call *calls; /* each `caller` is NO_CALL or an earlier one */
  /* At least one. Each `call` is NO_CALL or one of `calls`, and `first_ir` never falls. */
  struct step *steps;
  struct map words;    /* from its key to a word's byte of size */
  struct map literals; /* the numbers that are written in the steps */
  struct buffer copy;  /* of the evidence, aligned: all of the above point into it */
  uint8_t ir_modes[WORDS_MAX];
};

/* Returns false if the evidence is damaged, or when out of memory. Close it either way. */
bool recorded_trace_open(struct recorded_trace *trace, const struct code_record *code,
                         struct text evidence);
void recorded_trace_close(struct recorded_trace *trace);

/* Its `data` is NULL if there is no such word. */
struct text recorded_word(const struct recorded_trace *trace, uint64_t key);

/* Whether the number is written in the source of the trace. Its other constants come from the heap,
 * and must stay out of the profile. */
bool recorded_is_literal(const struct recorded_trace *trace, double number);
