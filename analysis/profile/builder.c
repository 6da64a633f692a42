/* The streams of a run, and when they are written. builder_state.h lists the parts that keep each
 * kind of record. */
#include "analysis/profile/builder.h"

#include "analysis/profile/builder_state.h"
#include "protocol/base/containers.h"
#include "protocol/base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { FORGET_MIN_ADDITIONS = 256 };
#define CHECKPOINT_SPACING (10 * MILLISECOND)
#define NUMBER_MAX (UINT64_C(1) << 62) /* of a time or a total, so that sums cannot overflow */

/* Stops at 0. */

/* The totals as they were at one moment, at which a file can therefore end. */
struct checkpoint {
  uint64_t time;
  struct totals totals;
};

/* OK for as long as the builder takes records, even if it has no file to write them to. */
static vmscope_status outcome(const struct builder *builder) {
  bool continues = builder->outlives_files && tables_are_unwritable(builder->tables);
  return continues ? VMSCOPE_OK : tables_status(builder->tables);
}

/* ---- Records ---- */

static void write_process(struct builder_stream *stream) {
  struct record_process fixed = {0};
  struct text name = text_of(NULL), command = name;
  if (stream->process_record) {
    struct cursor tail = record_open(stream->process_record, &fixed, sizeof fixed);
    name = cursor_text(&tail);
    command = cursor_text(&tail);
  }
  if (fixed.real_time && stream->resumed_real) fixed.real_time = stream->resumed_real;
  TABLES_RUN(stream->process.tables, PUT_PROCESS, sql_integer(stream->process.row),
             sql_known(stream->process.pid),
             sql_known(fixed.outer_pid ? fixed.outer_parent_pid : fixed.parent_pid),
             sql_known_text(name), sql_known_text(command),
             stream->process_record ? sql_integer(fixed.header.time) : SQL_NULL,
             sql_known(fixed.real_time));
  if (fixed.real_time)
    TABLES_RUN(stream->process.tables, PUT_PROPERTY, sql_integer(stream->process.row),
               sql_text(text_of("dated_moment")),
               sql_integer(stream->resumed_real ? stream->resumed : fixed.header.time));
  stream->process.totals_changed = true;
}

/* A process gets its row with its first record, so one that never said anything has none. */
static void begin_process(struct builder_stream *stream) {
  stream->process.row = tables_new_row(stream->process.tables, ROW_PROCESS);
  write_process(stream);
}

static bool add_process(struct builder_stream *stream, const struct record *record) {
  struct record_process fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  cursor_text(&tail);
  cursor_text(&tail);
  if (tail.failed) return false;
  if (stream->process_record) return true;
  stream->process_record = tables_copy(stream->process.tables, record, record->size);
  stream->process.first_tid = fixed.pid;
  stream->process.pid = fixed.outer_pid ? fixed.outer_pid : fixed.pid;
  write_process(stream);
  return true;
}

/* A recorder brings its times up to date only now and then. In CPU mode the samples' weights add up
 * to `seen`, which tells when that was. */
static void add_checkpoint(struct builder_stream *stream, uint64_t time) {
  if (stream->totals.mode != MODE_WALL)
    time = minimum(time, samples_time_of_weight(&stream->samples, stream->totals.seen,
                                                minus(time, HOLD_TIME)));
  size_t count = ITEM_COUNT(stream->checkpoints, struct checkpoint), kept = 0;
  struct checkpoint *all = ITEMS(stream->checkpoints, struct checkpoint),
                    latest = {time, stream->totals};
  if (count && time < all[count - 1].time + CHECKPOINT_SPACING) return;
  for (size_t i = 0; i < count; i++)
    if (all[i].time + HOLD_TIME >= time) all[kept++] = all[i];
  stream->checkpoints.size = kept * sizeof latest;
  tables_append(stream->process.tables, &stream->checkpoints, &latest, sizeof latest);
}

static bool add_totals(struct builder_stream *stream, const struct record *record) {
  struct record_totals fixed;
  if (record_open(record, &fixed, sizeof fixed).failed) return false;
  uint64_t numbers[sizeof fixed.totals / sizeof(uint64_t)];
  memcpy(numbers, &fixed.totals, sizeof numbers);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    if (numbers[i] > NUMBER_MAX / 4) return false;
  if (memcmp(&stream->totals, &fixed.totals, sizeof fixed.totals) != 0)
    stream->process.totals_changed = true;
  stream->totals = fixed.totals;
  add_checkpoint(stream, record->time);
  return true;
}

static bool add_event(struct builder_stream *stream, const struct record *record) {
  struct record_event event;
  struct cursor tail = record_open(record, &event, sizeof event);
  struct text reason = cursor_text(&tail);
  if (tail.failed || event.kind < EVENT_FLUSH || event.kind > EVENT_BLACKLIST) return false;
  struct function_set *functions = &stream->builder->functions;
  TABLES_RUN(stream->process.tables, PUT_EVENT, sql_integer(stream->process.row),
             sql_integer(record->time), sql_integer(event.kind),
             sql_known(function_row(functions, event.begins.function)),
             sql_known(event.begins.line), sql_known(function_row(functions, event.where.function)),
             sql_known(event.where.line), sql_known_text(reason));
  return true;
}

static bool dispatch(struct builder_stream *stream, const struct record *record) {
  struct function_set *functions = &stream->builder->functions;
  switch (record->kind) {
  case RECORD_SAMPLE: return samples_add(&stream->samples, record);
  case RECORD_PROCESS: return add_process(stream, record);
  case RECORD_TOTALS: return add_totals(stream, record);
  case RECORD_PROPERTY:
  case RECORD_NOTE:
    return remarks_add(stream->process.tables, &stream->remarks, stream->process.row, record);
  case RECORD_THREAD: return threads_add(&stream->threads, record);
  case RECORD_SOURCE: return functions_add_source(functions, stream->process.serial, record);
  case RECORD_FUNCTION: return functions_add(functions, stream->process.serial, record);
  case RECORD_LABELS: return labels_add(&stream->labels, record);
  case RECORD_LIBRARY: return mappings_add(&stream->code.mappings, record);
  case RECORD_LIBRARY_GONE: return mappings_remove(&stream->code.mappings, record);
  case RECORD_SYMBOL: return mappings_add_symbol(&stream->code.mappings, record);
  case RECORD_CODE: return generated_add(&stream->code.generated, record);
  case RECORD_CODE_MOVE:
  case RECORD_CODE_CHANGE:
  case RECORD_CODE_REMOVE: return generated_update(&stream->code.generated, record);
  case RECORD_SNIPPET: return unknown_add_snippet(&stream->code.unknown, record);
  case RECORD_EVENT: return add_event(stream, record);
  case RECORD_CLEAR: samples_clear(&stream->samples, record->time); return true;
  default: return false;
  }
}

/* Skips and counts a malformed record. */
static void stream_add(struct builder_stream *stream, const struct record *record) {
  if (!stream->process.row) begin_process(stream);
  bool has_valid_header = record->size >= sizeof *record && record->size <= RECORD_MAX_SIZE &&
                          record->size % 8 == 0 && record->time < NUMBER_MAX;
  if (!has_valid_header || !dispatch(stream, record)) {
    stream->process.malformed++;
    stream->process.totals_changed = true;
  } else if (record->time > stream->latest) {
    stream->latest = record->time;
  }
}

/* ---- Flushing and forgetting ---- */

/* Samples that are still held back count in no column. Those that the recorder took and never
 * delivered, because it was killed in between or they made no sense, count as lost at the end. */
static void write_totals(struct builder_stream *stream, const struct totals *now, bool ended) {
  struct tables *tables = stream->process.tables;
  const struct totals *before = &stream->totals_before;
  uint64_t lost = minus(now->lost, before->lost);
  if (ended) lost += minus(now->taken, stream->samples.received + now->lost + now->discarded);
  uint64_t discarded = minus(now->discarded, before->discarded) + stream->samples.discarded;
  TABLES_RUN(tables, PUT_TOTALS, sql_known(ended ? stream->latest : 0), sql_integer(now->rate),
             sql_integer(now->mode), sql_integer(now->triggers),
             sql_integer(stream->samples.stored + lost + discarded),
             sql_integer(stream->samples.stored), sql_integer(lost),
             sql_integer(minus(now->lost_records, before->lost_records)), sql_integer(discarded),
             sql_integer(minus(now->elapsed, before->elapsed)),
             sql_integer(minus(now->cpu, before->cpu)), sql_integer(minus(now->seen, before->seen)),
             sql_integer(minus(now->cost, before->cost)), sql_integer(stream->process.row));
  stream->process.totals_changed = false;
  if (!stream->process.malformed) return;
  char text[128];
  (void)snprintf(text, sizeof text,
                 "%" PRIu64 " record%s from process %" PRIu32 " made no sense and %s skipped.",
                 stream->process.malformed, stream->process.malformed == 1 ? "" : "s",
                 stream->process.pid, stream->process.malformed == 1 ? "was" : "were");
  TABLES_RUN(tables, PUT_NOTE, sql_integer(stream->process.row),
             sql_text(text_of("skipped_records")), sql_text(text_of(text)));
}

/* Writes what has waited long enough by `now`; FOREVER means that the process has ended. */
static void flush(struct builder_stream *stream, uint64_t now, bool ends_file) {
  if (!stream->process.row || outcome(stream->builder) != VMSCOPE_OK) return;
  samples_release(&stream->samples, now);
  samples_write(&stream->samples, false);
  unknown_write(&stream->code.unknown, &stream->builder->stack_cache.charges,
                ends_file ? FOREVER : now);
  generated_queue_referrers(&stream->code.generated, minus(now, HOLD_TIME));
  references_write(&stream->code);
  if (stream->process.totals_changed || now == FOREVER)
    write_totals(stream, &stream->totals, now == FOREVER);
}

/* No sample that is still to come, or still held, is expected to be older than this. */
static uint64_t horizon(const struct builder_stream *stream, uint64_t now) {
  return minimum(minus(minimum(now, stream->latest), DEAD_CODE_TIME),
                 minus(samples_earliest(&stream->samples), 1));
}

/* Frees what has long been dead. */
static void forget(struct builder_stream *stream, uint64_t now) {
  uint64_t time = horizon(stream, now);
  stream->survivors = generated_forget(&stream->code.generated, time) +
                      mappings_forget(&stream->code.mappings, time) +
                      unknown_forget(&stream->code.unknown, time) +
                      threads_forget(&stream->threads, time);
  stream->process.additions = 0;
  process_forget_changes(&stream->process, time);
}

/* ---- Rotation: a cut, a commit, leaving the file and carrying over, all with the same `now` ----
 */

/* The earliest moment with known totals that the samples written by `now` have not passed. */
static struct checkpoint choose_cut(const struct builder_stream *stream, uint64_t now) {
  uint64_t written = minus(now, HOLD_TIME);
  for (EACH_ITEM(struct checkpoint, checkpoint, stream->checkpoints))
    if (checkpoint->time >= written && checkpoint->time <= now) return *checkpoint;
  return (struct checkpoint){written, stream->totals};
}

/* Ends the current file's samples and totals at one moment. Samples from before it that still wait
 * for their code go into the next file, and take the CPU time that they stand for with them. */
static void stream_cut(struct builder_stream *stream, uint64_t now) {
  if (!stream->process.row) return;
  struct checkpoint cut = choose_cut(stream, now);
  samples_release(&stream->samples, cut.time + HOLD_TIME);
  if (cut.totals.mode != MODE_WALL) {
    const struct totals *before = &stream->totals_before;
    uint64_t most =
        minimum(minus(cut.totals.cpu, before->cpu), minus(cut.totals.seen, before->seen));
    uint64_t waiting = minimum(samples_waiting_weight(&stream->samples, cut.time), most);
    cut.totals.cpu -= waiting;
    cut.totals.seen -= waiting;
  }
  write_totals(stream, &cut.totals, false);
  stream->totals_before = cut.totals;
  stream->resumed = cut.time;
  stream->resumed_real = minus(clock_read(CLOCK_REALTIME), clock_now() - cut.time);
}

static void stream_carry_over(struct builder_stream *stream, uint64_t now) {
  stream->samples.stored = stream->samples.discarded = stream->process.malformed = 0;
  if (!stream->process.row) return;
  begin_process(stream);
  remarks_carry_over(stream->process.tables, &stream->remarks, stream->process.row);
  uint64_t time = minimum(minus(now, HOLD_TIME), minus(samples_earliest(&stream->samples), 1));
  threads_carry_over(&stream->threads);
  mappings_carry_over(&stream->code.mappings, time);
  generated_carry_over(&stream->code.generated, time);
}

/* ---- The builder ---- */

static vmscope_status create(const char *path, bool overwrite, struct builder **result) {
  struct builder *builder = calloc(1, sizeof *builder);
  if (!builder) return error_no_memory();
  vmscope_status status = tables_create(path, overwrite, &builder->tables);
  builder->functions.tables = builder->tables;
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

/* ---- Streams ---- */

vmscope_status builder_open_stream(struct builder *builder, struct builder_stream **result) {
  vmscope_status status = outcome(builder);
  if (status != VMSCOPE_OK) return status;
  struct builder_stream *stream = calloc(1, sizeof *stream);
  if (!stream) return error_no_memory();
  stream->builder = builder;
  struct recorded_process *process = &stream->process;
  *process = (struct recorded_process){builder->tables, .serial = ++builder->stream_count};
  stream->code = (struct process_code){
      process,
      &builder->native,
      {process, &builder->functions, .by_address.cell_bits = CODE_CELL_BITS},
      {process, &builder->libraries, .by_address.cell_bits = LIBRARY_CELL_BITS},
      {process, &stream->code.generated, .ranges.process = process}};
  stream->threads.process = process;
  stream->labels = (struct label_sets){process, .of_run = &builder->labels};
  stream->samples = (struct sample_queue){
      process,         &stream->code,         &stream->threads,
      &stream->labels, &builder->stack_cache, .unwritten = &builder->unwritten};
  struct builder_stream **last = &builder->streams;
  while (*last) last = &(*last)->next;
  *result = *last = stream;
  return VMSCOPE_OK;
}

vmscope_status builder_add(void *context, const struct record *record) {
  struct builder_stream *stream = context;
  if (outcome(stream->builder) == VMSCOPE_OK) stream_add(stream, record);
  return outcome(stream->builder);
}

static void free_stream(struct builder *builder, struct builder_stream *stream) {
  struct builder_stream **link = &builder->streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  samples_free(&stream->samples);
  unknown_free(&stream->code.unknown);
  generated_free(&stream->code.generated);
  mappings_free(&stream->code.mappings);
  threads_free(&stream->threads);
  descriptions_free(&stream->remarks);
  descriptions_free(&stream->labels.descriptions);
  buffer_free(&stream->process.changes);
  buffer_free(&stream->process.referrers);
  buffer_free(&stream->checkpoints);
  free(stream->process_record);
  free(stream);
}

static void close_stream(struct builder *builder, struct builder_stream *stream) {
  flush(stream, FOREVER, true);
  generated_finish(&stream->code.generated);
  free_stream(builder, stream);
}

vmscope_status builder_close_stream(struct builder_stream *stream) {
  struct builder *builder = stream->builder;
  stream->is_closing = true;
  if (!samples_await_downloads(&stream->samples)) close_stream(builder, stream);
  return outcome(builder);
}

static void retry_closing(struct builder *builder, bool closes_all) {
  for (struct builder_stream *stream = builder->streams, *next; stream; stream = next) {
    next = stream->next;
    if (stream->is_closing || closes_all) builder_close_stream(stream);
  }
}

/* ---- The whole run ---- */

static vmscope_status set_remark(struct builder *builder, enum record_kind kind, const char *key,
                                 const char *value) {
  struct buffer *record = &(struct buffer){0};
  record_begin(record, &(struct record){.kind = kind}, sizeof(struct record));
  record_add_text(record, text_of(key));
  record_add_text(record, text_of(value));
  record_end(record, 0);
  if (tables_check_memory(builder->tables, !record->failed))
    remarks_add(builder->tables, &builder->remarks, 0, (const struct record *)record->data);
  buffer_free(record);
  return outcome(builder);
}

vmscope_status builder_set_property(struct builder *builder, const char *key, const char *value) {
  return set_remark(builder, RECORD_PROPERTY, key, value);
}

vmscope_status builder_set_note(struct builder *builder, const char *key, const char *format, ...) {
  char *text;
  va_list arguments;
  va_start(arguments, format);
  int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (size < 0) return error_no_memory();
  vmscope_status status = set_remark(builder, RECORD_NOTE, key, text);
  free(text);
  return status;
}

vmscope_status builder_note_file(struct builder *builder, const char *key, const char *text) {
  TABLES_RUN(builder->tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(text)));
  return outcome(builder);
}

vmscope_status builder_set_label(struct builder *builder, struct text key, struct text value) {
  record_add_text(&builder->labels, key);
  record_add_text(&builder->labels, value);
  tables_check_memory(builder->tables, !builder->labels.failed);
  return outcome(builder);
}

void builder_set_source_path(struct builder *builder, struct text folders) {
  builder->source_path = folders;
}

void builder_set_downloads(struct builder *builder, struct downloads *downloads) {
  builder->native.downloads = downloads;
}

static vmscope_status commit(struct builder *builder, uint64_t now, bool is_last) {
  retry_closing(builder, false);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    flush(stream, now, is_last);
    /* A pass over everything is worth its cost only if enough was added since the last. */
    if (stream->process.additions > stream->survivors + FORGET_MIN_ADDITIONS) forget(stream, now);
  }
  functions_attach_sources(&builder->functions);
  native_attach_sources(&builder->native, builder->tables);
  if (is_last) tables_find_sources(builder->tables, builder->source_path);
  if (tables_commit(builder->tables) == VMSCOPE_OK) builder->unwritten = (struct unwritten){0};
  return outcome(builder);
}

vmscope_status builder_commit(struct builder *builder) {
  return commit(builder, clock_now(), false);
}

/* Frees all that only the finished file needed. */
static void leave_file(struct builder *builder, uint64_t now) {
  uint64_t earliest = minus(now, DEAD_CODE_TIME);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    forget(stream, now);
    samples_write(&stream->samples, true);
    unknown_leave_file(&stream->code.unknown);
    descriptions_forget(&stream->labels.descriptions, builder->tables, horizon(stream, now));
    earliest = minimum(earliest, samples_earliest(&stream->samples));
  }
  descriptions_forget(&builder->functions.descriptions, builder->tables, earliest);
  builder->functions.lacking_source.size = 0;
  libraries_forget(&builder->libraries);
  native_reset(&builder->native);
  charge_cache_free(&builder->stack_cache.charges);
}

vmscope_status builder_rotate(struct builder *builder, const char *path, bool overwrite) {
  struct tables *next;
  uint64_t now = clock_now();
  vmscope_status status = commit(builder, now, false);
  if (status != VMSCOPE_OK) return status;
  vmscope_status creation = tables_create(path ? path : "", overwrite, &next);
  if (creation != VMSCOPE_OK) {
    if (!tables_are_unwritable(builder->tables)) return creation;
    next = tables_create_failed(creation); /* so that memory stays flat until there is a file */
    if (!next) return error_no_memory();
  }
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    stream_cut(stream, now);
  status = commit(builder, now, true);
  if (status != VMSCOPE_OK) {
    tables_destroy(next);
    return status;
  }
  leave_file(builder, now);
  tables_replace(builder->tables, next);
  remarks_carry_over(builder->tables, &builder->remarks, 0);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    stream_carry_over(stream, now);
  return creation == VMSCOPE_OK ? outcome(builder) : tables_status(builder->tables);
}

vmscope_status builder_finish(struct builder *builder) {
  do {
    retry_closing(builder, true);
    downloads_wait(builder->native.downloads);
  } while (builder->streams);
  commit(builder, clock_now(), true);
  return builder_file_status(builder);
}

void builder_destroy(struct builder *builder) {
  if (!builder) return;
  while (builder->streams) free_stream(builder, builder->streams);
  libraries_forget(&builder->libraries);
  map_free(&builder->libraries);
  descriptions_free(&builder->remarks);
  functions_free(&builder->functions);
  native_reset(&builder->native);
  buffer_free(&builder->labels);
  stack_cache_free(&builder->stack_cache);
  tables_destroy(builder->tables);
  free(builder);
}
