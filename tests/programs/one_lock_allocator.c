/* A program whose allocator has one lock, and a forked child that holds it from its birth. */
#include "scenario.h"

#include <stdatomic.h>
#include <sys/resource.h>

static _Atomic pid_t parent; /* while this is set, a child's first thread has the lock */

static void await_lock(void) {
  while (parent && parent != getpid() && gettid() != getpid()) usleep(1000);
}

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");

void *malloc(size_t size) {
  await_lock();
  return libc_malloc(size);
}

void *realloc(void *block, size_t size) {
  await_lock();
  return libc_realloc(block, size);
}

/* It reads the clock seldom: the scheduler may switch there, and so keep the thread from ticks. */
__attribute__((always_inline)) static inline void compute(void) {
  for (double end = cpu_seconds() + 0.4; cpu_seconds() < end;) spin(5000000);
}

SEPARATE static void with_lock(void) { compute(); }
SEPARATE static void without_lock(void) { compute(); }

static long sleeps(void) {
  struct rusage usage;
  EXPECT(getrusage(RUSAGE_THREAD, &usage) == 0);
  return usage.ru_nvcsw;
}

static void child_holds_the_lock(char **unused) {
  (void)unused;
  parent = getpid();
  pid_t child = fork();
  if (child == 0) {
    long before = sleeps();
    with_lock();
    EXPECT(sleeps() - before < 100); /* a pause of 50 ms is up to 50 sleeps */
    parent = 0;
    without_lock();
    exit(0);
  }
  expect_clean_exit(child);
}

PLAY(SCENARIO(child_holds_the_lock))
