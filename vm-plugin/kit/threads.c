#include "vm-plugin/kit/threads.h"

#include "protocol/base/process_facts.h"
#include "vm-plugin/kit/thread_tags.h"
#include "vm-plugin/process/locks.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_key_t own_tags;
static _Atomic bool has_key;

static void release(void *entry) {
  struct thread_tags *tags = entry;
  lock(LOCK_HOSTS);
  tags->labels = tags->task_labels = tags->name_version = 0;
  tags->started = 0;
  thread_tags_owners[tags - thread_tags] = 0;
  unlock(LOCK_HOSTS);
}

/* The one thread of a forked child keeps its labels, under its new id. */
static void in_child(void) {
  const struct thread_tags *old = thread_tags_own(false);
  uint32_t labels = old ? old->labels : 0, task_labels = old ? old->task_labels : 0;
  for (size_t i = 0; i < THREADS_MAX; i++)
    if (thread_tags_owners[i]) release(&thread_tags[i]);
  pthread_setspecific(own_tags, NULL);
  struct thread_tags *tags = thread_tags_own(labels || task_labels);
  if (!tags) return;
  tags->labels = labels;
  tags->task_labels = task_labels;
}

/* When a thread of this process started, or 0 if it has no such thread. */
static uint64_t start_of(pid_t tid) {
  struct process_stat stat;
  return tgkill(getpid(), tid, 0) == 0 && process_stat_read(tid, &stat) ? stat.started_before : 0;
}

static void hide_name_of_ended(pid_t tid) {
  struct thread_tags *tags = thread_tags_find(tid);
  uint64_t named = tags ? tags->started : 0, found = named ? start_of(tid) : 0;
  if (found && found != named) atomic_compare_exchange_strong(&tags->started, &named, THREAD_ENDED);
}

/* in_child is registered after the recorder's own fork handlers, which have freed the locks. */
static void begin(void) {
  has_key = pthread_key_create(&own_tags, release) == 0;
  if (has_key) pthread_atfork(NULL, NULL, in_child);
  thread_tag_sample = thread_tags_apply;
  thread_tag_new = hide_name_of_ended;
}

static struct thread_tags *find_or_add(pid_t tid) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, begin);
  if (!has_key) return NULL;
  lock(LOCK_HOSTS);
  struct thread_tags *found = thread_tags_find(tid);
  for (size_t distance = 0; !found && distance < THREADS_MAX; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_tags_owners[index]) continue;
    if (distance >= thread_tags_reach) thread_tags_reach = distance + 1;
    thread_tags_owners[index] = tid;
    found = &thread_tags[index];
  }
  unlock(LOCK_HOSTS);
  return found;
}

struct thread_tags *thread_tags_own(bool may_add) {
  struct thread_tags *tags = has_key ? pthread_getspecific(own_tags) : NULL;
  if (tags || !may_add || !(tags = find_or_add(gettid()))) return tags;
  if (pthread_setspecific(own_tags, tags) == 0) return tags;
  release(tags);
  return NULL;
}

void thread_set_name(pid_t tid, struct text name) {
  if (tid == getpid()) return;
  bool is_own = tid == gettid();
  uint64_t started = is_own ? 0 : start_of(tid);
  if (is_own ? !thread_tags_own(true) : !started || !find_or_add(tid)) return;
  lock(LOCK_HOSTS);
  struct thread_tags *tags = thread_tags_find(tid); /* again, since the thread may have ended */
  if (tags) {
    tags->name_version++;
    thread_name_copy(tags->name, name);
    tags->started = started;
    tags->name_version++;
  }
  unlock(LOCK_HOSTS);
}
