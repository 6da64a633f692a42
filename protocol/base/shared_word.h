/* Waiting for another thread or process to change a word that they share. Safe in a signal handler,
 * but for errno. */
#pragma once

#include "protocol/base/clock.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Sleeps while it has that value, for `time` nanoseconds at most; with 0, for any time. */
static inline void shared_word_wait(_Atomic uint32_t *word, uint32_t value, uint64_t time) {
  struct timespec limit = timespec_of(time);
  syscall(SYS_futex, word, FUTEX_WAIT, value, time ? &limit : NULL);
}

static inline void shared_word_wake(_Atomic uint32_t *word) {
  syscall(SYS_futex, word, FUTEX_WAKE, INT32_MAX);
}

static inline void shared_word_advance(_Atomic uint32_t *word) {
  ++*word;
  shared_word_wake(word);
}
