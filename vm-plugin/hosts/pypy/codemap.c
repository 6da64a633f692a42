#include "vm-plugin/hosts/pypy/codemap.h"

#include <sched.h>
#include <unistd.h>

enum { TRIES = 50, PAUSE_MICROSECONDS = 20 };

bool codemap_enter_waiting(void) {
  for (int i = 0; i < TRIES; i++) {
    if (codemap_enter()) return true;
    usleep(PAUSE_MICROSECONDS);
  }
  return false;
}

bool codemap_look_up(uint64_t address, struct block *block) {
  struct memory memory;
  memory_begin(&memory, NULL);
  if (!codemap_enter_waiting()) return false;
  bool is_found = codemap_find(&memory, address, block);
  codemap_leave();
  return is_found;
}

bool codemap_has(const struct block *block) {
  struct block found;
  return codemap_look_up(block->start, &found) && found.identity == block->identity;
}

void codemap_before_fork(void) {
  int nobody = 0;
  for (; !atomic_compare_exchange_strong(&codemap_gate.forking, &nobody, gettid()); nobody = 0)
    sched_yield();
  while (codemap_gate.entered) sched_yield();
}

void codemap_after_fork(bool is_child) {
  /* A thread that was being turned away at that moment is not here to take its count back. */
  if (is_child) codemap_gate.entered = 0;
  codemap_gate.forking = 0;
}
