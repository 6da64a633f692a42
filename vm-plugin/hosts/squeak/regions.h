/* Divides the machine code of a method into its prolog's parts, its primitive, and ranges of
 * bytecodes, and so for each block that lies inside it.
 *
 * Cog's map has a mark for each send, branch and checked store, in order, but does not say which.
 * So a body is divided only if it has as many such bytecodes as marks. Otherwise it is one range.
 */
#pragma once

#include "vm-plugin/hosts/squeak/bytecodes.h"
#include "vm-plugin/kit/code.h"

struct compiled_method {
  struct text bytes; /* all of it, from its header on */
  struct bytecodes bytecodes;
  uint64_t function;
  uint32_t miss_offset, unchecked_entry; /* as in `struct cog_vm` */
};

/* Where the instructions of code with a map end, from the start of its header. */
uint32_t regions_end_of_instructions(struct text bytes);

/* Adds regions, and a span for each. Their offsets count from the end of the header. */
void regions_add(const struct compiled_method *method, struct code_writer *writer);
