#include "vm-plugin/kit/labels.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/kit/thread_tags.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"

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
  if (text.size <= LABEL_MAX_SIZE) return text;
  tell_limit();
  return (struct text){text.data, LABEL_MAX_SIZE};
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
  struct thread_tags *tags = thread_tags_own(set != 0);
  if (tags) atomic_store_explicit(&tags->task_labels, (uint32_t)set, memory_order_release);
}

static vmscope_status change_thread_label(const char *key, struct text value) {
  if (!*key) return error_set(VMSCOPE_INVALID, "a label's key must not be empty");
  struct thread_tags *tags = thread_tags_own(value.data != NULL);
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
