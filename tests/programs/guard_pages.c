/* Programs that leave no room for a signal's frame where the kernel would put it. */
#include "scenario.h"

#include <alloca.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGE = 4096, GUARD = 64 << 10 };

static char *guarded(size_t size) {
  char *start = mmap(NULL, GUARD + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(start != MAP_FAILED && mprotect(start + GUARD, size, PROT_READ | PROT_WRITE) == 0);
  return start + GUARD;
}

static char *signal_stack, *watched;

static void give_signal_stack(size_t size) {
  signal_stack = guarded(size);
  EXPECT(sigaltstack(&(stack_t){signal_stack, 0, size}, NULL) == 0);
}

/* Works with a few hundred bytes left above `bottom`. */
SEPARATE static void work_at(const char *bottom, long steps) {
  char here;
  volatile char *filler = alloca((size_t)(&here - bottom) - 512);
  filler[0] = 1;
  spin(steps);
}

static void on_signal(int signal) {
  work_at(signal_stack, 20000);
  if (signal == SIGSEGV) mprotect(watched, PAGE, PROT_READ | PROT_WRITE);
}

/* As one does before its exec. It has this process's memory, but handlers of its own. */
static void reset_in_child_of_vfork(int signal) {
  pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0)        // NOLINTNEXTLINE(clang-analyzer-unix.Vfork)
    _exit(sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL));
  EXPECT(waitpid(child, NULL, 0) == child);
}

static void handle(int signal) {
  struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, shown;
  EXPECT(sigaction(signal, &action, NULL) == 0);
  reset_in_child_of_vfork(signal);
  EXPECT(sigaction(signal, NULL, &shown) == 0 && !sigismember(&shown.sa_mask, SIGURG));
}

/* A write barrier made of page faults, or a handler of another signal, that fills its stack. */
static void full_signal_stack(char **arguments) {
  int signal = strcmp(arguments[0], "fault") == 0 ? SIGSEGV : SIGUSR1;
  bool is_handler_first = strcmp(arguments[1], "handler") == 0;
  if (is_handler_first) handle(signal);
  give_signal_stack(4 * PAGE);
  if (!is_handler_first) handle(signal);
  watched = guarded(PAGE);
  while (cpu_seconds() < 0.4) {
    mprotect(watched, PAGE, signal == SIGSEGV ? PROT_NONE : PROT_WRITE);
    *(volatile char *)watched = 1;
    if (signal != SIGSEGV) raise(signal);
    spin(20000);
  }
}

/* The kernel accepts a signal stack that is smaller than its own frames. */
static void tiny_signal_stack(char **unused) {
  (void)unused;
  work(0.05);
  give_signal_stack(2048);
  work(0.2);
  EXPECT(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
  work(0.2);
}

static void *work_at_the_guard(void *bottom) {
  stack_t stack;
  EXPECT(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  EXPECT(sigaltstack(&stack, NULL) == 0);
  work_at(bottom, 10000000);
  return NULL;
}

/* Each thread has its very first sample next to its guard page. */
static void threads_at_their_guard(char **unused) {
  (void)unused;
  enum { SIZE = 64 << 10 };
  char *stack = guarded(SIZE);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstack(&attributes, stack, SIZE);
  for (int i = 0; i < 30; i++) {
    pthread_t thread;
    EXPECT(pthread_create(&thread, &attributes, work_at_the_guard, stack) == 0);
    pthread_join(thread, NULL);
  }
}

PLAY(SCENARIO(full_signal_stack), SCENARIO(tiny_signal_stack), SCENARIO(threads_at_their_guard))
