/* For the web page's tests: two named threads in code with recursion and inlined calls. */
#include <pthread.h>
#include <time.h>

static inline __attribute__((always_inline)) unsigned mix(unsigned x) {
  for (int i = 0; i < 20000; i++) x = x * 31 + (x >> 7);
  return x;
}

static __attribute__((noinline)) unsigned descend(unsigned depth, unsigned x) {
  return depth ? mix(descend(depth - 1, x)) : mix(x);
}

static void *work(void *name) {
  static _Thread_local volatile unsigned result;
  pthread_setname_np(pthread_self(), name);
  while (clock() < CLOCKS_PER_SEC / 16) result = descend(3, result + 1);
  return NULL;
}

int main(void) {
  pthread_t first, second;
  return pthread_create(&first, NULL, work, "first") ||
         pthread_create(&second, NULL, work, "second") || pthread_join(first, NULL) ||
         pthread_join(second, NULL);
}
