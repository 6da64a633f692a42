#include "vm-plugin/sampler/thread.h"

struct thread thread_table[THREADS_MAX];
_Atomic pid_t thread_ids[THREADS_MAX];
_Atomic size_t thread_reach;

struct thread *thread_find(pid_t tid) {
  for (size_t distance = 0; distance <= thread_reach; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_ids[index] == tid) return &thread_table[index];
  }
  return NULL;
}
