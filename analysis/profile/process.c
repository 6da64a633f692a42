#include "analysis/profile/process.h"

#include <stdlib.h>

uint64_t process_new_key(struct recorded_process *process) {
  return hash_word(hash_word(0, process->serial), ++process->key_count);
}

void process_note_change(struct recorded_process *process, uint64_t time) {
  size_t count = ITEM_COUNT(process->changes, uint64_t);
  const uint64_t *changes = ITEMS(process->changes, uint64_t);
  process->epoch = 0;
  if (count && changes[count - 1] == time) return;
  if (count && changes[count - 1] > time) process->changes_sorted = false;
  tables_append(process->tables, &process->changes, &time, sizeof time);
}

DEFINE_ORDER(compare_times, uint64_t, COMPARE(*a, *b));

uint64_t process_epoch_at(struct recorded_process *process, uint64_t time) {
  if (process->epoch && process->epoch_from <= time && time < process->epoch_until)
    return process->epoch;
  size_t count = ITEM_COUNT(process->changes, uint64_t);
  uint64_t *changes = ITEMS(process->changes, uint64_t);
  if (!process->changes_sorted && count) qsort(changes, count, sizeof *changes, compare_times);
  process->changes_sorted = true;
  size_t past = PARTITION_POINT(i, count, changes[i] <= time);
  process->epoch_from = past > 0 ? changes[past - 1] : 0;
  process->epoch_until = past < count ? changes[past] : FOREVER;
  return process->epoch = process_new_key(process);
}

void process_forget_changes(struct recorded_process *process, uint64_t time) {
  uint64_t *changes = ITEMS(process->changes, uint64_t);
  size_t kept = 0;
  for (size_t i = 0; i < ITEM_COUNT(process->changes, uint64_t); i++)
    if (changes[i] > time) changes[kept++] = changes[i];
  process->changes.size = kept * sizeof *changes;
  process->changes_sorted = false;
  process_note_change(process, time);
}

void process_queue_referrer(struct recorded_process *process, struct referrer referrer) {
  if (!tables_check_memory(process->tables, !referrer.bytes.failed) || !referrer.bytes.size ||
      !tables_append(process->tables, &process->referrers, &referrer, sizeof referrer))
    buffer_free(&referrer.bytes);
}
