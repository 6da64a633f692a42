/* PyPy's codemap: a skip list of every block of machine code that is alive, with the calls that are
 * inlined in it. Safe in a signal handler, except where it says otherwise. */
#pragma once

#include "vm-plugin/hosts/pypy/layout.h"

enum { CODEMAP_LEVELS = 8, INLINED_MAX = 64 };

struct codemap_node {
  uint64_t start, data;
  uint64_t next[CODEMAP_LEVELS]; /* as many as lie before `data` */
};

/* A function's activation in a block. They are in the order in which they begin. Those that were
 * there when the block was entered have a start of 0. */
struct block_activation {
  uint64_t number; /* of its code object; 0 for a loop of the VM's own, such as a regex's */
  uint64_t start, stop;
  uint64_t skip; /* the word at which the first activation that is not inside this one lies */
};

struct block {
  uint64_t start;
  uint32_t size, activation_count;
  uint64_t activations;
  uint64_t root;     /* the number of the first */
  uint64_t identity; /* tells it from an earlier block at its address */
};

/* PyPy waits for us to leave before it changes the codemap or switches stacks. Entering fails while
 * some thread is doing either; then do not leave. */
bool codemap_enter(void);
void codemap_leave(void);

/* These are for between the two. `codemap_seek` gives the last node at or before an address. */
uint64_t codemap_seek(struct memory *memory, uint64_t head, uint64_t address);
bool codemap_read(struct memory *memory, uint64_t node, struct block *block);
bool codemap_find(struct memory *memory, uint64_t address, struct block *block);

/* The numbers of the Python functions that are active at an address, outermost first. */
size_t codemap_numbers(struct memory *memory, const struct block *block, uint64_t address,
                       uint64_t numbers[INLINED_MAX]);

/* The rest is not for the signal handler. These three try to enter for a millisecond, and the last
 * two also leave. codemap_has says whether a block that was found earlier is still there. */
bool codemap_enter_waiting(void);
bool codemap_look_up(uint64_t address, struct block *block);
bool codemap_has(const struct block *block);

/* A child that inherits an entry would wait for ever at its next compilation. So before a fork,
 * these let the other threads leave, and keep them out until it is over. */
void codemap_before_fork(void);
void codemap_after_fork(bool is_child);

/* codemap_enter raises `entered` and then reads `forking`; codemap_before_fork does the reverse. */
struct codemap_gate {
  _Atomic unsigned entered; /* how many threads are inside */
  _Atomic int forking;      /* the thread that is forking, or 0 */
};
extern struct codemap_gate codemap_gate;
