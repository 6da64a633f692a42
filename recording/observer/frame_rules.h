/* How to leave the frames of the code in one file. A rule comes from the first of these that has
 * one: Go's table of functions, .eh_frame, .debug_frame, and the instructions themselves. */
#pragma once

#include "analysis/machine/way_out.h"
#include "analysis/symbols/elf_file.h"

#include <elfutils/libdw.h>

struct frame_rules;

struct frame_rule {
  enum { RULE_OUTERMOST, RULE_GO, RULE_TABLE, RULE_SIGNAL, RULE_INSTRUCTIONS } kind;
  bool is_return_address; /* a call comes before it, or a signal's handler returns to it */

  /* RULE_GO */
  int32_t frame_size;     /* up to the return address; -1 if only the frame pointer leads on */
  bool interrupts_caller; /* a signal has put its call between two instructions */

  /* RULE_TABLE */
  Dwarf_Frame *frame;
  bool has_frame_pointer;

  /* RULE_INSTRUCTIONS */
  struct way_out ahead, behind;
};

/* `file`, which was loaded from `path`, must stay open. NULL when out of memory. */
struct frame_rules *frame_rules_create(struct elf_file *file, const char *path);

/* Accepts NULL. */
void frame_rules_destroy(struct frame_rules *rules);

/* For the frame that goes on at `pc`, an address in the file. Valid until the next call; NULL when
 * out of memory. */
const struct frame_rule *frame_rules_find(struct frame_rules *rules, uint64_t pc,
                                          bool is_interrupted);
