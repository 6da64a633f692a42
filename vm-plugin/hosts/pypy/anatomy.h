/* What the bytes of a block of PyPy's x86-64 code show without a disassembler.
 *
 * A block is a table of pointers, then the body, then slow paths that return to the body, then a
 * stub for each guard. A stub begins by pushing the guard's slot in the table, and slots are in the
 * order of the guards. All offsets count from the start of the table. */
#pragma once

#include "protocol/base/buffer.h"
#include "vm-plugin/hosts/pypy/codemap.h"

struct guard {
  uint32_t slot, stub;
  uint32_t end;  /* of its jump in the body; 0 if it has none, or that now leads to a bridge */
  uint32_t call; /* where the call begins whose outcome it checks, or 0 */
};

struct slow_path {
  uint32_t start;
  uint32_t from; /* the jump to it */
};

struct anatomy {
  const uint8_t *bytes;
  uint32_t size;
  uint32_t entry, body_end, stubs;
  uint32_t loop; /* where the body's last jump leads back to, or 0 */
  bool is_bridge;
  const struct guard *guards; /* in the trace's order */
  const struct slow_path *slow_paths;
  size_t guard_count, slow_path_count;
  struct buffer guard_room, slow_path_room;
};

/* PyPy never unmaps code memory. Free it in any case. */
void anatomy_read(struct anatomy *anatomy, const struct block *block);
void anatomy_free(struct anatomy *anatomy);

/* Finds only `entry` and `is_bridge`, and leaves nothing to free. */
void anatomy_find_entry(struct anatomy *anatomy, const struct block *block);

/* Whether a guard of that block leads to `target`. */
bool anatomy_jumps_to(const struct block *block, uint64_t target);

/* Finds the next instruction from `*at` on that loads a constant from the table, and moves past it.
 */
bool anatomy_next_constant(const struct anatomy *anatomy, uint32_t *at, uint32_t *slot);

/* Whether the code between two offsets calls another block, and not a function of the VM. */
bool anatomy_calls_block(const struct anatomy *anatomy, uint32_t from, uint32_t to);

/* ---- Resume data ----
 *
 * Where a guard is in the Python program, from the data by which PyPy resumes after it fails.
 *
 * That is there for all code, however old, and costs the VM nothing. But a guard that follows
 * another with no side effect between them shares its data, and then says nothing of itself. */

enum { NO_POSITION = UINT32_MAX };

struct resume_frame {
  uint64_t number, code; /* of its code object; 0 if not known */
  uint32_t position;     /* in the bytecode */
};

/* The Python frames, outermost first, of the guard that the word at `slot` points to. Returns how
 * many there are, or 0 if that is not known. */
size_t pypy_resume_frames(struct memory *heap, uint64_t slot,
                          struct resume_frame frames[INLINED_MAX]);

/* Only how many there are, which is far cheaper. */
size_t pypy_resume_depth(struct memory *heap, uint64_t slot);

/* Finds the layout from a guard in one inlined call, whose two frames are known. */
bool pypy_resume_probe(struct memory *memory, uint64_t slot, const struct resume_frame known[2]);
