#include "vm-plugin/sampler/thread.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

struct thread *threads[THREADS_MAX];
_Atomic size_t thread_count;

void (*_Atomic thread_tag_new)(pid_t tid);

struct thread *thread_add(pid_t tid) {
  struct thread *known = thread_find(tid);
  if (known) return known;
  if (thread_tag_new) thread_tag_new(tid);
  for (size_t distance = 0; distance < THREADS_MAX; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_ids[index]) continue;
    struct thread *thread = &thread_table[index];
    *thread = (struct thread){.tid = tid,
                              .is_first = tid == getpid(),
                              .timer.id = -1,
                              .state_file = -1,
                              .perf_event = -1};
    if (distance > thread_reach) thread_reach = distance;
    thread_ids[index] = tid;
    threads[thread_count] = thread;
    thread_count++;
    return thread;
  }
  return NULL;
}

void thread_remove(size_t index) {
  struct thread *thread = threads[index];
  thread_ids[thread - thread_table] = 0;
  if (thread->workspace) munmap(thread->workspace, sizeof *thread->workspace);
  threads[index] = threads[--thread_count];
}

bool thread_map_workspace(struct thread *thread) {
  if (thread->workspace) return true;
  struct workspace *workspace =
      mmap(NULL, sizeof *workspace, PROT_READ | PROT_WRITE,
           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (workspace == MAP_FAILED) return false;
  mprotect(workspace->guard, sizeof workspace->guard, PROT_NONE);
  struct workspace *none = NULL;
  if (!atomic_compare_exchange_strong(&thread->workspace, &none, workspace))
    munmap(workspace, sizeof *workspace);
  return true;
}

void threads_after_fork(pid_t old_tid) {
  /* The caller's workspace may be its signal stack, and stays its own. Unmapping the others would
   * only slow a child that is about to exec. */
  const struct thread *old = thread_find(old_tid);
  struct workspace *workspace = old ? old->workspace : NULL;
  bool has_sound_stack = old && old->has_sound_stack;
  for (size_t i = 0; i < thread_count; i++) thread_ids[threads[i] - thread_table] = 0;
  thread_count = 0;
  struct thread *only = thread_add(gettid());
  if (!only) return;
  only->workspace = workspace;
  only->has_sound_stack = has_sound_stack;
}
