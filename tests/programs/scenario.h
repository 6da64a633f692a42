/* For the programs that play one of several scenarios, chosen by their first argument. Each checks
 * for itself that it behaves as it would unprofiled, and exits with 1 and a message if not. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define EXPECT(condition)                                                                          \
  ((condition) ? (void)0                                                                           \
               : (fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), _exit(1)))

/* Keeps a function whole, and under its own name. */
#ifdef __clang__
#define SEPARATE __attribute__((noinline))
#else
#define SEPARATE __attribute__((noipa))
#endif

static inline double seconds_on(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline double cpu_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }
static inline double wall_seconds(void) { return seconds_on(CLOCK_MONOTONIC); }

/* Both are inlined, so that the samples fall in the caller. */
__attribute__((always_inline)) static inline void spin(long steps) {
  for (unsigned long x = 1; steps > 0; steps--) __asm__ volatile("imul %0, %0" : "+r"(x));
}

__attribute__((always_inline)) static inline void work(double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) spin(50000);
}

/* It reads the clock seldom: the scheduler may switch there, and so keep the thread from ticks. */
__attribute__((always_inline)) static inline void work_unbroken(double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) spin(5000000);
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
  pthread_t thread;
  EXPECT(pthread_create(&thread, NULL, body, argument) == 0);
  return thread;
}

static inline void expect_clean_exit(pid_t child) {
  int status = -1;
  EXPECT(waitpid(child, &status, 0) == child);
  EXPECT(status == 0);
}

struct scenario {
  const char *name;
  void (*play)(char **arguments);
};
#define SCENARIO(name)                                                                             \
  { #name, name }

#define PLAY(...)                                                                                  \
  int main(int count, char **arguments) {                                                          \
    static const struct scenario scenarios[] = {__VA_ARGS__};                                      \
    for (size_t i = 0; count > 1 && i < sizeof scenarios / sizeof *scenarios; i++) {               \
      if (strcmp(scenarios[i].name, arguments[1]) != 0) continue;                                  \
      scenarios[i].play(arguments + 2);                                                            \
      return 0;                                                                                    \
    }                                                                                              \
    return 2;                                                                                      \
  }
