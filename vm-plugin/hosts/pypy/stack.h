/* Adds Python frames to a sample. All of this is safe in the signal handler. */
#pragma once

#include "vm-plugin/hosts/pypy/requests.h"
#include "vm-plugin/kit/host.h"

extern const struct host pypy_host;

/* kit/host.h has the contracts of these three. */
bool pypy_stack_visit(struct walk *walk, bool is_in_library);
bool pypy_stack_recover(struct walk *walk);
void pypy_stack_finish(struct walk *walk);

/* The line of a position in a code object on the heap, or 0. */
uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position);

/* Says that a block matches a regular expression. The codemap does not tell. */
void pypy_stack_note_matcher(const struct block *block);
