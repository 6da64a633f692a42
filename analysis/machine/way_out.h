/* Where a function keeps its return address, as its instructions show it. This is for code that has
 * no unwind table. An answer can be wrong, so check what it leads to with way_out_follows_call. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `read` gives all or nothing. */
struct code_reader {
  bool (*read)(void *context, uint64_t address, void *bytes, size_t size);
  void *context;
};

enum place_base { BASE_UNKNOWN, BASE_SP, BASE_FP };

/* An address in the stack. */
struct stack_place {
  enum place_base base;
  int32_t offset;
};

struct way_out {
  struct stack_place return_address; /* BASE_UNKNOWN if no way was found */
  struct stack_place frame_pointer;  /* where the caller's is; BASE_UNKNOWN if in its register */
  bool is_outermost;
  bool is_doubtful; /* way_out_behind may know better */
};

/* These are for a frame that goes on at `pc`, after a call unless it was interrupted. */

/* Follows the code to a return. */
struct way_out way_out_ahead(const struct code_reader *code, uint64_t pc, bool is_interrupted);

/* For a function that never returns: looks back for its prolog. */
struct way_out way_out_behind(const struct code_reader *code, uint64_t pc);

/* For generated code that keeps frame pointers: finds a way only if it was interrupted while it has
 * no frame, as in a prolog, an epilog or a small stub. */
struct way_out way_out_frameless(const struct code_reader *code, uint64_t pc);

bool way_out_follows_call(const struct code_reader *code, uint64_t address);
