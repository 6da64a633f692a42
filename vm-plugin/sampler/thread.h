/* The program's threads, as the sampler thread and the signal handler share them. Only the sampler
 * thread adds and removes them, or, while there is none, whoever holds LOCK_CONTROL. */
#ifndef VM_PLUGIN_SAMPLER_THREAD_H
#define VM_PLUGIN_SAMPLER_THREAD_H

#include "vm-plugin/stack/walk.h"

#include <sys/types.h>

enum { THREADS_MAX = 8192, THREAD_NAME_SIZE = 16 };

/* The memory that the handler needs in one thread. Most of it is never touched. */
struct workspace {
  char guard[MEMORY_PAGE];
  /* Given to a thread that has none, so that a signal needs no room on its own stack. It is large,
   * since the program's own SA_ONSTACK handlers then run here too. */
  char signal_stack[512 << 10];
  char walk_stack[32 << 10]; /* the program's signal stack, if it has one, may be tiny */
  struct walk walk;
};

struct thread {
  /* Shared with the handler. */
  struct workspace *_Atomic workspace;
  _Atomic uint64_t request;     /* the weight of the sample asked for; 0 when no signal is out */
  _Atomic uint64_t late;        /* time that has passed since, for the handler to judge */
  _Atomic bool is_off_cpu;      /* it was waiting for a CPU when it was asked, in CPU mode */
  _Atomic uint64_t refund;      /* the weight of samples that the handler has turned down */
  _Atomic uint64_t perf_period; /* nonzero while a perf event sends the signals */
  _Atomic uint64_t perf_cpu;    /* the thread's CPU clock at that event's last sample */
  _Atomic uint64_t excused;     /* CPU time of the viewer's that the sampler has yet to deduct */
  const mcontext_t *_Atomic resumed; /* where it stands while the handler finishes a system call */
  /* By the handler, or by the sampler for a thread that waits. A thread may wait in the middle of
   * the handler, for a page; and the sampler's walk reads through descriptors that are its alone.
   */
  _Atomic bool is_walk_taken;
  pid_t tid;
  _Atomic uint64_t rest_until; /* set by the handler: no sample before then */
  _Atomic bool was_slow;       /* its last sample took longer than HANDLER_LONGEST */

  /* The sampler's own. */
  _Alignas(64) uint64_t cpu; /* its CPU clock at the last look */
  uint64_t used;             /* CPU time since it was first seen */
  int64_t credit;            /* CPU time that no sample stands for yet; negative if it is ahead */
  uint64_t covered;          /* in wall mode, the time up to which its samples reach */
  uint64_t active;           /* when its clock was last seen to have moved */
  uint64_t jitter_at;        /* the `used` at which its perf event gets a new period */
  uint64_t check_at, check_interval; /* when to read its name and signal mask again */
  uint64_t announced;                /* when; 0 if never */
  uint32_t epoch, off_cpu_streak;
  bool blocks_signal;
  bool has_waiting_stack;     /* the workspace holds its stack, and it has not run since */
  int state_file, perf_event; /* descriptors, or -1 */
  char name[THREAD_NAME_SIZE];
};

/* Safe in the signal handler. */
struct thread *thread_find(pid_t tid);

/* Returns NULL when there are THREADS_MAX already. */
struct thread *thread_add(pid_t tid);

/* For a thread that has ended. The last of `threads` takes its place. */
void thread_remove(size_t index);

/* Gives it a workspace if it has none. */
bool thread_equip(struct thread *thread);

/* In a forked child: only the calling thread is left, which was `old_tid`. */
void threads_after_fork(pid_t old_tid);

extern struct thread *threads[THREADS_MAX];
extern size_t thread_count;

static inline clockid_t thread_clock(pid_t tid) {
  enum { PER_THREAD_SCHEDULER_CLOCK = 6 }; /* the kernel's encoding, which pthreads uses too */
  return (clockid_t)(~(unsigned)tid << 3 | PER_THREAD_SCHEDULER_CLOCK);
}

/* The table behind thread_find: a thread lies at most `thread_reach` places after tid % size. */
extern struct thread thread_table[THREADS_MAX];
extern _Atomic pid_t thread_ids[THREADS_MAX];
extern _Atomic size_t thread_reach;

#endif
