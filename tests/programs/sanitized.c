/* To be built with a sanitizer. The first scenarios are clean, and each of the rest has a fault. */
#include "scenario.h"

#include <limits.h>
#include <signal.h>

#ifdef OWN_OPTIONS
const char *__asan_default_options(void) { return "exitcode=42"; }
#endif

SEPARATE static void heavy(void) { work(0.03); }
SEPARATE static void light(void) { work(0.01); }

static void shares(char **unused) {
  (void)unused;
  for (int i = 0; i < 25; i++) {
    heavy();
    light();
  }
}

/* Samples fall inside the sanitizer's allocator, and on frames with red zones. */
SEPARATE static void *allocate(void *unused) {
  for (double end = cpu_seconds() + 0.005; cpu_seconds() < end;) {
    char local[100] = "", *volatile block = malloc(sizeof local);
    memcpy(block, local, sizeof local);
    free(block);
  }
  return unused;
}

static void threads(char **unused) {
  enum { AT_ONCE = 4 };
  (void)unused;
  for (int round = 0; round < 20; round++) {
    pthread_t started[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++) started[i] = start_thread(allocate, NULL);
    for (int i = 0; i < AT_ONCE; i++) EXPECT(pthread_join(started[i], NULL) == 0);
  }
  EXPECT(setuid(getuid()) == 0);
}

/* Any thread that did not block it would end the process. */
static void blocked_signal(char **unused) {
  (void)unused;
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR1);
  EXPECT(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
  light();
  EXPECT(kill(getpid(), SIGUSR1) == 0);
  heavy();
  EXPECT(sigpending(&set) == 0 && sigismember(&set, SIGUSR1));
}

static void forks(char **unused) {
  (void)unused;
  for (int i = 0; i < 5; i++) {
    pid_t child = fork();
    if (child == 0) {
      heavy();
      EXPECT(pthread_join(start_thread(allocate, NULL), NULL) == 0);
      exit(0);
    }
    expect_clean_exit(child);
  }
  EXPECT(system("echo from a shell") == 0);
}

static void *wait_for_end(void *pipe_end) {
  char byte;
  EXPECT(read(*(int *)pipe_end, &byte, 1) == 0);
  return NULL;
}

static void forks_beside_a_thread(char **unused) {
  (void)unused;
  int ends[2];
  EXPECT(pipe(ends) == 0);
  pthread_t waiter = start_thread(wait_for_end, ends);
  for (int i = 0; i < 5; i++) {
    pid_t child = fork();
    if (child == 0) _exit(execlp("echo", "echo", "from a child", NULL));
    expect_clean_exit(child);
    light();
  }
  close(ends[1]);
  EXPECT(pthread_join(waiter, NULL) == 0);
}

/* ---- Faults ---- */

SEPARATE static void overflow(char **unused) {
  (void)unused;
  char *volatile block = malloc(8);
  light();
  printf("%d\n", block[8]);
  free(block);
}

SEPARATE static void *lose(void *unused) {
  char *volatile block = malloc(1234);
  EXPECT(block);
  block = NULL;
  return unused;
}

static void leak(char **unused) {
  (void)unused;
  light();
  EXPECT(pthread_join(start_thread(lose, NULL), NULL) == 0);
}

SEPARATE static void *write_unguarded(void *unused) {
  static volatile int shared;
  light();
  shared++;
  return unused;
}

/* The second thread starts after the first has ended, and nothing orders the two. */
static void race(char **unused) {
  (void)unused;
  pthread_t first = start_thread(write_unguarded, NULL);
  usleep(100000);
  pthread_t second = start_thread(write_unguarded, NULL);
  EXPECT(pthread_join(first, NULL) == 0 && pthread_join(second, NULL) == 0);
}

static void wrap(char **unused) {
  (void)unused;
  volatile int most = INT_MAX;
  light();
  printf("%d\n", most + 1);
}

PLAY(SCENARIO(shares), SCENARIO(threads), SCENARIO(blocked_signal), SCENARIO(forks),
     SCENARIO(forks_beside_a_thread), SCENARIO(overflow), SCENARIO(leak), SCENARIO(race),
     SCENARIO(wrap))
