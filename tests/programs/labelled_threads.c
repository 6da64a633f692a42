/* Labels its threads through the primitives, with no VM. Runs under `vmscope run`. */
#include "scenario.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <vmscope.h>

enum { MORE_THAN_FIT_AT_ONCE = 8300 };

static vmscope_status call(const char *name, const char *key, const char *value) {
  __typeof__(vmscope_call) *function = dlsym(RTLD_DEFAULT, "vmscope_call");
  vmscope_value arguments[] = {{VMSCOPE_STRING, strlen(key), {.data = key}},
                               {VMSCOPE_STRING, value ? strlen(value) : 0, {.data = value}}};
  return function(name, arguments, value ? 2 : 1, NULL);
}

#define WORK(name)                                                                                 \
  SEPARATE static void name(void) {                                                                \
    for (double end = cpu_seconds() + 0.1; cpu_seconds() < end;)                                   \
      for (volatile int i = 0; i < 100000; i++) continue;                                          \
  }
WORK(with_two)
WORK(with_one)
WORK(with_none)

static void *label_and_end(void *unused) {
  if (call("label", "job", "short")) abort();
  return unused;
}

static void *serve(void *unused) {
  if (call("label", "route", "/old") || call("label", "route", "/new") || call("label", "user", ""))
    abort();
  with_two();
  if (call("remove_label", "user", NULL) || call("remove_label", "never set", NULL)) abort();
  with_one();
  return unused;
}

int main(void) {
  pthread_t thread;
  for (int i = 0; i < MORE_THAN_FIT_AT_ONCE; i++)
    if (pthread_create(&thread, NULL, label_and_end, NULL) || pthread_join(thread, NULL)) abort();
  if (pthread_create(&thread, NULL, serve, NULL)) abort();
  with_none();
  return pthread_join(thread, NULL) || call("label", "", "value") != VMSCOPE_INVALID;
}
