#include "vm-plugin/kit/thread_tags.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/kit/threads.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* ---- Each thread's entry, and its name ---- */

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

/* When a thread of this process started, or 0 if it has no such thread. */
static uint64_t start_of(pid_t tid) {
  struct process_stat stat;
  pid_t listed = process_find_own_thread(tid);
  return listed && process_stat_read(listed, &stat) ? stat.started_before : 0;
}

static void hide_name_of_ended(pid_t tid) {
  struct thread_tags *tags = thread_tags_find(tid);
  uint64_t named = tags ? tags->started : 0, found = named ? start_of(tid) : 0;
  if (found && found != named) atomic_compare_exchange_strong(&tags->started, &named, THREAD_ENDED);
}

static void in_child(void);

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

/* The calling thread's, which is freed when it ends. NULL if it has none and `may_add` is false, or
 * there is no room. */
static struct thread_tags *own_entry(bool may_add) {
  struct thread_tags *tags = has_key ? pthread_getspecific(own_tags) : NULL;
  if (tags || !may_add || sandbox_keeps_us_out() || !(tags = find_or_add(gettid()))) return tags;
  if (pthread_setspecific(own_tags, tags) == 0) return tags;
  release(tags);
  return NULL;
}

/* The one thread of a forked child keeps its labels, under its new id. */
static void in_child(void) {
  if (sandbox_keeps_us_out()) return;
  const struct thread_tags *old = own_entry(false);
  uint32_t labels = old ? old->labels : 0, task_labels = old ? old->task_labels : 0;
  for (size_t i = 0; i < THREADS_MAX; i++)
    if (thread_tags_owners[i]) release(&thread_tags[i]);
  pthread_setspecific(own_tags, NULL);
  struct thread_tags *tags = own_entry(labels || task_labels);
  if (!tags) return;
  tags->labels = labels;
  tags->task_labels = task_labels;
}

void thread_set_name(pid_t tid, struct text name) {
  if (tid == getpid()) return;
  bool is_own = tid == gettid();
  uint64_t started = is_own ? 0 : start_of(tid);
  if (is_own ? !own_entry(true) : !started || !find_or_add(tid)) return;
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

/* ---- Labels ---- */

enum { STEPS_MAX = 4 * LABEL_SETS_MAX };

/* Under LOCK_HOSTS. */
static size_t set_count = 1;
static struct map by_content; /* hash -> set */
static struct map steps;      /* hash of set, key and value -> 1 + the set that results */

static int compare(struct text a, struct text b) {
  int order = memcmp(a.data, b.data, a.size < b.size ? a.size : b.size);
  return order ? order : (a.size > b.size) - (a.size < b.size);
}

static void add_pair(struct buffer *record, struct text key, struct text value, uint32_t *count) {
  if (!value.data) return;
  record_add_text(record, key);
  record_add_text(record, value);
  ++*count;
}

/* Keeps the keys in order, so that equal sets have equal bytes. */
static uint32_t write_pairs(struct buffer *record, uint64_t set, struct text key,
                            struct text value) {
  struct cursor pairs = cursor_over(label_sets[set].pairs.data, label_sets[set].pairs.size);
  uint32_t count = 0;
  for (uint32_t i = 0; i < label_sets[set].count; i++) {
    struct text old_key = cursor_text(&pairs), old_value = cursor_text(&pairs);
    int order = compare(old_key, key);
    if (order >= 0) {
      add_pair(record, key, value, &count);
      value.data = NULL;
    }
    if (order != 0) add_pair(record, old_key, old_value, &count);
  }
  add_pair(record, key, value, &count);
  return count;
}

static void tell_limit(void) {
  static bool has_told;
  if (!has_told)
    report_note("labels", "Some labels were left out or cut short: the limits are 16,384 different "
                          "sets, of 16 labels each, of 256 bytes each.");
  has_told = true;
}

/* Returns false past a limit. */
static bool find_or_make(uint64_t *set, struct text key, struct text value) {
  struct record_labels fixed = {{.kind = RECORD_LABELS, .time = clock_now()}, .id = set_count};
  struct buffer record = {0};
  record_begin(&record, &fixed, sizeof fixed);
  uint32_t count = write_pairs(&record, *set, key, value);
  size_t size = record.size - sizeof fixed;
  record_end(&record, 0);
  bool is_found = false;
  if (!record.failed && count <= LABELS_PER_SET) {
    uint64_t content = hash_bytes(0, record.data + sizeof fixed, size);
    uint64_t found = map_get(&by_content, content);
    if (count && !found && set_count < LABEL_SETS_MAX && map_put(&by_content, content, set_count)) {
      ((struct record_labels *)record.data)->count = count;
      report_retained(hash_word(RECORD_LABELS, set_count), RETAIN_ALWAYS, &record);
      *set = set_count++;
      label_sets[*set] = (struct label_set){{record.data + sizeof fixed, size}, count};
      return true;
    }
    is_found = !count || found;
    if (is_found) *set = found;
  }
  buffer_free(&record);
  return is_found;
}

static struct text bounded(struct text text) {
  if (text.size > LABEL_MAX_SIZE) tell_limit();
  return text_cut(text, LABEL_MAX_SIZE);
}

uint64_t labels_with(uint64_t set, struct text key, struct text value) {
  uint64_t step = hash_bytes(set, key.data, key.size);
  if (value.data) step = hash_bytes(step, value.data, value.size);
  lock(LOCK_HOSTS);
  uint64_t known = map_get(&steps, step);
  if (known) {
    set = known - 1;
  } else {
    if (set >= set_count) set = 0;
    if (!find_or_make(&set, bounded(key), bounded(value))) {
      tell_limit();
      /* No label is better than the old value, which is wrong now. */
      if (!find_or_make(&set, bounded(key), (struct text){0})) set = 0;
    }
    if (steps.count >= STEPS_MAX) map_free(&steps);
    map_put(&steps, step, set + 1);
  }
  unlock(LOCK_HOSTS);
  return set;
}

void labels_use_for_task(uint64_t set) {
  struct thread_tags *tags = own_entry(set != 0);
  if (tags) atomic_store_explicit(&tags->task_labels, (uint32_t)set, memory_order_release);
}

static vmscope_status change_thread_label(const char *key, struct text value) {
  if (!*key) return error_set(VMSCOPE_INVALID, "a label's key must not be empty");
  struct thread_tags *tags = own_entry(value.data != NULL);
  if (tags) tags->labels = (uint32_t)labels_with(tags->labels, text_of(key), value);
  return tags || !value.data
             ? VMSCOPE_OK
             : error_set(VMSCOPE_NO_MEMORY, "there is no room for the labels of another thread");
}

vmscope_status recording_label(const char *key, const char *value) {
  return change_thread_label(key, text_of(value));
}

vmscope_status recording_remove_label(const char *key) {
  return change_thread_label(key, (struct text){0});
}
