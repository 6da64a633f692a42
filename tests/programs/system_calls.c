/* What a profiler's signal could do to sleeps, transfers, and the program's own signals. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

enum { WAYS_TO_SLEEP = 6, SLEEPERS = 4 };

static int sleep_for(int way, int milliseconds, int epoll) {
  struct timespec time = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
  struct timeval interval = {time.tv_sec, time.tv_nsec / 1000};
  struct epoll_event event;
  switch (way % WAYS_TO_SLEEP) {
  case 0: return nanosleep(&time, NULL);
  case 1: return select(0, NULL, NULL, NULL, &interval);
  case 2: return poll(NULL, 0, milliseconds);
  case 3: return epoll_wait(epoll, &event, 1, milliseconds);
  case 4: return ppoll(NULL, 0, &time, NULL);
  default: return pselect(0, NULL, NULL, NULL, &time, NULL);
  }
}

static void *sleep_often(void *count) {
  int epoll = epoll_create1(0);
  for (int i = 0; i < *(int *)count; i++) {
    /* glibc makes a call in another way when it cannot be cancelled. */
    pthread_setcancelstate(i % 5 ? PTHREAD_CANCEL_ENABLE : PTHREAD_CANCEL_DISABLE, NULL);
    spin(50000 + i % 7 * 20000);
    double start = wall_seconds();
    EXPECT(sleep_for(i, 1, epoll) == 0);
    EXPECT(wall_seconds() - start >= 0.001);
  }
  return NULL;
}

/* The argument is how many sleeps. */
static void sleeps(char **arguments) {
  int each = (int)strtol(arguments[0], NULL, 10) / SLEEPERS;
  pthread_t threads[SLEEPERS];
  for (int i = 0; i < SLEEPERS; i++) threads[i] = start_thread(sleep_often, &each);
  for (int i = 0; i < SLEEPERS; i++) pthread_join(threads[i], NULL);
}

static pthread_t sleeper;
static sem_t about_to_sleep;
static void on_own_signal(int signal) { (void)signal, spin(20000); }

/* The signal is blocked outside the sleep, so each must end exactly one. */
static void *interrupt_each_sleep(void *count) {
  for (int i = 0; i < *(int *)count; i++) {
    sem_wait(&about_to_sleep);
    pthread_kill(sleeper, SIGUSR1);
  }
  return NULL;
}

static void own_signals(char **unused) {
  (void)unused;
  struct sigaction action = {.sa_handler = on_own_signal};
  sigfillset(&action.sa_mask); /* so that ours arrives just as it returns */
  sigaction(SIGUSR1, &action, NULL);
  sigset_t own, none;
  sigemptyset(&none);
  sigemptyset(&own);
  sigaddset(&own, SIGUSR1);
  sigprocmask(SIG_BLOCK, &own, NULL);
  sleeper = pthread_self();
  sem_init(&about_to_sleep, 0, 0);
  int count = 6000, epoll = epoll_create1(0);
  pthread_t other = start_thread(interrupt_each_sleep, &count);
  for (int i = 0; i < count; i++) {
    struct timespec long_time = {10, 0};
    struct epoll_event event;
    sem_post(&about_to_sleep);
    int result =
        i % 2 ? ppoll(NULL, 0, &long_time, &none) : epoll_pwait(epoll, &event, 1, 10000, &none);
    EXPECT(result == -1 && errno == EINTR);
  }
  pthread_join(other, NULL);
}

static void plain_sleeps_interrupted(char **unused) {
  (void)unused;
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_own_signal}, NULL);
  int epoll = epoll_create1(0);
  for (int i = 0; i < 60; i++) {
    ualarm(5000, 5000);
    spin(100000);
    EXPECT(sleep_for(i, 10000, epoll) == -1 && errno == EINTR);
    ualarm(0, 0);
  }
}

static uintptr_t stack_top;
static void on_signal_check_stack(int signal) { EXPECT(stack_top - (uintptr_t)&signal < 100000); }

static void *signal_often(void *unused) {
  for (int i = 0; i < 3000; i++, usleep(200)) pthread_kill(sleeper, SIGUSR1);
  sem_post(&about_to_sleep);
  return unused;
}

/* A collector that stops threads by signal scans their stacks from inside its handler. */
static void handlers_keep_their_stack(char **unused) {
  static struct pollfd nothing[200];
  for (size_t i = 0; i < 200; i++) nothing[i] = (struct pollfd){eventfd(0, 0), POLLIN, 0};
  stack_top = (uintptr_t)__builtin_frame_address(0);
  sleeper = pthread_self();
  sem_init(&about_to_sleep, 0, 0);
  signal(SIGUSR1, on_signal_check_stack);
  pthread_t other = start_thread(signal_often, unused);
  while (sem_trywait(&about_to_sleep) != 0) {
    spin(50000);
    EXPECT(poll(nothing, 200, 1) == 0 || errno == EINTR);
  }
  pthread_join(other, NULL);
}

/* An event loop that lets signals in only while it waits. */
static void unblocks_only_to_wait(char **unused) {
  (void)unused;
  work(0.1);
  sigset_t all, none;
  sigfillset(&all);
  sigemptyset(&none);
  sigprocmask(SIG_BLOCK, &all, NULL);
  for (int i = 0; i < 40; i++) {
    work(0.01);
    EXPECT(ppoll(NULL, 0, &(struct timespec){0, 100000}, &none) == 0);
  }
}

enum { BLOCK = 4 << 20, BLOCKS = 40 };
static char sent[BLOCK], received[BLOCK];

static void *receive_all(void *descriptor) {
  for (int i = 0; i < BLOCKS; i++) {
    EXPECT(recv(*(int *)descriptor, received, BLOCK, MSG_WAITALL) == BLOCK);
    EXPECT(memcmp(sent, received, BLOCK) == 0);
  }
  return NULL;
}

static void long_transfers(char **unused) {
  (void)unused;
  int zero = open("/dev/zero", O_RDONLY), ends[2];
  for (int i = 0; i < BLOCKS; i++) EXPECT(read(zero, sent, BLOCK) == BLOCK);
  for (int i = 0; i < 4; i++) EXPECT(getrandom(sent, BLOCK, 0) == BLOCK);
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  pthread_t reader = start_thread(receive_all, &ends[1]);
  struct iovec halves[] = {{sent, BLOCK / 2}, {sent + BLOCK / 2, BLOCK / 2}};
  for (int i = 0; i < BLOCKS; i++)
    EXPECT((i % 3 == 0   ? write(ends[0], sent, BLOCK)
            : i % 3 == 1 ? send(ends[0], sent, BLOCK, 0)
                         : writev(ends[0], halves, 2)) == BLOCK);
  pthread_join(reader, NULL);
}

static atomic_int urgent;
static void on_urgent(int signal) { (void)signal, urgent++; }

/* The program wants the signal that the profiler prefers. */
SEPARATE static void takes_our_signal(char **unused) {
  (void)unused;
  work(0.2);
  signal(SIGURG, on_urgent);
  usleep(100000);
  work(0.05);
  usleep(100000);
  urgent = 0;
  work(0.3);
  EXPECT(raise(SIGURG) == 0 && urgent == 1);
}

/* Under `vmscope run` it gets not one of ours, as a handler or as one who waits. */
static void takes_our_signal_at_once(char **arguments) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGURG);
  work(0.1);
  if (strcmp(arguments[0], "handles") == 0) {
    signal(SIGURG, on_urgent);
    work(0.3);
    EXPECT(urgent == 0);
    return;
  }
  sigprocmask(SIG_BLOCK, &only, NULL);
  for (int i = 0; i < 30; i++) {
    work(0.01);
    EXPECT(sigtimedwait(&only, NULL, &(struct timespec){0}) < 0);
  }
  EXPECT(raise(SIGURG) == 0 && sigtimedwait(&only, NULL, &(struct timespec){0}) == SIGURG);
}

/* What a daemon does before it starts work. */
static void resets_every_signal(char **unused) {
  (void)unused;
  while (cpu_seconds() < 0.3)
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  work(0.4);
}

static void takes_every_signal(char **unused) {
  (void)unused;
  for (int number = SIGSTKFLT; number < NSIG; number++) signal(number, on_urgent);
  work(0.3);
}

static void *work_with_signals_blocked(void *unused) {
  sigset_t all, pending;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  work(0.4);
  int queued = 0;
  sigpending(&pending);
  while (sigtimedwait(&pending, NULL, &(struct timespec){0}) > 0) queued++;
  EXPECT(queued <= 1);
  return unused;
}

static void blocks_signals(char **unused) {
  pthread_t thread = start_thread(work_with_signals_blocked, unused);
  work(0.4);
  pthread_join(thread, NULL);
}

static _Atomic long in_worker, in_sleeper;
static _Thread_local bool is_sleeper;

static void count_profiling_signal(int signal) {
  (void)signal;
  ++*(is_sleeper ? &in_sleeper : &in_worker);
}

static void *sleep_for_good(void *unused) {
  for (is_sleeper = true;;) pause();
  return unused;
}

/* A profiler of the program's own. Prints the percentage of its signals that went astray. */
static void profiles_itself(char **arguments) {
  bool is_virtual = strcmp(arguments[0], "virtual") == 0;
  int timer = is_virtual ? ITIMER_VIRTUAL : ITIMER_PROF;
  signal(is_virtual ? SIGVTALRM : SIGPROF, count_profiling_signal);
  start_thread(sleep_for_good, NULL);
  EXPECT(setitimer(timer, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL) == 0);
  work(1);
  EXPECT(setitimer(timer, &(struct itimerval){0}, NULL) == 0);
  printf("%ld\n", 100 * in_sleeper / (in_worker + in_sleeper));
  work(0.2);
  static char block[1 << 16];
  for (double end = cpu_seconds() + 0.4; cpu_seconds() < end;)
    EXPECT(syscall(SYS_getrandom, block, sizeof block, 0) > 0); /* libc's may avoid the kernel */
}

PLAY(SCENARIO(profiles_itself), SCENARIO(sleeps), SCENARIO(handlers_keep_their_stack),
     SCENARIO(unblocks_only_to_wait), SCENARIO(own_signals), SCENARIO(plain_sleeps_interrupted),
     SCENARIO(long_transfers), SCENARIO(takes_our_signal), SCENARIO(takes_our_signal_at_once),
     SCENARIO(resets_every_signal), SCENARIO(takes_every_signal), SCENARIO(blocks_signals))
