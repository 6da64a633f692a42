/* A run as a whole: its file, its streams, and when they are written. stream.h has the parts. */
#include "analysis/profile/builder.h"

#include "analysis/profile/stream.h"
#include "protocol/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

struct builder {
  struct run_parts run;
  bool outlives_files;
  struct builder_stream *streams; /* the open ones, oldest first */
  uint64_t stream_count;          /* of all that were ever opened */
  struct map remarks;             /* the properties and notes of the whole run */
};

static vmscope_status create(const char *path, bool overwrite, struct builder **result) {
  struct builder *builder = calloc(1, sizeof *builder);
  if (!builder) return error_no_memory();
  vmscope_status status = tables_create(path, overwrite, &builder->run.tables);
  builder->run.functions.tables = builder->run.tables;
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
  return tables_take_database(builder->run.tables);
}

void builder_outlive_files(struct builder *builder) { builder->outlives_files = true; }

vmscope_status builder_file_status(const struct builder *builder) {
  return tables_status(builder->run.tables);
}

struct unwritten builder_unwritten(const struct builder *builder) {
  return builder->run.unwritten;
}

/* OK for as long as the builder takes records, even if it has no file to write them to. */
static vmscope_status outcome(const struct builder *builder) {
  bool continues = builder->outlives_files && tables_are_unwritable(builder->run.tables);
  return continues ? VMSCOPE_OK : tables_status(builder->run.tables);
}

/* ---- Streams ---- */

vmscope_status builder_open_stream(struct builder *builder, struct builder_stream **result) {
  vmscope_status status = outcome(builder);
  if (status != VMSCOPE_OK) return status;
  struct builder_stream *stream = stream_create(&builder->run, ++builder->stream_count);
  if (!stream) return error_no_memory();
  stream->builder = builder;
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

static void flush(struct builder_stream *stream, uint64_t now) {
  if (outcome(stream->builder) == VMSCOPE_OK) stream_flush(stream, now);
}

static void free_stream(struct builder *builder, struct builder_stream *stream) {
  struct builder_stream **link = &builder->streams;
  while (*link != stream) link = &(*link)->next;
  *link = stream->next;
  stream_destroy(stream);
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
  struct buffer *record = &(struct buffer){0};
  record_begin(record, &(struct record){.kind = kind}, sizeof(struct record));
  record_add_text(record, text_of(key));
  record_add_text(record, text_of(value));
  record_end(record, 0);
  if (tables_check_memory(builder->run.tables, !record->failed))
    remarks_add(builder->run.tables, &builder->remarks, 0, (const struct record *)record->data);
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
  TABLES_RUN(builder->run.tables, PUT_NOTE, sql_integer(0), sql_text(text_of(key)),
             sql_text(text_of(text)));
  return outcome(builder);
}

vmscope_status builder_set_label(struct builder *builder, struct text key, struct text value) {
  record_add_text(&builder->run.labels, key);
  record_add_text(&builder->run.labels, value);
  tables_check_memory(builder->run.tables, !builder->run.labels.failed);
  return outcome(builder);
}

static vmscope_status commit(struct builder *builder, uint64_t now) {
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    flush(stream, now);
    stream_forget(stream, now);
  }
  functions_attach_sources(&builder->run.functions);
  if (tables_commit(builder->run.tables) == VMSCOPE_OK)
    builder->run.unwritten = (struct unwritten){0};
  return outcome(builder);
}

vmscope_status builder_commit(struct builder *builder) { return commit(builder, clock_now()); }

/* Frees all that only the finished file needed. */
static void leave_file(struct builder *builder, uint64_t now) {
  struct run_parts *run = &builder->run;
  uint64_t earliest = now > DEAD_CODE_TIME ? now - DEAD_CODE_TIME : 0;
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next) {
    stream_leave_file(stream, now);
    uint64_t held = samples_earliest(&stream->samples);
    if (held < earliest) earliest = held;
  }
  descriptions_forget(&run->functions.descriptions, run->tables, earliest);
  run->functions.lacking_source.size = 0;
  libraries_forget(&run->libraries);
  native_reset(&run->native);
}

vmscope_status builder_rotate(struct builder *builder, const char *path, bool overwrite) {
  struct tables *next;
  uint64_t now = clock_now();
  vmscope_status status = commit(builder, now);
  if (status != VMSCOPE_OK) return status;
  vmscope_status creation = tables_create(path ? path : "", overwrite, &next);
  if (creation != VMSCOPE_OK) {
    if (!tables_are_unwritable(builder->run.tables)) return creation;
    next = tables_create_failed(creation); /* so that memory stays flat until there is a file */
    if (!next) return error_no_memory();
  }
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    stream_cut(stream, now);
  status = commit(builder, now);
  if (status != VMSCOPE_OK) {
    tables_destroy(next);
    return status;
  }
  leave_file(builder, now);
  tables_replace(builder->run.tables, next);
  remarks_carry_over(builder->run.tables, &builder->remarks, 0);
  for (struct builder_stream *stream = builder->streams; stream; stream = stream->next)
    stream_carry_over(stream, now);
  return creation == VMSCOPE_OK ? outcome(builder) : tables_status(builder->run.tables);
}

vmscope_status builder_finish(struct builder *builder) {
  while (builder->streams) builder_close_stream(builder->streams);
  builder_commit(builder);
  return builder_file_status(builder);
}

void builder_destroy(struct builder *builder) {
  if (!builder) return;
  while (builder->streams) free_stream(builder, builder->streams);
  libraries_forget(&builder->run.libraries);
  map_free(&builder->run.libraries);
  descriptions_free(&builder->remarks);
  functions_free(&builder->run.functions);
  native_reset(&builder->run.native);
  buffer_free(&builder->run.labels);
  buffer_free(&builder->run.stack_cache.frames);
  tables_destroy(builder->run.tables);
  free(builder);
}
