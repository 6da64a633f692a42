/* What each process's samples lack: names for their code, or a part of their stacks; and which VMs
 * it seems to run. hints.c puts that into words. */
#pragma once

#include "analysis/views/view.h"
#include "protocol/stream/hint.h"

/* Where frames go missing, by the frame before the innermost cut. */
enum cut_place {
  CUT_IN_UNKNOWN_CODE,
  CUT_IN_GENERATED_CODE,
  CUT_IN_LIBRARY,
  CUT_AT_DEPTH,
  CUT_ELSEWHERE,
  CUT_PLACE_COUNT
};

/* Processes that agree in all of this are spoken of as one. */
struct process_kind {
  const char *program;
  const struct hint *vm;          /* what most likely generated its code, or NULL */
  const struct hint *interpreter; /* one that runs without a host, or NULL */
  bool is_entered;                /* a host is in its VM */
  bool is_from_outside, is_under_run;
  bool has_announced;     /* some of its code */
  bool has_note_on_names; /* a note says why names or guest frames are missing */
  bool has_note_on_cuts;
};

struct process_gaps {
  struct process_kind kind;
  struct amount whole;
  struct amount lacking;         /* the samples that are unknown, cut, or both */
  uint64_t unknown, interpreted; /* weights, as are the rest */
  uint64_t cuts[CUT_PLACE_COUNT];
  uint32_t cut_library; /* the one in which most of its stacks are cut */
};

/* By process, for all samples whatever the filters. It is the model's, or NULL on failure. */
const struct process_gaps *gaps_of(struct model *model);

/* If more than NOTABLE_MISSING_PERCENT of the selected processes' time lacks something, adds a note
 * for each program that has much of it. In hints.c. */
void view_add_hints(struct view *view);
