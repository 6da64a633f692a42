/* A program whose allocator acts as if it had one lock, which a sampler thread also needs. */
#include "scenario.h"

#include <errno.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static _Atomic pid_t parent; /* while this is set, a child's first thread has the lock */
static _Atomic bool is_slow_once, is_held_by_other, has_noticed;

static void use_lock(void) {
  if (gettid() == getpid()) return;
  while (parent && parent != getpid()) usleep(1000);
  if (!atomic_exchange(&is_slow_once, false)) return;
  is_held_by_other = true;
  while (!has_noticed) usleep(1000);
  usleep(30000);
  is_held_by_other = false;
}

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_realloc(void *block, size_t size) __asm__("__libc_realloc");

void *malloc(size_t size) {
  use_lock();
  return libc_malloc(size);
}

void *realloc(void *block, size_t size) {
  use_lock();
  return libc_realloc(block, size);
}

SEPARATE static void with_lock(void) { work_unbroken(0.4); }
SEPARATE static void without_lock(void) { work_unbroken(0.4); }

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

/* ---- Copies that no fork handler hears of ---- */

static _Alignas(16) char other_stack[64 << 10];

static int check_copy(void *unused) {
  (void)unused;
  _exit(is_held_by_other);
}

static long by_clone(void) {
  return clone(check_copy, other_stack + sizeof other_stack, SIGCHLD, NULL);
}

static long by_fork_without_handlers(void) { return _Fork(); }
static long by_raw_fork(void) { return syscall(SYS_fork); }

static long by_raw_clone(void) {
  pid_t told = 0;
  long child = syscall(SYS_clone, SIGCHLD | CLONE_PARENT_SETTID, NULL, &told, NULL, NULL);
  EXPECT(child == 0 || told == child);
  return child;
}

/* `syscall` returns to the address that is on top of the new stack. */
static long by_raw_clone_with_a_stack(void) {
  int (**top)(void *) = (int (**)(void *))(other_stack + sizeof other_stack - 16);
  *top = check_copy;
  return syscall(SYS_clone, SIGCHLD, top, NULL, NULL, NULL);
}

/* A container's filter may answer that there is no such call, and programs then use the older. */
static long by_raw_clone3(void) {
  struct clone_args wanted = {.exit_signal = SIGCHLD};
  long child = syscall(SYS_clone3, &wanted, sizeof wanted);
  return child < 0 && errno == ENOSYS ? by_raw_clone() : child;
}

/* The sampler thread of a forked child allocates as soon as there is a sample. */
static void copy_while_held(long (*copy)(void)) {
  is_slow_once = true;
  for (double end = wall_seconds() + 10; !is_held_by_other; spin(1000))
    EXPECT(wall_seconds() < end);
  has_noticed = true;
  long child = copy();
  if (child == 0) check_copy(NULL);
  expect_clean_exit((pid_t)child);
  exit(0);
}

static void copies_without_handlers(char **unused) {
  (void)unused;
  long (*const ways[])(void) = {by_clone,     by_fork_without_handlers,  by_raw_fork,
                                by_raw_clone, by_raw_clone_with_a_stack, by_raw_clone3};
  for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
    pid_t child = fork();
    if (child == 0) copy_while_held(ways[i]);
    expect_clean_exit(child);
  }
  EXPECT(syscall(SYS_clone, CLONE_THREAD, NULL, NULL, NULL, NULL) == -1 && errno == EINVAL);
}

PLAY(SCENARIO(child_holds_the_lock), SCENARIO(copies_without_handlers))
