/* Programs that make pid namespaces of their own. */
#include "scenario.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { BOTH = CLONE_NEWUSER | CLONE_NEWPID, SMALL_STACK = 16 << 10, PAGE = 4096 };

static void compute(void) { work_unbroken(0.3); }

SEPARATE static int as_child(void *unused) {
  (void)unused;
  compute();
  return 0;
}

SEPARATE static void as_parent(pid_t child) {
  compute();
  expect_clean_exit(child);
  printf("%d\n", child);
}

static void fork_both(void) {
  pid_t child = fork();
  if (child == 0) exit(as_child(NULL));
  as_parent(child);
}

static void unshared(char **unused) {
  (void)unused;
  EXPECT(unshare(BOTH) == 0);
  fork_both();
}

static void on_urgent(int signal) { _exit(signal); }

static void takes_our_signal(char **unused) {
  (void)unused;
  EXPECT(unshare(BOTH) == 0);
  signal(SIGURG, on_urgent);
  work(0.1);
}

static void unshared_in_turn(char **unused) {
  (void)unused;
  EXPECT(unshare(CLONE_NEWUSER) == 0 && unshare(CLONE_NEWPID) == 0);
  fork_both();
}

static void cloned(char **unused) {
  char *guard = mmap(NULL, PAGE + SMALL_STACK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(mprotect(guard + PAGE, SMALL_STACK, PROT_READ | PROT_WRITE) == 0);
  as_parent(clone(as_child, guard + PAGE + SMALL_STACK, BOTH | SIGCHLD, unused));
}

/* As pid 1, it makes another pid 1 behind the C library's back. */
static void namesake(char **unused) {
  (void)unused;
  pid_t child = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, NULL, NULL, NULL, NULL);
  if (child == 0) exit(getpid() != 1);
  EXPECT(getpid() == 1);
  as_parent(child);
}

static pid_t clone_inline(void) {
  long result = SYS_clone;
  __asm__ volatile("syscall" : "+a"(result) : "D"((long)SIGCHLD), "S"(0L) : "rcx", "r11", "memory");
  return (pid_t)result;
}

/* Such a child has a copy of any lock that the sampler thread held, and nobody to open it. None is
 * the allocator's: for this program that thread allocates nothing. */
static void raw_clones_that_fork(char **unused) {
  (void)unused;
  for (double end = wall_seconds() + 0.5; wall_seconds() < end;) {
    pid_t child = clone_inline();
    if (child == 0) {
      alarm(10);
      if ((child = fork()) != 0) expect_clean_exit(child);
      _exit(0);
    }
    expect_clean_exit(child);
  }
}

static void spawn_closing(char **words) {
  posix_spawn_file_actions_t actions;
  pid_t child;
  EXPECT(dup2(STDOUT_FILENO, 7) == 7 && dup2(STDOUT_FILENO, 1000) == 1000);
  EXPECT(posix_spawn_file_actions_init(&actions) == 0);
  EXPECT(posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1) == 0);
  EXPECT(posix_spawnp(&child, words[0], &actions, NULL, words, environ) == 0);
  expect_clean_exit(child);
}

PLAY(SCENARIO(unshared), SCENARIO(takes_our_signal), SCENARIO(unshared_in_turn), SCENARIO(cloned),
     SCENARIO(namesake), SCENARIO(raw_clones_that_fork), SCENARIO(spawn_closing))
