#include "vm-plugin/hosts/pypy/codemap.h"

#include <sched.h>
#include <unistd.h>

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
