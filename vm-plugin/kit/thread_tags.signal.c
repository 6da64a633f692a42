#include "vm-plugin/kit/thread_tags.h"

#include "vm-plugin/kit/functions.h"

enum { KNOWN_UNIONS = 1024 };

struct thread_tags thread_tags[THREADS_MAX];
_Atomic pid_t thread_tags_owners[THREADS_MAX];
_Atomic size_t thread_tags_reach;
struct label_set label_sets[LABEL_SETS_MAX];

struct thread_tags *thread_tags_find(pid_t tid) {
  for (size_t distance = 0; distance < thread_tags_reach; distance++) {
    size_t index = ((size_t)tid + distance) % THREADS_MAX;
    if (thread_tags_owners[index] == tid) return &thread_tags[index];
  }
  return NULL;
}

/* Of two pairs with one key, readers keep the later, which is the task's. A stream keeps its label
 * sets for good, so the cache is given a time at which nothing expires. */
static uint64_t union_of(struct walk *walk, uint64_t thread, uint64_t task) {
  static struct cache_entry known[KNOWN_UNIONS];
  if (!thread || !task || task >= LABEL_SETS_MAX) return thread ? thread : task;
  uint64_t id = thread * LABEL_SETS_MAX + task;
  struct cache_key key = cache_key(&known[hash_word(0, id) % KNOWN_UNIONS], id, 0);
  if (cache_get(key)) return id;
  const struct label_set *first = &label_sets[thread], *second = &label_sets[task];
  struct record_labels labels = {{.kind = RECORD_LABELS, .time = walk->sample.header.time},
                                 id,
                                 .count = first->count + second->count};
  struct fixed_writer writer = fixed_writer_over(walk->scratch.bytes, sizeof walk->scratch.bytes);
  fixed_write(&writer, &labels, sizeof labels);
  fixed_write(&writer, first->pairs.data, first->pairs.size);
  fixed_write(&writer, second->pairs.data, second->pairs.size);
  const struct record *record = fixed_writer_finish(&writer);
  if (!record || !sinks_announce(record)) return task;
  cache_put(key, id);
  return id;
}

void thread_tags_apply(struct walk *walk) {
  const struct thread_tags *tags = thread_tags_find((pid_t)walk->sample.tid);
  if (!tags) return;
  uint64_t task = walk->sample.labels ? walk->sample.labels : tags->task_labels;
  walk->sample.labels = union_of(walk, tags->labels, task);

  uint32_t version = tags->name_version;
  if (!version || version % 2 || tags->started == THREAD_ENDED) return;
  char name[THREAD_NAME_SIZE];
  memcpy(name, tags->name, sizeof name);
  atomic_thread_fence(memory_order_acquire);
  if (tags->name_version == version) memcpy(walk->thread_name, name, sizeof name);
}
