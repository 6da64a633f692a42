/* The functions of the C library that start a thread. The thread arms its own timer before it runs
 * the program's code, so that it is sampled from its start, however short its life. */
#include "vm-plugin/libc/entry/override.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <threads.h>

enum { STARTS_MOST = 4096 }; /* threads that have been made and have yet to run */

/* These are not allocated: a thread that frees memory gets a malloc arena, of 64 MB. */
static struct start {
  _Atomic uintptr_t routine; /* 0 while the place is free */
  void *argument;
} starts[STARTS_MOST];

/* Returns NULL for a thread that is to start as it would alone. */
static struct start *prepare(uintptr_t routine, void *argument) {
  if (!routine || !recorder()->expect_thread()) return NULL;
  for (struct start *start = starts; start < starts + STARTS_MOST; start++) {
    uintptr_t vacant = 0;
    if (start->routine || !atomic_compare_exchange_strong(&start->routine, &vacant, routine))
      continue;
    start->argument = argument;
    return start;
  }
  return NULL;
}

static uintptr_t register_thread(struct start *start) {
  uintptr_t routine = atomic_exchange(&start->routine, 0);
  recorder()->register_thread();
  return routine;
}

/* These end in a jump, and so are in no stack. */
static void *begin_posix(void *start) {
  void *argument = ((struct start *)start)->argument;
  return ((void *(*)(void *))register_thread(start))(argument);
}

static int begin_standard(void *start) {
  void *argument = ((struct start *)start)->argument;
  return ((thrd_start_t)register_thread(start))(argument);
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*routine)(void *), void *argument) {
  struct start *start = prepare((uintptr_t)routine, argument);
  if (!start) return NEXT(pthread_create)(thread, attributes, routine, argument);
  int error = NEXT(pthread_create)(thread, attributes, begin_posix, start);
  if (error) start->routine = 0;
  return error;
}

EXPORTED int thrd_create(thrd_t *thread, thrd_start_t routine, void *argument) {
  struct start *start = prepare((uintptr_t)routine, argument);
  if (!start) return NEXT(thrd_create)(thread, routine, argument);
  int outcome = NEXT(thrd_create)(thread, begin_standard, start);
  if (outcome != thrd_success) start->routine = 0;
  return outcome;
}

/* The recorder looks for this. */
EXPORTED const char vmscope_threads_register = 1;
