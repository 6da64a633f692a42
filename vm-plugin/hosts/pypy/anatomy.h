/* What the bytes of a block of PyPy's x86-64 code show without a disassembler.
 *
 * A block is a table of pointers, then the body, then slow paths that return to the body, then a
 * stub for each guard. A stub begins by pushing the guard's slot in the table, and slots are in the
 * order of the guards. All offsets count from the start of the table. */
#ifndef HOSTS_PYPY_ANATOMY_H
#define HOSTS_PYPY_ANATOMY_H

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

/* Whether a guard of that block leads to `target`. */
bool anatomy_jumps_to(const struct block *block, uint64_t target);

#endif
