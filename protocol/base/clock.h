/* Times are nanoseconds. Every record is dated by CLOCK_MONOTONIC. Safe in a signal handler. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

/* Returns 0 if the clock is gone, as that of an ended thread is. */
static inline uint64_t clock_read(clockid_t clock) {
  struct timespec time;
  if (clock_gettime(clock, &time) != 0) return 0;
  return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

static inline uint64_t clock_now(void) { return clock_read(CLOCK_MONOTONIC); }

/* The time between the kernel's ticks. 0 for a kernel that is itself a program, as gVisor's is. */
static inline uint64_t clock_tick(void) {
  struct timespec step = {0};
  clock_getres(CLOCK_MONOTONIC_COARSE, &step);
  return (uint64_t)step.tv_nsec < 10 * MICROSECOND ? 0 : (uint64_t)step.tv_nsec;
}

static inline double seconds_of(uint64_t time) { return (double)time / (double)SECOND; }

static inline struct timespec timespec_of(uint64_t time) {
  return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)};
}
