/* Groups the VM's own functions that have no names, as in a stripped VM, by what they do.
 *
 * A group says only what the profile proves: the purpose that the host gave the code, the category
 * of the sample, or the nearest caller that has a name. So one function may be in several. */
#pragma once

#include "analysis/views/view.h"

struct code_group {
  const char *name; /* such as "(compiler)" or "(called by lj_tab_dup)" */
  uint32_t library;
  uint32_t code; /* that of its heaviest tally */
};

struct code_groups {
  const struct code_group *all; /* element 0 stands for none */
  uint32_t count;
  const uint32_t *of_tally;
};

/* The model's groups, or NULL. */
const struct code_groups *code_groups_of(struct model *model);

/* Whether time in this frame counts for a group, and not for its code. */
static inline bool frame_is_grouped(const struct model *model, const struct model_frame *frame) {
  const struct model_code *code = &model->codes[frame->code];
  return code->is_unnamed && (frame->machinery || code->is_runtime);
}

/* What a ranking of code counts a tally for: a code, or the number of codes plus a group. It needs
 * code_groups_of. */
static inline uint32_t code_or_group_of(const struct model *model, uint32_t tally) {
  uint32_t group = model->code_groups->of_tally[tally];
  return group ? model->code_ids.count + group : model_first_frame(model, tally)->code;
}

/* Adds a note on how to get the names of each library whose unnamed code has much of the selected
 * time. Given a library, it does so for that one alone, and for any time at all. */
void note_debug_symbols(struct view *view, uint32_t library);
