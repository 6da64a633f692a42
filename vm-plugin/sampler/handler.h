/* The signal handler: takes one sample of the thread that it interrupts.
 *
 * It and all that it calls are in the files named *.signal.c. They allocate nothing and take no
 * lock; a test checks what they import. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

void handler_on_signal(int signal, siginfo_t *information, void *context);

enum { EXCLUDED_MAX = 64, HANDLER_LONGEST = 200000 /* nanoseconds */ };

extern struct handler_state {
  _Atomic bool is_sampling;
  _Atomic bool is_wall_mode;
  _Atomic bool has_emulated_timer; /* as in gVisor: its signal can come inside any system call */
  _Atomic bool wants_perf;         /* a thread that runs for long is to have a perf event */
  _Atomic bool is_threadless;      /* the kernel allows this process no sampler thread */
  _Atomic bool wants_stream;       /* a forked child has yet to begin its streams */
  _Atomic unsigned running;        /* threads that are in the handler, or are registering */
  _Atomic bool wants_upkeep;       /* a host's messages cannot wait for the next housekeeping */
  _Atomic uint32_t answered;       /* host_messages when the last upkeep began */
  _Atomic uint64_t may_hurry_at;   /* when a sample may next ask for that */
  /* The threads that are doing a viewer's work, which is not sampled. */
  _Atomic unsigned excluded_count;
  _Atomic pid_t excluded[EXCLUDED_MAX];
  /* These only grow. */
  _Atomic uint64_t signals;
  _Atomic uint64_t weight;    /* of the samples */
  _Atomic uint64_t blocked;   /* CPU time that passed while a thread blocked the signal */
  _Atomic uint64_t unwritten; /* weight of the samples that a forked child had no stream for */
  _Atomic uint64_t drawn;     /* weight that a late sampler thread may have drawn to system calls */
  _Atomic uint64_t time;      /* spent in the handler */
  _Atomic uint64_t shortened; /* calls that the sampler thread's own signal may have cut short */
  _Atomic uint64_t lengthened; /* waits in io_uring whose timeout may have begun again */
} handler_state;

bool handler_is_excluded(pid_t tid);

/* Counts time of ours in one of the program's threads. It is wall time, which is cheap to read, so
 * what is too long to be anything but a wait for a CPU is cut short. */
static inline uint64_t handler_add_time(uint64_t nanoseconds) {
  if (nanoseconds > HANDLER_LONGEST) nanoseconds = HANDLER_LONGEST;
  handler_state.time += nanoseconds;
  return nanoseconds;
}
