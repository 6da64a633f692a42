/* Time that is hard to lay in the right place. As in shares.c, each scenario prints lines of a name
 * and its CPU seconds. */
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>

#define TIMED(total, statement)                                                                    \
  do {                                                                                             \
    double start = cpu_seconds();                                                                  \
    statement;                                                                                     \
    (total) += cpu_seconds() - start;                                                              \
  } while (0)

enum { ROOM = 64 << 20, PAGE = 4096 };
static char *room;
static int zeros;

SEPARATE static void in_user_mode(void) { spin(1000000 + rand() % 2000000); }

SEPARATE static void in_short_calls(void) {
  for (int i = 0; i < 100; i++) EXPECT(read(zeros, room, 256 << 10) > 0);
}

SEPARATE static void in_a_long_call(void) {
  EXPECT(read(zeros, room, ROOM) > 0);
  spin(1);
}

SEPARATE static void in_page_faults(char *fresh) {
  for (int i = 0; i < 500; i++) ((volatile char *)fresh)[i * PAGE] = 1;
}

static void kernel_time(char **arguments) {
  zeros = open("/dev/zero", O_RDONLY);
  room = mmap(NULL, ROOM, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  char *fresh = mmap(NULL, 500 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  double user = 0, calls = 0, long_call = 0, faults = 0, clearing = 0;
  for (int turn = 0; cpu_seconds() < strtod(arguments[0], NULL); turn++) {
    TIMED(user, in_user_mode());
    TIMED(calls, in_short_calls());
    TIMED(faults, in_page_faults(fresh));
    TIMED(clearing, madvise(fresh, 500 * PAGE, MADV_DONTNEED));
    if (turn % 8 == 0) TIMED(long_call, in_a_long_call());
  }
  printf("in_user_mode %f\nin_short_calls %f\nin_a_long_call %f\nin_page_faults %f\n", user, calls,
         long_call, faults);
}

static atomic_long served; /* nanoseconds */
static atomic_int servers_left;

SEPARATE static void request(void) { spin(150000 + rand() % 300000); }
SEPARATE static void housekeeping(void) { spin(3000000); }

static void *serve(void *unused) {
  double total = 0;
  for (int i = 0; i < 5; i++) {
    usleep(200000 + rand() % 600000);
    TIMED(total, request());
  }
  served += (long)(total * 1e9);
  servers_left--;
  return unused;
}

static void idle_threads(char **unused) {
  double total = 0;
  servers_left = 1000;
  for (int i = 0; i < 1000; i++) start_thread(serve, unused);
  while (servers_left) {
    TIMED(total, housekeeping());
    usleep(20000);
  }
  printf("request %f\nhousekeeping %f\n", (double)served / 1e9, total);
}

static double half_a_tick(void) {
  struct timespec tick;
  clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return (double)tick.tv_nsec / 2e9;
}

static void await_tick(void) {
  double last = seconds_on(CLOCK_MONOTONIC_COARSE);
  while (seconds_on(CLOCK_MONOTONIC_COARSE) == last) usleep(100);
}

/* Wakes just after each tick, and sleeps again well before the next. */
static void between_ticks(char **unused) {
  (void)unused;
  while (cpu_seconds() < 0.6) {
    await_tick();
    for (double end = wall_seconds() + half_a_tick(); wall_seconds() < end;) spin(1000);
  }
}

/* The sampler thread is kept off the CPU for long, as it is on a crowded machine. */
static void starves_the_sampler(char **unused) {
  (void)unused;
  work(0.1);
  for (pid_t tid = getpid() + 1; tid < getpid() + 100; tid++)
    if (tgkill(getpid(), tid, 0) == 0)
      sched_setscheduler(tid, SCHED_IDLE, &(struct sched_param){0});
  work(1);
}

/* Blocks signals for long, then lets them in at one place. */
static void blocks_for_a_while(char **unused) {
  (void)unused;
  sigset_t all, before;
  sigfillset(&all);
  for (int i = 0; i < 3; i++) {
    work(0.1);
    sigprocmask(SIG_BLOCK, &all, &before);
    work(0.2);
    sigprocmask(SIG_SETMASK, &before, NULL);
  }
}

SEPARATE static void in_a_child(void) { work(0.003); }

static void short_children(char **unused) {
  (void)unused;
  double own = 0;
  for (int i = 0; i < 300; i++) {
    pid_t child = fork();
    if (!child) {
      in_a_child();
      _exit(0);
    }
    expect_clean_exit(child);
    TIMED(own, in_user_mode());
  }
  printf("in_a_child %f\nin_user_mode %f\n", 300 * 0.003, own);
}

SEPARATE static void *in_a_short_life(void *unused) {
  work(half_a_tick());
  return unused;
}

/* It has taken some part of a tick to start. */
static void one_short_life(char **unused) {
  await_tick();
  in_a_short_life(unused);
}

static void live_in_a_child(const char *kind) {
  pid_t child = strcmp(kind, "program") ? fork() : 0;
  if (strcmp(kind, "program") == 0) {
    char *words[] = {"/proc/self/exe", "one_short_life", NULL};
    EXPECT(posix_spawn(&child, words[0], NULL, NULL, words, environ) == 0);
  } else if (!child) {
    in_a_short_life(NULL);
    if (strcmp(kind, "exec") == 0) execle("/bin/true", "true", NULL, (char *[]){NULL});
    _exit(0);
  }
  expect_clean_exit(child);
}

/* Each begins just after a tick, as on a machine with no idle CPU, and ends before the next. */
static void lives_between_ticks(char **arguments) {
  enum { LIVES = 300 };
  double own = 0;
  for (int i = 0; i < LIVES; i++) {
    await_tick();
    if (strcmp(arguments[0], "thread") == 0)
      pthread_join(start_thread(in_a_short_life, NULL), NULL);
    else
      live_in_a_child(arguments[0]);
  }
  while (own < LIVES * half_a_tick()) TIMED(own, in_user_mode());
  printf("in_a_short_life %f\nin_user_mode %f\n", LIVES * half_a_tick(), own);
}

PLAY(SCENARIO(one_short_life), SCENARIO(lives_between_ticks), SCENARIO(kernel_time),
     SCENARIO(idle_threads), SCENARIO(between_ticks), SCENARIO(starves_the_sampler),
     SCENARIO(blocks_for_a_while), SCENARIO(short_children))
