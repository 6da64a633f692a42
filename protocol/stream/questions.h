/* The part of an arena in which its processes ask the collector for something.
 *
 * A process in a container may share nothing else with the collector: no pids, no /proc, no /tmp
 * and no network. It takes the next ticket, fills in that ticket's entry, sets `asked`, adds to
 * `bell` and wakes it. The collector's answerer thread sets `answered`, and wakes that. No entry
 * is ever held, so a process that is killed meanwhile holds up no other. */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>

enum { QUESTIONS_MOST = 1024 }; /* at one time; a further one displaces the oldest */

enum question_kind {
  /* The caller has mapped the ring of the slot `number`, and wants to know its pids. */
  QUESTION_PIDS = 1,
  /* The caller has a socket as descriptor `number`, with that `inode`. The collector is to send one
   * of its own descriptors through it: the arena's, or that of temporary_file.h. */
  QUESTION_ARENA,
  QUESTION_FILE_LIST,
  /* The caller's thread `number` is about to start a program that is to be sampled from outside.
   * `inode` is from questions_namespace. */
  QUESTION_WATCH
};

/* The SO_RCVLOWAT of such a socket. So no question can have the collector write to any other. */
enum { QUESTION_SOCKET_MARK = 0x766d73 };

struct question {
  uint32_t kind; /* 0 once the caller has given up */
  uint32_t pid;  /* the caller's, in its own namespace */
  uint32_t number;
  uint64_t inode;
};

/* As the collector numbers them. A `pid` of 0 means that it did not find the process, or refuses.
 */
struct outer_pids {
  uint32_t pid, parent;
};

struct exchange {
  _Atomic uint32_t asked, answered; /* tickets */
  struct question question;
  struct outer_pids answer;
};

struct questions {
  /* A robust futex: 0 without an answerer, else its thread's id. The kernel replaces that with
   * FUTEX_OWNER_DIED when the thread ends, which shows in every namespace. */
  _Atomic uint32_t answerer;
  _Atomic uint32_t tickets, bell, answers; /* counts */
  _Atomic uint32_t is_stalled; /* a caller has waited in vain, so none waits until it wakes again */
  struct exchange entries[QUESTIONS_MOST];
};

static inline bool questions_are_answered(const struct questions *questions) {
  return questions->answerer & FUTEX_TID_MASK;
}

/* The inode of this process's pid namespace, or 0 if /proc does not show it. */
uint64_t questions_namespace(void);

/* Each of these waits for its answer, unless the collector has died or answers nobody for a
 * second. None allocates or locks, so they may run between vfork and exec. They change errno. */

/* The ring of `slot` must be mapped. */
struct outer_pids ask_for_pids(struct questions *questions, uint32_t slot);

/* For QUESTION_ARENA or QUESTION_FILE_LIST. Returns a descriptor that exec closes, or -1. */
int ask_for_descriptor(struct questions *questions, enum question_kind kind);

/* Returns whether the calling thread now has perf events. They are inherited, and begin to count at
 * exec, so its next program is sampled from the first instruction. */
bool ask_for_watch(struct questions *questions);
