#include "protocol/launch/requests.h"

#include "protocol/base/clock.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_WAIT SECOND

void shared_word_wait(_Atomic uint32_t *word, uint32_t value, uint64_t time) {
  struct timespec limit = timespec_of(time);
  syscall(SYS_futex, word, FUTEX_WAIT, value, &limit);
}

void shared_word_advance(_Atomic uint32_t *word) {
  ++*word;
  syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

uint32_t requests_namespace(void) {
  struct stat file;
  return stat("/proc/self/ns/pid", &file) == 0 ? (uint32_t)file.st_ino : 0;
}

/* Returns the place that it got, or NULL if all are taken. */
static _Atomic uint64_t *post(struct requests *requests, uint64_t request) {
  for (_Atomic uint64_t *place = requests->open; place < requests->open + REQUESTS_OPEN; place++) {
    if (!atomic_compare_exchange_strong(place, &(uint64_t){0}, request)) continue;
    shared_word_advance(&requests->asked);
    return place;
  }
  return NULL;
}

bool requests_ask(struct requests *requests) {
  if (!requests->are_answered) return false;
  uint64_t request = (uint64_t)requests_namespace() << 32 | (uint32_t)gettid();
  uint64_t deadline = clock_now() + LONGEST_WAIT;
  uint32_t refused = requests->refused;
  for (_Atomic uint64_t *place = NULL; requests->are_answered;) {
    uint32_t answered = requests->answered;
    if (!place) place = post(requests, request);
    if (place && *place != request) return requests->refused == refused;
    uint64_t now = clock_now();
    if (now < deadline)
      shared_word_wait(&requests->answered, answered, deadline - now);
    else
      requests->are_answered = false;
  }
  return false;
}
