#include "vm-plugin/sampler/thread.h"

#include <sys/mman.h>
#include <unistd.h>

struct thread *threads[THREADS_MAX];
size_t thread_count;

struct thread *thread_add(pid_t tid) {
  for (size_t distance = 0; distance < THREADS_MAX; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_ids[index]) continue;
    struct thread *thread = &thread_table[index];
    *thread = (struct thread){.tid = tid, .state_file = -1, .perf_event = -1};
    if (distance > thread_reach) thread_reach = distance;
    thread_ids[index] = tid;
    return threads[thread_count++] = thread;
  }
  return NULL;
}

void thread_remove(size_t index) {
  struct thread *thread = threads[index];
  thread_ids[thread - thread_table] = 0;
  if (thread->workspace) munmap(thread->workspace, sizeof *thread->workspace);
  threads[index] = threads[--thread_count];
}

bool thread_equip(struct thread *thread) {
  if (thread->workspace) return true;
  struct workspace *workspace =
      mmap(NULL, sizeof *workspace, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (workspace == MAP_FAILED) return false;
  mprotect(workspace->guard, sizeof workspace->guard, PROT_NONE);
  thread->workspace = workspace;
  return true;
}

void threads_after_fork(pid_t old_tid) {
  /* The parent's sampler may have been half way through a change, so nothing is trusted enough to
   * unmap. The caller's workspace may be its signal stack, and stays its own. */
  const struct thread *old = thread_find(old_tid);
  struct workspace *workspace = old ? old->workspace : NULL;
  for (size_t i = 0; i < THREADS_MAX; i++)
    if (thread_ids[i]) thread_ids[i] = 0;
  thread_count = 0;
  struct thread *only = thread_add(gettid());
  if (only) only->workspace = workspace;
}
