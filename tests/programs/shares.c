/* Work whose true shares are known. Each scenario prints lines of a name and its CPU seconds. */
#include "scenario.h"

#include <sys/resource.h>

struct worker {
  char name[16];
  double seconds;
};

/* A virtual machine's host may stop it for 100 ms, and the CPU clock of the thread that was running
 * counts that. No sample can fall there, so it is left out of the truth. */
static const double STALL = 0.003;

static void *named_work(void *argument) {
  struct worker *worker = argument;
  pthread_setname_np(pthread_self(), worker->name);
  double now = cpu_seconds(), end = now + worker->seconds, stalled = now > STALL ? now : 0;
  while (now < end) {
    double before = now;
    spin(50000);
    now = cpu_seconds();
    if (now - before > STALL) stalled += now - before;
  }
  printf("%s %f\n", worker->name, now - stalled);
  return NULL;
}

/* The arguments are how many threads, and the seconds of the first half; the rest do twice that. */
static void threads(char **arguments) {
  int count = (int)strtol(arguments[0], NULL, 10);
  struct worker workers[64];
  pthread_t started[64];
  /* The kernel takes long over a machine's first perf event, and longer among busy threads. */
  work(0.05);
  for (int i = 0; i < count; i++) {
    snprintf(workers[i].name, sizeof workers[i].name, "worker %d", i % 64);
    workers[i].seconds = strtod(arguments[1], NULL) * (count == 2 || i < count / 2 ? 1 : 2);
    started[i] = start_thread(named_work, &workers[i]);
  }
  for (int i = 0; i < count; i++) pthread_join(started[i], NULL);
}

static double short_total;

SEPARATE static void *short_lived(void *unused) {
  work(0.002);
  short_total += cpu_seconds();
  return unused;
}

SEPARATE static double long_lived(double seconds) {
  double start = cpu_seconds();
  work(seconds);
  return cpu_seconds() - start;
}

static void short_threads(char **unused) {
  double long_total = 0;
  for (int i = 0; i < 400; i++) {
    pthread_join(start_thread(short_lived, unused), NULL);
    long_total += long_lived(0.002);
  }
  printf("short_lived %f\nlong_lived %f\n", short_total, long_total);
}

/* The phases keep step with the thread's CPU clock or the wall clock, as the argument says.
 * They read it seldom: that may be a system call, and only the kernel's ticks sample those. */
static clockid_t pace;
static double place_in_period(void) {
  double milliseconds = seconds_on(pace) * 1000;
  return milliseconds - (double)(long)milliseconds;
}

SEPARATE static void first_quarter(void) {
  while (place_in_period() < 0.25) spin(30000);
}

SEPARATE static void other_quarters(void) {
  while (place_in_period() >= 0.25) spin(30000);
}

static void periodic(char **arguments) {
  pace = strcmp(arguments[0], "cpu") == 0 ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  double first = 0, now = cpu_seconds();
  while (now < 2.5) {
    first_quarter();
    first += cpu_seconds() - now;
    other_quarters();
    now = cpu_seconds();
  }
  printf("first_quarter %f\nother_quarters %f\n", first, now - first);
}

static void *run_periodic(void *arguments) {
  periodic(arguments);
  return NULL;
}

static void periodic_pair(char **arguments) {
  pthread_t other = start_thread(run_periodic, arguments);
  periodic(arguments);
  pthread_join(other, NULL);
}

SEPARATE static void brief_burst(void) { spin(200000); }
SEPARATE static void long_burst(void) { spin(3000000); }

static double timed(void (*function)(void)) {
  double start = cpu_seconds();
  function();
  return cpu_seconds() - start;
}

/* A server: bursts shorter and longer than a period, with sleeps between. */
static void bursts(char **unused) {
  (void)unused;
  double brief = 0, lasting = 0;
  for (int i = 0; cpu_seconds() < 1.2; i++) {
    if (i % 11)
      brief += timed(brief_burst);
    else
      lasting += timed(long_burst);
    usleep(200);
  }
  printf("brief_burst %f\nlong_burst %f\n", brief, lasting);
}

/* A server with little to do, once it has started. */
static void mostly_idle(char **unused) {
  (void)unused;
  work(0.06);
  double busy = 0;
  for (int i = 0; i < 300; i++) {
    busy += timed(brief_burst);
    usleep(12000);
  }
  printf("%f\n", busy);
}

SEPARATE static void light(void) { spin(100000); }
SEPARATE static void medium(void) { spin(300000); }
SEPARATE static void heavy(void) { spin(600000); }

static void functions(char **arguments) {
  double seconds[3] = {0};
  while (cpu_seconds() < strtod(arguments[0], NULL)) {
    seconds[0] += timed(light);
    seconds[1] += timed(medium);
    seconds[2] += timed(heavy);
  }
  printf("light %f\nmedium %f\nheavy %f\n", seconds[0], seconds[1], seconds[2]);
}

/* Makes no system call. */
static void steps(char **arguments) { spin(strtol(arguments[0], NULL, 10)); }

static void after_long_sleeps(char **unused) {
  (void)unused;
  double seconds[2] = {0};
  for (int i = 0; i < 25; i++) {
    usleep(110000);
    seconds[0] += timed(long_burst);
    for (int k = 0; k < 5; k++) seconds[1] += timed(heavy);
  }
  printf("long_burst %f\nheavy %f\n", seconds[0], seconds[1]);
}

SEPARATE static void napping(void) { EXPECT(usleep(600000) == 0); }

SEPARATE static void *reading(void *descriptor) {
  char byte;
  pthread_setname_np(pthread_self(), "reader");
  EXPECT(read(*(int *)descriptor, &byte, 1) == 1);
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  EXPECT(usage.ru_nvcsw < 20); /* it was not woken for its samples */
  return NULL;
}

SEPARATE static void computing(void) {
  for (double end = wall_seconds() + 0.3; wall_seconds() < end;) spin(50000);
}

/* Prints wall seconds. */
static void waits(char **unused) {
  (void)unused;
  int ends[2];
  EXPECT(pipe(ends) == 0);
  double start = wall_seconds();
  pthread_t reader = start_thread(reading, ends);
  napping();
  double woke = wall_seconds();
  computing();
  double end = wall_seconds();
  EXPECT(write(ends[1], "x", 1) == 1);
  pthread_join(reader, NULL);
  printf("napping %f\ncomputing %f\nreading %f\n", woke - start, end - woke, end - start);
}

PLAY(SCENARIO(threads), SCENARIO(short_threads), SCENARIO(periodic), SCENARIO(periodic_pair),
     SCENARIO(bursts), SCENARIO(after_long_sleeps), SCENARIO(mostly_idle), SCENARIO(functions),
     SCENARIO(steps), SCENARIO(waits))
