/* Walks the copy of a stack's innermost part that came with a perf event's sample. */
#pragma once

#include "recording/observer/address_space.h"
#include "recording/observer/known_code.h"
#include "recording/observer/perf_registers.h"

struct stack_copy {
  uint64_t registers[SAMPLED_COUNT];
  struct text bytes; /* from the stack pointer up */
  struct text chain; /* as PERF_SAMPLE_CALLCHAIN: the kernel has followed the frame pointers */
  struct code_reader memory; /* the process's, for generated code */
  struct known_code *known;
  uint64_t time;
  bool keeps_frame_pointers; /* its generated code is known to */
  bool is_partial;           /* the stack goes on after them */
};

/* Appends the sample's `struct frame`s, at least one, and returns how many. */
uint16_t stack_copy_walk(const struct stack_copy *copy, const struct address_space *space,
                         struct buffer *frames, bool *is_cut);
