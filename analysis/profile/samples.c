/* Samples wait here for late reports of code, and then go into batches, in time order. */
#include "analysis/profile/building.h"

#include <stdlib.h>

enum {
  BATCH_SIZE = 3950, /* with its other columns, a row then still fits one page */
  HELD_LEAST_LIMIT = 1 << 20,
  HELD_MAX_SIZE = 64 << 20 /* past this, samples are written without waiting */
};
#define SAMPLE_MAX_WEIGHT (3600 * SECOND)

struct held {
  uint64_t time;
  size_t offset;
};

static struct held *held_of(const struct builder_stream *stream, size_t *count) {
  *count = stream->held_index.size / sizeof(struct held);
  return (struct held *)stream->held_index.data;
}

static void write_batch(struct builder_stream *stream, struct open_batch *batch, bool close) {
  struct tables *tables = stream->builder->tables;
  if (batch->changed && tables_memory(tables, !batch->samples.failed))
    TABLES_RUN(tables, PUT_BATCH, sql_integer(batch->row), sql_integer(stream->row),
               sql_integer(batch->first_time), sql_integer(batch->last.time),
               sql_integer(batch->count), sql_blob(batch->samples.data, batch->samples.size));
  batch->changed = false;
  if (close) batch->row = 0;
}

void samples_write(struct builder_stream *stream, bool close) {
  write_batch(stream, &stream->batches[0], close);
  write_batch(stream, &stream->batches[1], close);
}

static void pack(struct builder_stream *stream, struct packed_sample sample) {
  struct open_batch *batch = &stream->batches[0];
  if (batch->row && sample.time < batch->last.time) batch++;
  if (sample.time < batch->last.time || batch->samples.size >= BATCH_SIZE)
    write_batch(stream, batch, true);
  if (!batch->row) {
    batch->row = tables_new_row(stream->builder->tables, ROW_BATCH);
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
static bool store(struct builder_stream *stream, const struct record_sample *sample,
                  bool may_wait) {
  struct tables *tables = stream->builder->tables;
  uint64_t time = sample->header.time;
  if (time < stream->cleared) {
    stream->discarded++;
  } else {
    enum category category;
    uint32_t stack = stacks_resolve(stream, sample, may_wait, &category);
    if (!stack) return !may_wait;
    uint32_t tally =
        tables_tally(tables, stack, thread_row(stream, sample), labels_row(stream, sample->labels),
                     sample->category ? sample->category : category);
    tables_count(tables, tally, 1, sample->weight);
    pack(stream, (struct packed_sample){time, tally, sample->weight});
    stream->stored++;
    count_unwritten(&stream->builder->unwritten, time);
  }
  stream->totals_changed = true;
  return true;
}

static int compare_times(const void *left, const void *right) {
  const struct held *a = left, *b = right;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static int compare_offsets(const void *left, const void *right) {
  const struct held *a = left, *b = right;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

static void sort(struct held *held, size_t count, int (*compare)(const void *, const void *)) {
  size_t sorted = 1;
  while (sorted < count && compare(&held[sorted - 1], &held[sorted]) <= 0) sorted++;
  if (sorted < count) qsort(held, count, sizeof *held, compare);
}

void samples_release(struct builder_stream *stream, uint64_t now) {
  size_t count, kept = 0, size = 0;
  struct held *held = held_of(stream, &count);
  sort(held, count, compare_times);
  for (size_t i = 0; i < count; i++) {
    const void *sample = stream->held.data + held[i].offset;
    bool ripe = held[i].time + HOLD_TIME <= now || held[i].time < stream->cleared;
    if (!ripe || !store(stream, sample, held[i].time + PATIENCE > now)) held[kept++] = held[i];
  }
  sort(held, kept, compare_offsets);
  for (size_t i = 0; i < kept; i++) {
    const struct record *sample = (const struct record *)(stream->held.data + held[i].offset);
    held[i].offset = size;
    size += sample->size;
    memmove(stream->held.data + held[i].offset, sample, sample->size);
  }
  stream->held.size = size;
  stream->held_index.size = kept * sizeof *held;
  stream->held_limit = 2 * size;
}

bool samples_add(struct builder_stream *stream, const struct record *record) {
  struct record_sample sample;
  struct cursor tail = record_open(record, &sample, sizeof sample);
  if (tail.failed || sample.frame_count > SAMPLE_MAX_FRAMES || sample.category >= CATEGORY_COUNT ||
      sample.weight > SAMPLE_MAX_WEIGHT || tail.left != sample.frame_count * sizeof(struct frame))
    return false;
  const struct frame *frames = (const struct frame *)tail.at;
  for (size_t i = 0; i < sample.frame_count; i++)
    if (frames[i].kind < FRAME_ADDRESS || frames[i].kind > FRAME_CUT) return false;
  struct held held = {record->time, stream->held.size};
  buffer_add(&stream->held, record, record->size);
  if (!stream->held.failed) buffer_add(&stream->held_index, &held, sizeof held);
  tables_memory(stream->builder->tables, !stream->held.failed && !stream->held_index.failed);
  stream->received++;
  stream->received_weight += sample.weight;
  if (stream->held.size > HELD_LEAST_LIMIT && stream->held.size > stream->held_limit)
    samples_release(stream, stream->held.size > HELD_MAX_SIZE ? FOREVER : record->time);
  return true;
}

uint64_t samples_earliest(const struct builder_stream *stream) {
  size_t count;
  const struct held *held = held_of(stream, &count);
  uint64_t earliest = FOREVER;
  for (size_t i = 0; i < count; i++)
    if (held[i].time < earliest) earliest = held[i].time;
  return earliest;
}

static uint64_t weight_of(const struct builder_stream *stream, const struct held *held) {
  return ((const struct record_sample *)(stream->held.data + held->offset))->weight;
}

uint64_t samples_time_of_weight(const struct builder_stream *stream, uint64_t weight,
                                uint64_t earliest) {
  size_t count;
  const struct held *held = held_of(stream, &count);
  uint64_t sum = stream->received_weight;
  if (sum <= weight) return FOREVER;
  for (size_t i = count; i-- > 0 && held[i].time > earliest;) {
    if (sum <= weight) return held[i].time;
    sum -= weight_of(stream, &held[i]);
  }
  return FOREVER;
}

uint64_t samples_waiting_weight(const struct builder_stream *stream, uint64_t time) {
  size_t count;
  const struct held *held = held_of(stream, &count);
  uint64_t weight = 0;
  for (size_t i = 0; i < count; i++)
    if (held[i].time <= time) weight += weight_of(stream, &held[i]);
  return weight;
}

/* Takes a batch apart: its samples from before `time` are discarded, the others packed again. */
static void clear_batch(struct builder_stream *stream, sqlite3_stmt *row, uint64_t time) {
  struct tables *tables = stream->builder->tables;
  uint64_t id = (uint64_t)sqlite3_column_int64(row, 0);
  struct packed_sample sample = {.time = (uint64_t)sqlite3_column_int64(row, 1)};
  const void *blob = sqlite3_column_blob(row, 2);
  struct buffer copy = {0};
  size_t size = (size_t)sqlite3_column_bytes(row, 2);
  if (!tables_memory(tables, blob && buffer_extend(&copy, size))) return;
  memcpy(copy.data, blob, size);
  TABLES_RUN(tables, DELETE_BATCH, sql_integer(id));
  for (struct cursor cursor = cursor_over(copy.data, copy.size); batch_unpack(&cursor, &sample);) {
    if (sample.time >= time) {
      pack(stream, sample);
      continue;
    }
    tables_count(tables, sample.tally, -1, sample.weight);
    stream->stored--;
    stream->discarded++;
  }
  buffer_free(&copy);
}

void samples_clear(struct builder_stream *stream, uint64_t time) {
  if (time <= stream->cleared) return;
  stream->cleared = time;
  stream->totals_changed = true;
  samples_write(stream, true);
  sqlite3_stmt *row;
  for (uint64_t id = 0;
       (row = TABLES_RUN(stream->builder->tables, NEXT_EARLY_BATCH, sql_integer(id),
                         sql_integer(stream->row), sql_integer(time)));) {
    id = (uint64_t)sqlite3_column_int64(row, 0);
    clear_batch(stream, row, time);
  }
}

void samples_free(struct builder_stream *stream) {
  buffer_free(&stream->held);
  buffer_free(&stream->held_index);
  buffer_free(&stream->batches[0].samples);
  buffer_free(&stream->batches[1].samples);
}
