#include "analysis/profile/samples.h"

#include <stdlib.h>

enum {
  BATCH_SIZE = 3950, /* with its other columns, a row then still fits one page */
  HELD_MIN_LIMIT = 1 << 20,
  HELD_MAX_SIZE = 64 << 20 /* past this, samples are written without waiting */
};
#define SAMPLE_MAX_WEIGHT (3600 * SECOND)
/* How long a sample in no known code waits, if the process announces code. A name that comes later
 * still reaches it, but only until its file is finished. */
#define UNKNOWN_HOLD_TIME (3 * SECOND)

struct held_sample {
  uint64_t time;
  size_t offset;
};

static void write_batch(struct sample_queue *queue, struct open_batch *batch, bool close) {
  struct tables *tables = queue->process->tables;
  if (batch->changed && tables_check_memory(tables, !batch->samples.failed))
    TABLES_RUN(tables, PUT_BATCH, sql_integer(batch->row), sql_integer(queue->process->row),
               sql_integer(batch->first_time), sql_integer(batch->last.time),
               sql_integer(batch->count), sql_blob(batch->samples.data, batch->samples.size));
  batch->changed = false;
  if (close) batch->row = 0;
}

void samples_write(struct sample_queue *queue, bool close) {
  write_batch(queue, &queue->batches[0], close);
  write_batch(queue, &queue->batches[1], close);
}

static void pack(struct sample_queue *queue, struct packed_sample sample) {
  struct open_batch *batch = &queue->batches[0];
  if (batch->row && sample.time < batch->last.time) batch++;
  if (sample.time < batch->last.time || batch->samples.size >= BATCH_SIZE)
    write_batch(queue, batch, true);
  if (!batch->row) {
    batch->row = tables_new_row(queue->process->tables, ROW_BATCH);
    batch->count = 0;
    batch->samples.size = 0;
    batch->first_time = sample.time;
    batch->last = (struct packed_sample){.time = sample.time};
  }
  batch_pack(&batch->samples, &batch->last, sample);
  batch->count++;
  batch->changed = true;
}

static void count_unwritten(struct unwritten *unwritten, uint64_t time) {
  if (unwritten->samples++ == 0 || time < unwritten->from) unwritten->from = time;
  if (time > unwritten->until) unwritten->until = time;
}

/* Returns false if the sample is to wait. */
static bool store(struct sample_queue *queue, const struct record_sample *sample, bool may_wait) {
  struct tables *tables = queue->process->tables;
  uint64_t time = sample->header.time;
  if (time < queue->cleared) {
    queue->discarded++;
  } else {
    struct resolved_stack stack = stacks_resolve(queue->stack_cache, queue->code, sample, may_wait);
    if (!stack.row) return !may_wait;
    uint32_t thread = thread_row(queue->threads, sample);
    uint32_t tally = tables_tally(
        tables, (struct tally_key){stack.landing.landed, stack.row, thread,
                                   labels_row(queue->labels, sample->labels),
                                   sample->category ? sample->category : stack.category,
                                   stack.landing.is_in_code, stack.landing.charge.is_uncertain});
    if (stack.site)
      unknown_add_tally(&queue->code->unknown, stack.site, tally, stack.row, sample->category);
    tables_count(tables, tally, 1, sample->weight);
    pack(queue, (struct packed_sample){time, tally, sample->weight});
    queue->stored++;
    count_unwritten(queue->unwritten, time);
  }
  queue->process->totals_changed = true;
  return true;
}

DEFINE_ORDER(compare_times, struct held_sample, RISING(time), RISING(offset));

DEFINE_ORDER(compare_offsets, struct held_sample, RISING(offset));

static void sort(struct held_sample *held, size_t count,
                 int (*compare)(const void *, const void *)) {
  size_t sorted = 1;
  while (sorted < count && compare(&held[sorted - 1], &held[sorted]) <= 0) sorted++;
  if (sorted < count) qsort(held, count, sizeof *held, compare);
}

static bool awaits(struct sample_queue *queue, const struct record_sample *sample) {
  struct downloads *downloads = queue->code->native->downloads;
  return downloads && mappings_await(&queue->code->mappings, downloads, sample);
}

bool samples_await_downloads(struct sample_queue *queue) {
  bool any = false;
  for (EACH_ITEM(struct held_sample, held, queue->held_index))
    any |= awaits(queue, (const struct record_sample *)(queue->held.data + held->offset));
  return any;
}

void samples_release(struct sample_queue *queue, uint64_t now) {
  size_t count = ITEM_COUNT(queue->held_index, struct held_sample), kept = 0, size = 0;
  struct held_sample *held = ITEMS(queue->held_index, struct held_sample);
  sort(held, count, compare_times);
  for (size_t i = 0; i < count; i++) {
    const void *sample = queue->held.data + held[i].offset;
    bool is_due = held[i].time + HOLD_TIME <= now || held[i].time < queue->cleared;
    if (is_due && awaits(queue, sample)) is_due = now == FOREVER;
    if (!is_due || !store(queue, sample, held[i].time + UNKNOWN_HOLD_TIME > now))
      held[kept++] = held[i];
  }
  sort(held, kept, compare_offsets);
  for (size_t i = 0; i < kept; i++) {
    const struct record *sample = (const struct record *)(queue->held.data + held[i].offset);
    held[i].offset = size;
    size += sample->size;
    memmove(queue->held.data + held[i].offset, sample, sample->size);
  }
  queue->held.size = size;
  queue->held_index.size = kept * sizeof *held;
  queue->held_limit = 2 * size;
}

bool samples_add(struct sample_queue *queue, const struct record *record) {
  struct record_sample sample;
  struct cursor tail = record_open(record, &sample, sizeof sample);
  if (tail.failed || sample.frame_count > SAMPLE_MAX_FRAMES || sample.category >= CATEGORY_COUNT ||
      sample.weight > SAMPLE_MAX_WEIGHT || tail.left != sample.frame_count * sizeof(struct frame))
    return false;
  const struct frame *frames = (const struct frame *)tail.at;
  for (size_t i = 0; i < sample.frame_count; i++)
    if (frames[i].kind < FRAME_ADDRESS || frames[i].kind > FRAME_CUT) return false;
  struct held_sample held = {record->time, queue->held.size};
  if (tables_append(queue->process->tables, &queue->held, record, record->size))
    tables_append(queue->process->tables, &queue->held_index, &held, sizeof held);
  queue->received++;
  queue->received_weight += sample.weight;
  if (queue->held.size > HELD_MIN_LIMIT && queue->held.size > queue->held_limit)
    samples_release(queue, queue->held.size > HELD_MAX_SIZE ? FOREVER : record->time);
  return true;
}

uint64_t samples_earliest(const struct sample_queue *queue) {
  uint64_t earliest = FOREVER;
  for (EACH_ITEM(struct held_sample, held, queue->held_index))
    if (held->time < earliest) earliest = held->time;
  return earliest;
}

static uint64_t weight_of(const struct sample_queue *queue, const struct held_sample *held) {
  return ((const struct record_sample *)(queue->held.data + held->offset))->weight;
}

uint64_t samples_time_of_weight(const struct sample_queue *queue, uint64_t weight,
                                uint64_t earliest) {
  const struct held_sample *held = ITEMS(queue->held_index, struct held_sample);
  size_t count = ITEM_COUNT(queue->held_index, struct held_sample);
  uint64_t sum = queue->received_weight;
  if (sum <= weight) return FOREVER;
  for (size_t i = count; i-- > 0 && held[i].time > earliest;) {
    if (sum <= weight) return held[i].time;
    sum -= weight_of(queue, &held[i]);
  }
  return FOREVER;
}

uint64_t samples_waiting_weight(const struct sample_queue *queue, uint64_t time) {
  uint64_t weight = 0;
  for (EACH_ITEM(struct held_sample, held, queue->held_index))
    if (held->time <= time) weight += weight_of(queue, held);
  return weight;
}

/* Takes a batch apart: its samples from before `time` are discarded, the others packed again. */
static void clear_batch(struct sample_queue *queue, sqlite3_stmt *row, uint64_t time) {
  struct tables *tables = queue->process->tables;
  uint64_t id = (uint64_t)sqlite3_column_int64(row, 0);
  struct packed_sample sample = {.time = (uint64_t)sqlite3_column_int64(row, 1)};
  const void *blob = sqlite3_column_blob(row, 2);
  size_t size = (size_t)sqlite3_column_bytes(row, 2);
  char *copy = tables_check_memory(tables, blob != NULL) ? tables_copy(tables, blob, size) : NULL;
  if (!copy) return;
  TABLES_RUN(tables, DELETE_BATCH, sql_integer(id));
  for (struct cursor cursor = cursor_over(copy, size); batch_unpack(&cursor, &sample);) {
    if (sample.time >= time) {
      pack(queue, sample);
      continue;
    }
    tables_count(tables, sample.tally, -1, sample.weight);
    queue->stored--;
    queue->discarded++;
  }
  free(copy);
}

void samples_clear(struct sample_queue *queue, uint64_t time) {
  if (time <= queue->cleared) return;
  queue->cleared = time;
  queue->process->totals_changed = true;
  samples_write(queue, true);
  sqlite3_stmt *row;
  for (uint64_t id = 0; (row = TABLES_RUN(queue->process->tables, NEXT_EARLY_BATCH, sql_integer(id),
                                          sql_integer(queue->process->row), sql_integer(time)));) {
    id = (uint64_t)sqlite3_column_int64(row, 0);
    clear_batch(queue, row, time);
  }
}

void samples_free(struct sample_queue *queue) {
  buffer_free(&queue->held);
  buffer_free(&queue->held_index);
  buffer_free(&queue->batches[0].samples);
  buffer_free(&queue->batches[1].samples);
}
