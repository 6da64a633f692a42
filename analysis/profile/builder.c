/* The builder's calls, and what belongs to a process as a whole. building.h lists the other parts.
 */
#include "analysis/profile/building.h"

#include "protocol/base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORGET_LEAST_ADDITIONS = 256 };
#define CHECKPOINT_SPACING (10 * MILLISECOND)
#define NUMBER_MOST (UINT64_C(1) << 62) /* of a time or a total, so that sums cannot overflow */

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t less(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

struct record *record_copy(struct tables *tables, const struct record *record) {
  struct record *copy = malloc(record->size);
  return tables_memory(tables, copy != NULL) ? memcpy(copy, record, record->size) : NULL;
}

static vmscope_status create(const char *path, bool overwrite, struct builder **result) {
  struct builder *builder = calloc(1, sizeof *builder);
  if (!builder) return error_no_memory();
  builder->in_memory = !path;
  vmscope_status status = tables_create(path, overwrite, &builder->tables);
  if (status == VMSCOPE_OK)
    *result = builder;
  else
    free(builder);
  return status;
}

vmscope_status builder_create(const char *path, bool overwrite, struct builder **builder) {
  return create(path ? path : "", overwrite, builder);
}

vmscope_status builder_create_in_memory(struct builder **builder) {
  return create(NULL, false, builder);
}

sqlite3 *builder_take_database(struct builder *builder) {
  return tables_take_database(builder->tables);
}

void builder_outlive_files(struct builder *builder) { builder->outlives_files = true; }

vmscope_status builder_file_status(const struct builder *builder) {
  return tables_status(builder->tables);
}

struct unwritten builder_unwritten(const struct builder *builder) {
  return builder->unwritten;
}

/* OK for as long as the builder takes records, even if it has no file to write them to. */
static vmscope_status outcome(const struct builder *builder) {
  bool goes_on = builder->outlives_files && tables_are_unwritable(builder->tables);
  return goes_on ? VMSCOPE_OK : tables_status(builder->tables);
}

/* ---- One process ---- */

static void write_process(struct builder_stream *stream) {
  struct record_process fixed = {0};
  struct text name = text_of(NULL), command = name;
  if (stream->process) {
    struct cursor tail = record_open(stream->process, &fixed, sizeof fixed);
    name = cursor_text(&tail);
    command = cursor_text(&tail);
  }
  if (fixed.real_time && stream->resumed_real) fixed.real_time = stream->resumed_real;
  TABLES_RUN(stream->builder->tables, PUT_PROCESS, sql_integer(stream->row), sql_known(fixed.pid),
             sql_known(fixed.parent_pid), sql_known_text(name), sql_known_text(command),
             stream->process ? sql_integer(fixed.header.time) : SQL_NULL,
             sql_known(fixed.real_time));
  stream->totals_changed = true;
}

/* A process gets its row with its first record, so one that never said anything has none. */
static void begin_process(struct builder_stream *stream) {
  stream->row = tables_new_row(stream->builder->tables, ROW_PROCESS);
  write_process(stream);
}

static bool add_process(struct builder_stream *stream, const struct record *record) {
  struct record_process fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  cursor_text(&tail);
  cursor_text(&tail);
  if (tail.failed) return false;
  if (stream->process) return true;
  stream->process = record_copy(stream->builder->tables, record);
  stream->pid = fixed.pid;
  write_process(stream);
  return true;
}

static struct checkpoint *checkpoints_of(const struct builder_stream *stream, size_t *count) {
  *count = stream->checkpoints.size / sizeof(struct checkpoint);
  return (struct checkpoint *)stream->checkpoints.data;
}

/* A recorder brings its times up to date only now and then. In CPU mode the samples' weights add up
 * to `seen`, which tells when that was. */
static void add_checkpoint(struct builder_stream *stream, uint64_t time) {
  if (stream->totals.mode != MODE_WALL)
    time = least(time, samples_time_of_weight(stream, stream->totals.seen, less(time, HOLD_TIME)));
  size_t count, kept = 0;
  struct checkpoint *all = checkpoints_of(stream, &count), latest = {time, stream->totals};
  if (count && time < all[count - 1].time + CHECKPOINT_SPACING) return;
  for (size_t i = 0; i < count; i++)
    if (all[i].time + HOLD_TIME >= time) all[kept++] = all[i];
  stream->checkpoints.size = kept * sizeof latest;
  buffer_add(&stream->checkpoints, &latest, sizeof latest);
  tables_memory(stream->builder->tables, !stream->checkpoints.failed);
}

static bool add_totals(struct builder_stream *stream, const struct record *record) {
  struct record_totals fixed;
  if (record_open(record, &fixed, sizeof fixed).failed) return false;
  uint64_t numbers[sizeof fixed.totals / sizeof(uint64_t)];
  memcpy(numbers, &fixed.totals, sizeof numbers);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    if (numbers[i] > NUMBER_MOST / 4) return false;
  if (memcmp(&stream->totals, &fixed.totals, sizeof fixed.totals) != 0)
    stream->totals_changed = true;
  stream->totals = fixed.totals;
  add_checkpoint(stream, record->time);
  return true;
}

static bool add_event(struct builder_stream *stream, const struct record *record) {
  struct record_event event;
  struct cursor tail = record_open(record, &event, sizeof event);
  struct text reason = cursor_text(&tail);
  if (tail.failed || event.kind < EVENT_FLUSH || event.kind > EVENT_BLACKLIST) return false;
  struct builder *builder = stream->builder;
  TABLES_RUN(builder->tables, PUT_EVENT, sql_integer(stream->row), sql_integer(record->time),
             sql_integer(event.kind), sql_known(function_row(builder, event.begins.function)),
             sql_known(event.begins.line), sql_known(function_row(builder, event.where.function)),
             sql_known(event.where.line), sql_known_text(reason));
  return true;
}

static bool add(struct builder_stream *stream, const struct record *record) {
  switch (record->kind) {
  case RECORD_SAMPLE: return samples_add(stream, record);
  case RECORD_PROCESS: return add_process(stream, record);
  case RECORD_TOTALS: return add_totals(stream, record);
  case RECORD_PROPERTY:
  case RECORD_NOTE:
    return remarks_add(stream->builder->tables, &stream->remarks, stream->row, record);
  case RECORD_THREAD: return threads_add(stream, record);
  case RECORD_SOURCE:
  case RECORD_FUNCTION:
  case RECORD_LABELS: return descriptions_add(stream, record);
  case RECORD_LIBRARY: return libraries_add(stream, record);
  case RECORD_LIBRARY_GONE: return libraries_remove(stream, record);
  case RECORD_SYMBOL: return libraries_add_symbol(stream, record);
  case RECORD_CODE: return generated_add(stream, record);
  case RECORD_CODE_MOVE:
  case RECORD_CODE_CHANGE:
  case RECORD_CODE_REMOVE: return generated_update(stream, record);
  case RECORD_EVENT: return add_event(stream, record);
  case RECORD_CLEAR: samples_clear(stream, record->time); return true;
  default: return false;
  }
}

vmscope_status builder_add(void *context, const struct record *record) {
  struct builder_stream *stream = context;
  vmscope_status status = outcome(stream->builder);
  if (status != VMSCOPE_OK) return status;
  if (!stream->row) begin_process(stream);
  bool shaped = record->size >= sizeof *record && record->size <= RECORD_MAX_SIZE &&
                record->size % 8 == 0 && record->time < NUMBER_MOST;
  if (!shaped || !add(stream, record)) {
    stream->senseless++;
    stream->totals_changed = true;
  } else if (record->time > stream->latest) {
    stream->latest = record->time;
  }
  return outcome(stream->builder);
}

/* Samples that are still held back count in no column. Those that the recorder took and never
 * delivered, because it was killed in between or they made no sense, count as lost at the end. */
static void write_totals(struct builder_stream *stream, const struct totals *now, bool ended) {
  struct tables *tables = stream->builder->tables;
  const struct totals *before = &stream->totals_before;
  uint64_t lost = less(now->lost, before->lost);
  if (ended) lost += less(now->taken, stream->received + now->lost + now->discarded);
  uint64_t discarded = less(now->discarded, before->discarded) + stream->discarded;
  TABLES_RUN(tables, PUT_TOTALS, sql_known(ended ? stream->latest : 0), sql_integer(now->rate),
             sql_integer(now->mode), sql_integer(now->triggers),
             sql_integer(stream->stored + lost + discarded), sql_integer(stream->stored),
             sql_integer(lost), sql_integer(less(now->lost_records, before->lost_records)),
             sql_integer(discarded), sql_integer(less(now->elapsed, before->elapsed)),
             sql_integer(less(now->cpu, before->cpu)), sql_integer(less(now->seen, before->seen)),
             sql_integer(less(now->cost, before->cost)), sql_integer(stream->row));
  stream->totals_changed = false;
  if (!stream->senseless) return;
  char text[128];
  (void)snprintf(text, sizeof text,
                 "%" PRIu64 " record%s from process %" PRIu32 " made no sense and %s skipped.",
                 stream->senseless, stream->senseless == 1 ? "" : "s", stream->pid,
                 stream->senseless == 1 ? "was" : "were");
  TABLES_RUN(tables, PUT_NOTE, sql_integer(stream->row), sql_text(text_of("skipped_records")),
             sql_text(text_of(text)));
}

/* Writes what is ripe by `now`; FOREVER means that the process has ended. */
static void flush(struct builder_stream *stream, uint64_t now) {
  if (!stream->row || outcome(stream->builder) != VMSCOPE_OK) return;
  samples_release(stream, now);
  samples_write(stream, false);
  generated_write_references(stream, less(now, HOLD_TIME));
  if (stream->totals_changed || now == FOREVER)
    write_totals(stream, &stream->totals, now == FOREVER);
}

/* No sample that is still to come, or still to be written, should be from before this. */
static uint64_t horizon(const struct builder_stream *stream, uint64_t now, uint64_t margin) {
  return least(less(least(now, stream->latest), margin), less(samples_earliest(stream), 1));
}

static void forget(struct builder_stream *stream, uint64_t now) {
  uint64_t time = horizon(stream, now, MEMORY_TIME);
  stream->survivors =
      generated_forget(stream, time) + mappings_forget(stream, time) + threads_forget(stream, time);
  stream->additions = 0;
  stacks_forget_changes(stream, time);
}

vmscope_status builder_open_stream(struct builder *builder, struct builder_stream **result) {
  vmscope_status status = outcome(builder);
  if (status != VMSCOPE_OK) return status;
  struct builder_stream *stream = calloc(1, sizeof *stream);
  if (!stream) return error_no_memory();
  stream->builder = builder;
  stream->serial = ++builder->serial;
  stream->code_map.cell_bits = CODE_CELL_BITS;
  stream->library_map.cell_bits = LIBRARY_CELL_BITS;
  struct builder_stream **last = &builder->streams;
  while (*last) last = &(*last)->next;
  *result = *last = stream;
  return VMSCOPE_OK;
}

static void free_stream(struct builder *builder, struct builder_stream *stream) {
  struct builder_stream **link = &builder->streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  samples_free(stream);
  generated_free(stream);
  mappings_free(stream);
  threads_free(stream);
  descriptions_free(&stream->remarks);
  descriptions_free(&stream->descriptions);
  buffer_free(&stream->changes);
  buffer_free(&stream->checkpoints);
  free(stream->process);
  free(stream);
}

vmscope_status builder_close_stream(struct builder_stream *stream) {
  struct builder *builder = stream->builder;
  flush(stream, FOREVER);
  free_stream(builder, stream);
  return outcome(builder);
}

/* ---- The whole run ---- */

static vmscope_status set_remark(struct builder *builder, enum record_kind kind, const char *key,
                                 const char *value) {
  struct buffer *record = &builder->scratch;
  buffer_reset(record);
  record_begin(record, &(struct record){.kind = kind}, sizeof(struct record));
  record_add_text(record, text_of(key));
  record_add_text(record, text_of(value));
  record_end(record, 0);
  if (tables_memory(builder->tables, !record->failed))
    remarks_add(builder->tables, &builder->remarks, 0, (const struct record *)record->data);
  return outcome(builder);
}

vmscope_status builder_set_property(struct builder *builder, const char *key, const char *value) {
  return set_remark(builder, RECORD_PROPERTY, key, value);
}

vmscope_status builder_set_note(struct builder *builder, const char *key, const char *text) {
  return set_remark(builder, RECORD_NOTE, key, text);
}

vmscope_status builder_note_file(struct builder *builder, const char *key, const char *text) {
  TABLES_RUN(builder->tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(text)));
  return outcome(builder);
}

vmscope_status builder_set_label(struct builder *builder, struct text key, struct text value) {
  record_add_text(&builder->labels, key);
  record_add_text(&builder->labels, value);
  tables_memory(builder->tables, !builder->labels.failed);
  return outcome(builder);
}

static vmscope_status commit(struct builder *builder, uint64_t now) {
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    flush(stream, now);
    if (stream->additions > stream->survivors + FORGET_LEAST_ADDITIONS) forget(stream, now);
  }
  descriptions_attach_sources(builder);
  if (tables_commit(builder->tables) == VMSCOPE_OK) builder->unwritten = (struct unwritten){0};
  return outcome(builder);
}

vmscope_status builder_commit(struct builder *builder) { return commit(builder, clock_now()); }

/* The earliest moment with known totals that the samples written by `now` have not passed. */
static struct checkpoint choose_cut(const struct builder_stream *stream, uint64_t now) {
  size_t count;
  const struct checkpoint *all = checkpoints_of(stream, &count);
  uint64_t written = less(now, HOLD_TIME);
  for (size_t i = 0; i < count; i++)
    if (all[i].time >= written && all[i].time <= now) return all[i];
  return (struct checkpoint){written, stream->totals};
}

/* Ends the present file's samples and totals at one moment. Earlier samples that still wait for
 * their code take the CPU time that they stand for into the next file. */
static void cut_stream(struct builder_stream *stream, uint64_t now) {
  if (!stream->row) return;
  struct checkpoint cut = choose_cut(stream, now);
  samples_release(stream, cut.time + HOLD_TIME);
  if (cut.totals.mode != MODE_WALL) {
    const struct totals *before = &stream->totals_before;
    uint64_t most = least(less(cut.totals.cpu, before->cpu), less(cut.totals.seen, before->seen));
    uint64_t waiting = least(samples_waiting_weight(stream, cut.time), most);
    cut.totals.cpu -= waiting;
    cut.totals.seen -= waiting;
  }
  write_totals(stream, &cut.totals, false);
  stream->totals_before = cut.totals;
  stream->resumed_real = less(clock_read(CLOCK_REALTIME), clock_now() - cut.time);
}

/* Lets go of all that only the finished file needed. */
static void forget_file(struct builder *builder, uint64_t now) {
  uint64_t earliest = less(now, MEMORY_TIME);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    forget(stream, now);
    samples_write(stream, true);
    descriptions_forget(&stream->descriptions, builder->tables, horizon(stream, now, MEMORY_TIME));
    earliest = least(earliest, samples_earliest(stream));
  }
  descriptions_forget(&builder->shared, builder->tables, earliest);
  libraries_forget(builder);
  native_reset(builder);
  builder->lacking_source.size = builder->unsampled_size = 0;
}

static void carry_over(struct builder_stream *stream, uint64_t now) {
  stream->stored = stream->discarded = stream->senseless = 0;
  if (!stream->row) return;
  begin_process(stream);
  remarks_write(stream->builder->tables, &stream->remarks, stream->row);
  uint64_t time = least(less(now, HOLD_TIME), less(samples_earliest(stream), 1));
  threads_carry_over(stream);
  mappings_carry_over(stream, time);
  generated_carry_over(stream, time);
}

vmscope_status builder_rotate(struct builder *builder, const char *path, bool overwrite) {
  struct tables *next;
  uint64_t now = clock_now();
  vmscope_status status = commit(builder, now);
  if (status != VMSCOPE_OK) return status;
  vmscope_status beginning = tables_create(path ? path : "", overwrite, &next);
  if (beginning != VMSCOPE_OK) {
    if (!tables_are_unwritable(builder->tables)) return beginning;
    next = tables_create_failed(beginning); /* so that memory stays flat until there is a file */
    if (!next) return error_no_memory();
  }
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    cut_stream(stream, now);
  status = commit(builder, now);
  if (status != VMSCOPE_OK) {
    tables_destroy(next);
    return status;
  }
  forget_file(builder, now);
  tables_destroy(builder->tables);
  builder->tables = next;
  remarks_write(next, &builder->remarks, 0);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    carry_over(stream, now);
  return beginning == VMSCOPE_OK ? outcome(builder) : tables_status(next);
}

vmscope_status builder_finish(struct builder *builder) {
  while (builder->streams) {
    flush(builder->streams, FOREVER);
    free_stream(builder, builder->streams);
  }
  builder_commit(builder);
  return builder_file_status(builder);
}

void builder_destroy(struct builder *builder) {
  if (!builder) return;
  while (builder->streams) free_stream(builder, builder->streams);
  libraries_forget(builder);
  map_free(&builder->libraries);
  descriptions_free(&builder->remarks);
  descriptions_free(&builder->shared);
  native_reset(builder);
  buffer_free(&builder->labels);
  buffer_free(&builder->lacking_source);
  buffer_free(&builder->frames);
  buffer_free(&builder->scratch);
  free(builder->stack_cache);
  tables_destroy(builder->tables);
  free(builder);
}
