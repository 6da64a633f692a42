/* Brackets the agent's work on a thread of the JVM. That is not the program's time, and is part of
 * the cost that a profile states. These brackets do not nest. */
#pragma once

#include "protocol/base/clock.h"
#include "vm-plugin/kit/host.h"

static inline uint64_t work_begin(void) {
  host_work_begin();
  return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static inline void work_end(uint64_t begun) {
  uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
  if (host_options() && cpu > begun) host_charge_cpu(cpu - begun);
  host_work_end();
}
