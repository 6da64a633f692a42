/* What a JIT says about one piece of code, whichever of the standard ways it says it in. */
#pragma once

#include "protocol/stream/records.h"

enum { LOAD_MAX_NAME = 4096, SOURCE_MAP_MAX_SIZE = 64 << 20 };

/* A function of the guest program. Whatever is not known is empty or 0. */
struct guest_function {
  struct text name, file;
  uint32_t line, column, last_line, last_column;
};

/* A function whose body lies in the code of another. */
struct inlined {
  struct guest_function function;
  const struct inlined *caller;    /* NULL for the function of the code itself */
  uint32_t call_line, call_column; /* in the caller */
};

/* Where the instructions from `address` up to the next entry's come from. */
struct load_line {
  uint64_t address; /* may lie before or after the code */
  uint32_t line, column;
  struct text file; /* empty for that of the function */
  const struct inlined *inlined;
};

struct load {
  uint64_t time; /* 0 if it is not known */
  uint64_t address, size;
  uint32_t pid; /* of the process that made it, or 0 */
  struct text name, file;
  struct text bytes; /* `size` of them, or none */
  uint64_t content;  /* from a perf map: a hash of the name and bytes */
  const struct load_line *lines;
  size_t line_count;
  uint32_t line_bias; /* what was added to the address of each line */
  bool has_stacks; /* the lines are exact, have no bias, and name every function that is inlined */
  struct text eh_frame;      /* or none */
  uint64_t eh_frame_address; /* what its relative addresses count from */
  struct text source_map;    /* the URL of one that the VM has for the function's file */
};
