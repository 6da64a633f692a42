/* The label set of each thread. hooks.py keeps it equal to that of the context that is running. */
#ifndef HOSTS_PYPY_LABELS_H
#define HOSTS_PYPY_LABELS_H

#include "protocol/base/hash.h"
#include "vm-plugin/hosts/pypy/layout.h"

enum { LABELLED_REACH = 32 };

/* A thread's slot is one of the LABELLED_REACH from its home. */
struct labelled_thread {
  _Atomic uint64_t identity; /* its pthread_t, or 0 */
  _Atomic uint64_t set;
};
extern struct labelled_thread pypy_labelled[THREADS_MAX + LABELLED_REACH];

static inline struct labelled_thread *pypy_labels_home(uint64_t identity) {
  return &pypy_labelled[hash_word(0, identity) % THREADS_MAX];
}

/* Safe in the signal handler. */
static inline uint64_t pypy_labels_of(uint64_t identity) {
  const struct labelled_thread *slot = pypy_labels_home(identity);
  for (size_t i = 0; i < LABELLED_REACH; i++)
    if (slot[i].identity == identity) return slot[i].set;
  return 0;
}

/* For the calling thread. */
void pypy_labels_use(uint64_t set);
void pypy_labels_after_fork(void);

#endif
