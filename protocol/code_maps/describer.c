#include "protocol/code_maps/describer.h"

#include "protocol/base/containers.h"

#include <inttypes.h>
#include <stdlib.h>

enum { INLINED_MAX_DEPTH = 64, DETAILS_LIMIT = 3 << 20 };

/* The load that is being described. */
struct description {
  struct describer *describer;
  const struct dialect *dialect;
  struct meaning meaning;
  uint64_t function; /* the id of the meaning's */
  struct map described;
};

static void report(struct describer *describer, struct buffer *records) {
  const struct code_maps_client *client = describer->client;
  if (records->size && !records->failed && !client->report(client->context, records))
    describer->is_paused = true;
  buffer_reset(records);
}

static uint64_t id_of(const struct guest_function *function) {
  uint64_t id = hash_word(hash_word(RECORD_FUNCTION, function->line), function->column);
  id = hash_bytes(id, function->name.data, function->name.size);
  return hash_bytes(id, function->file.data, function->file.size) | 1;
}

static uint64_t read_source(struct description *description, struct guest_function *function) {
  struct describer *describer = description->describer;
  struct buffer record = {0};
  uint64_t id = source_files_read(&describer->sources, describer->process, description->dialect,
                                  function, &record);
  report(describer, &record);
  buffer_free(&record);
  return id;
}

static uint64_t add_function(struct description *description, uint64_t id,
                             struct guest_function function, bool wants_source) {
  if (map_get(&description->described, id)) return id;
  if (wants_source) map_put(&description->described, id, 1);
  uint64_t source = wants_source ? read_source(description, &function) : 0;
  struct record_function fixed = {
      .id = id, .source = source, .line = function.line, .last_line = function.last_line};
  record_add_function(&description->describer->writer.records, fixed,
                      text_cut(function.name, LOAD_MAX_NAME),
                      text_cut(function.file, LOAD_MAX_NAME));
  return id;
}

static uint64_t add_inlined(struct description *description, struct guest_function function) {
  return add_function(description, id_of(&function), function, true);
}

/* The function that a line is in. A line table does not name it, so it is found in the source. */
static uint64_t function_of(struct description *description, const struct load_line *line) {
  struct describer *describer = description->describer;
  const struct guest_function *own = &description->meaning.function;
  struct guest_function found = {
      .file = line->file.size ? dialect_hide_data(line->file, &describer->file_name) : own->file};
  bool is_own_file = text_equals(found.file, own->file);
  if (!line->line) return description->function;
  if (!is_own_file) read_source(description, &found);
  if (source_files_function_at(&describer->sources, description->dialect, found.file, line->line,
                               line->column, &found))
    return add_inlined(description, found);
  if (is_own_file) return description->function;
  buffer_reset(&describer->name);
  buffer_format(&describer->name, "(inlined in %.*s)", (int)own->name.size, own->name.data);
  return add_inlined(description, (struct guest_function){text_of(buffer_string(&describer->name)),
                                                          .file = found.file});
}

static void add_span(struct description *description, uint32_t offset,
                     const struct load_line *line) {
  struct code_writer *writer = &description->describer->writer;
  const struct inlined *at = line->inlined;
  uint64_t function = at ? add_inlined(description, at->function) : function_of(description, line);
  code_writer_add_frame(writer, (struct position){function, line->line, line->line});
  for (unsigned depth = 1; at && (at = at->caller) && depth < INLINED_MAX_DEPTH; depth++) {
    function = add_inlined(description, at->function);
    code_writer_add_frame(writer, (struct position){.function = function});
  }
  if (function != description->function)
    code_writer_add_frame(writer, (struct position){.function = description->function});
  code_writer_merge_span(writer, offset);
}

struct ordered_line {
  int64_t offset;
  const struct load_line *line;
};

DEFINE_ORDER(compare_lines, struct ordered_line, RISING(offset), RISING(line));

/* Of the entries at one offset, or before the code, the last counts. */
static void add_spans(struct description *description, const struct load *load) {
  struct describer *describer = description->describer;
  size_t count = load->line_count;
  buffer_reset(&describer->order);
  struct ordered_line *order = buffer_extend(&describer->order, count * sizeof *order);
  if (!order) return;
  uint32_t bias = description->meaning.line_bias ?: load->line_bias;
  for (size_t i = 0; i < count; i++)
    order[i] = (struct ordered_line){(int64_t)(load->lines[i].address - bias - load->address),
                                     &load->lines[i]};
  qsort(order, count, sizeof *order, compare_lines);
  for (size_t i = 0; i < count && order[i].offset < (int64_t)load->size; i++) {
    int64_t offset = order[i].offset < 0 ? 0 : order[i].offset;
    if (i + 1 < count && order[i + 1].offset <= offset) continue;
    bool is_full = describer->writer.spans.size + describer->writer.records.size > DETAILS_LIMIT;
    add_span(description, (uint32_t)offset, is_full ? &(struct load_line){0} : order[i].line);
    if (is_full) break;
  }
}

/* What the name does not say about a function, its first line does. A dialect's names tell
 * functions apart by themselves; elsewhere two files may each have one of the same name. */
static void add_own_function(struct description *description, const struct load *load) {
  struct guest_function *function = &description->meaning.function;
  const struct load_line *first = load->line_count ? load->lines : NULL;
  uint64_t id = id_of(function);
  if (!function->file.size)
    function->file = dialect_hide_data(load->file.size || !first ? load->file : first->file,
                                       &description->describer->own_file_name);
  if (!description->dialect) id = id_of(function);
  if (!function->line && first && !first->inlined) function->line = first->line;
  if (description->dialect && description->dialect->skip_function)
    source_files_add_function(&description->describer->sources, function);
  description->function = add_function(description, id, *function, first != NULL);
}

uint64_t describer_report_load(struct describer *describer, const struct load *load) {
  struct description description = {.describer = describer};
  struct buffer unnamed = {0};
  struct text name = text_cut(dialect_hide_data(load->name, &describer->code_name), LOAD_MAX_NAME);
  if (!name.size) {
    buffer_format(&unnamed, "code at 0x%" PRIx64, load->address);
    name = text_of(buffer_string(&unnamed));
  }
  source_files_trim(&describer->sources);
  code_writer_reset(&describer->writer);
  description.dialect = dialect_read_name(name, &description.meaning);
  if (description.meaning.function.name.size) add_own_function(&description, load);
  if (description.function && load->line_count) add_spans(&description, load);

  uint32_t line = description.meaning.function.line;
  uint64_t time = loaded_make_room(&describer->loaded, describer->client, load->address, load->size,
                                   load->time);
  struct record_code fixed = {.header.time = time,
                              .id = describer->client->new_id(describer->client->context),
                              .address = load->address,
                              .begins = {description.function, line, line},
                              .category = description.meaning.category,
                              .flags = CODE_OVERLAYS | (description.function ? 0 : CODE_MACHINERY)};
  code_writer_finish(&describer->writer, fixed, name, load->bytes);
  report(describer, &describer->writer.records);
  loaded_add(&describer->loaded,
             (struct loaded_code){load->address, load->size, fixed.id, time, load->content,
                                  .is_whole = description.meaning.is_whole},
             load->bytes.data);
  map_free(&description.described);
  buffer_free(&unnamed);
  return fixed.id;
}

void describer_report_move(struct describer *describer, struct loaded_code *code, uint64_t address,
                           uint64_t time) {
  uint64_t id = code->id;
  time = loaded_move(&describer->loaded, describer->client, code, address, time);
  struct record_code_update move = {{sizeof move, RECORD_CODE_MOVE, time}, id, address};
  buffer_add(&describer->writer.records, &move, sizeof move);
  report(describer, &describer->writer.records);
}

void describer_report_note(struct describer *describer, const char *key, const char *text) {
  record_add_pair(&describer->writer.records, RECORD_NOTE, key, text);
  report(describer, &describer->writer.records);
}

void describer_free(struct describer *describer) {
  loaded_free(&describer->loaded);
  source_files_free(&describer->sources);
  code_writer_free(&describer->writer);
  buffer_free(&describer->order);
  buffer_free(&describer->name);
  buffer_free(&describer->code_name);
  buffer_free(&describer->file_name);
  buffer_free(&describer->own_file_name);
}
