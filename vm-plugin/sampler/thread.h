/* The program's threads, as the sampler thread and the signal handler share them.
 *
 * They are added and removed under LOCK_THREADS. Only the sampler thread removes them, so it reads
 * the list without the lock. thread_find takes no lock and makes no system call.
 *
 * Unless it says otherwise, an atomic here is between the thread's own handler and the sampler
 * thread, and carries only its own value. `is_walk_taken` is the exception: it is a try-lock, which
 * both take by exchange, and it orders the fields that follow it. */
#pragma once

#include "vm-plugin/stack/walk.h"

#include <sys/types.h>

enum { THREADS_MAX = 8192 };

/* The memory that the handler needs in one thread. Most of it is never touched. */
struct workspace {
  char guard[MEMORY_PAGE];
  /* Given to a thread that has none, so that a signal needs no room on its own stack. It is large,
   * since the program's own SA_ONSTACK handlers then run here too. */
  char signal_stack[512 << 10];
  char walk_stack[32 << 10]; /* the program's signal stack, if it has one, may be tiny */
  struct walk walk;
};

/* trigger_timer.h. Its times are those of the clocks that the kernel advances at each tick. */
struct timer {
  _Atomic int id;          /* -1 while there is none */
  _Atomic uint64_t period; /* 0 for every tick */
  _Atomic bool has_rival;  /* the program has a CPU timer of its own */
  bool is_paused;
  uint64_t due;
  uint64_t all, user; /* the clocks at its last signal */
  uint64_t random;
  uint64_t origin; /* `all` when the ledger began */
};

/* weight.h. What a thread's samples stand for, beside what its clock shows. */
struct ledger {
  _Atomic uint64_t origin;    /* its CPU clock when this began */
  _Atomic uint64_t signaled;  /* that clock at the last signal */
  _Atomic uint64_t accounted; /* time since the origin that is in samples, or is written off */
  _Atomic uint64_t runnable;  /* in wall mode, the time since the origin that it did not wait */
  _Atomic uint64_t polled;    /* its CPU clock when `runnable` was last brought up to date */
  _Atomic uint64_t carried;   /* for its next sample */
};

/* trigger_thread.h. A sample that the sampler thread has asked for with a signal of its own. */
struct request {
  _Atomic uint64_t weight; /* 0 when no signal is out */
  _Atomic uint64_t late;   /* time that has passed since, for the handler to judge */
  _Atomic uint64_t refund; /* the weight of samples that the handler has turned down */
  _Atomic bool is_off_cpu; /* it was waiting for a CPU when it was asked, in CPU mode */
  _Atomic bool is_overdue; /* so had the sampler thread been, before it could ask */
  uint64_t busy_at;        /* the `used` at which a thread that was idle needs rounds again */
  int64_t credit;          /* CPU time that no sample stands for yet; negative if it is ahead */
};

struct thread {
  /* Shared with the handler. */
  struct workspace *_Atomic workspace;
  pid_t tid;
  bool is_first;      /* of the process */
  _Atomic int signal; /* that its timer and its perf event send */
  struct timer timer;
  struct ledger ledger;
  struct request request;
  _Atomic uint64_t perf_period; /* nonzero while it has a perf event */
  _Atomic uint64_t excluded;    /* CPU time of the viewer's that the sampler has yet to deduct */
  const mcontext_t *_Atomic resumed; /* where it stands while the handler finishes a system call */
  _Atomic bool has_sound_stack;      /* signal_stack.h: the handler may run on its signal stack */
  _Atomic bool has_tiny_stack;       /* its signal stack has no room for the handler */
  _Atomic bool is_busy;              /* it has run for long enough to need a perf event at once */
  _Atomic bool is_reused;            /* a new thread has taken over its id, and has its workspace */
  _Atomic bool needs_update;         /* it has woken the sampler thread for its own sake */
  _Atomic uint64_t perf_heard;       /* its CPU clock at the perf event's last signal */
  _Atomic uint64_t perf_first; /* the weight of that event's first sample, until it is taken */

  /* The rest of this part is for whoever has taken the walk: the handler, or the sampler for a
   * thread that waits. A thread may wait in the middle of the handler, for a page; and the
   * sampler's walk reads through descriptors that are its alone. */
  _Atomic bool is_walk_taken;
  _Atomic bool has_waiting_stack; /* the workspace holds its stack, and it has not run since */
  _Atomic bool was_slow;          /* its last sample took longer than HANDLER_LONGEST */
  _Atomic uint64_t rest_until;    /* no sample before then */
  uint64_t last_state;            /* a hash of the registers at the perf event's last signal */
  uint64_t announced;             /* when; 0 if never */
  uint32_t epoch;
  char name[THREAD_NAME_SIZE];

  /* The sampler's own. */
  _Alignas(64) uint64_t cpu; /* its CPU clock at the last poll */
  uint64_t used;             /* CPU time since it was first seen */
  uint64_t covered;          /* in wall mode, the time up to which its samples reach */
  uint64_t waited;           /* in wall mode, time in a wait that it has since left */
  uint64_t active;           /* when its clock was last seen to have moved */
  uint64_t jitter_at;        /* the `used` at which its perf event gets a new period */
  uint64_t checked;          /* its CPU clock when its signal mask was last read */
  uint64_t found;            /* when it was first polled */
  uint64_t mask_at, name_at; /* in rounds, when to read those again */
  bool was_waiting;          /* at the last round */
  _Atomic bool blocks_signal;
  int state_file, perf_event; /* descriptors, or -1 */
  int perf_signal;
};

/* Safe in the signal handler. */
struct thread *thread_find(pid_t tid);

/* Finds it, or else adds it. Returns NULL when there are THREADS_MAX already. */
struct thread *thread_add(pid_t tid);

/* For a thread that has ended. The last of `threads` takes its place. */
void thread_remove(size_t index);

/* Gives it a workspace if it has none. */
bool thread_map_workspace(struct thread *thread);

/* In a forked child: only the calling thread is left, which was `old_tid`. */
void threads_after_fork(pid_t old_tid);

/* Adds the thread's labels to a sample that has its tid, and the guest's name for the thread to the
 * walk. The kit sets this when a thread first gets either; whoever has taken the walk calls it. */
extern void (*_Atomic thread_tag_sample)(struct walk *walk);

/* Set with it. Call it for each new thread, whose id may be that of one that had a name. */
extern void (*_Atomic thread_tag_new)(pid_t tid);

/* Makes sure that the streams know the thread by its guest's name for it, or else by this one. Safe
 * in the signal handler, for whoever has taken the walk. */
void thread_announce(struct thread *thread, const char name[THREAD_NAME_SIZE], uint64_t now);
void thread_announce_caller(struct thread *thread, uint64_t now);

extern struct thread *threads[THREADS_MAX];
extern _Atomic size_t thread_count;

/* A thread's clocks, in the kernel's encoding, which pthreads uses too. A tid of 0 is the caller.
 */
enum thread_clock { CLOCK_OF_TICKS, CLOCK_OF_USER_TICKS, CLOCK_OF_SCHEDULER };

static inline clockid_t thread_clock_of(pid_t tid, enum thread_clock which) {
  enum { PER_THREAD = 4 };
  return (clockid_t)(~(unsigned)tid << 3 | PER_THREAD | which);
}

static inline clockid_t thread_clock(pid_t tid) { return thread_clock_of(tid, CLOCK_OF_SCHEDULER); }

/* The table behind thread_find: a thread lies at most `thread_reach` places after tid % size. */
extern struct thread thread_table[THREADS_MAX];
extern _Atomic pid_t thread_ids[THREADS_MAX];
extern _Atomic size_t thread_reach;
