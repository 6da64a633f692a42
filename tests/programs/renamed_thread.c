/* A thread that works under the names "parse" and "render", three parts to one, and then idles. */
#include <pthread.h>
#include <time.h>
#include <unistd.h>

static double cpu_seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void work_as(const char *name, double seconds) {
  pthread_setname_np(pthread_self(), name);
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
    for (volatile int i = 0; i < 100000; i++) continue;
}

static void *serve(void *unused) {
  work_as("parse", 1.5);
  work_as("render", 0.5);
  work_as("idle", 0);
  sleep(1);
  work_as("idle", 0.005);
  return unused;
}

int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, serve, NULL) || pthread_join(thread, NULL);
}
