#include "vm-plugin/sampler/thread.h"

#include "protocol/base/fixed_writer.h"
#include "vm-plugin/output/sink.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct thread thread_table[THREADS_MAX];
_Atomic pid_t thread_ids[THREADS_MAX];
_Atomic size_t thread_reach;
void (*_Atomic thread_tag_sample)(struct walk *walk);

struct thread *thread_find(pid_t tid) {
  for (size_t distance = 0; distance <= thread_reach; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_ids[index] == tid) return &thread_table[index];
  }
  return NULL;
}

/* The first thread's name is the title of the process, so a guest does not replace it. */
static bool has_guest_name(const struct thread *thread) {
  return !thread->is_first && thread->workspace && *thread->workspace->walk.thread_name;
}

void thread_announce(struct thread *thread, const char name[THREAD_NAME_SIZE], uint64_t now) {
  if (has_guest_name(thread)) name = thread->workspace->walk.thread_name;
  if (memcmp(thread->name, name, THREAD_NAME_SIZE) == 0 && thread->epoch == output_epoch &&
      now - thread->announced <= ANNOUNCEMENT_LIFE)
    return;
  _Alignas(struct record) char bytes[sizeof(struct record_thread) + 8 + THREAD_NAME_SIZE];
  struct record_thread record = {
      {.kind = RECORD_THREAD, .time = now}, (uint32_t)thread->tid, thread->announced != 0};
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  fixed_write(&writer, &record, sizeof record);
  fixed_write_text(&writer, text_of(name));
  uint32_t epoch = output_epoch;
  if (!sinks_announce(fixed_writer_finish(&writer))) return;
  memmove(thread->name, name, THREAD_NAME_SIZE);
  thread->announced = now;
  thread->epoch = epoch;
  thread->has_waiting_stack = false; /* walking it again announces its functions again */
}

void thread_announce_caller(struct thread *thread, uint64_t now) {
  char name[THREAD_NAME_SIZE] = "";
  if (!has_guest_name(thread)) syscall(SYS_prctl, PR_GET_NAME, name);
  thread_announce(thread, name, now);
}
