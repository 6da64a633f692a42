#include "protocol/code_maps/describer.h"

#include "protocol/base/clock.h"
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
  bool has_stacks; /* as the load has */
  bool has_text, names_two_files;
  bool is_misfiled; /* some of its lines are not of the file that they name */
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

static uint64_t read_original(struct describer *describer, struct original_file *file) {
  struct buffer record = {0};
  uint64_t id = originals_read(describer->process, file, &record);
  report(describer, &record);
  buffer_free(&record);
  return id;
}

static void add_record(struct describer *describer, uint64_t id, uint64_t source,
                       const struct guest_function *function) {
  struct record_function fixed = {
      .id = id, .source = source, .line = function->line, .last_line = function->last_line};
  record_add_function(&describer->writer.records, fixed, text_cut(function->name, LOAD_MAX_NAME),
                      text_cut(function->file, LOAD_MAX_NAME));
}

/* Returns the line where it is shown to begin, the first time. */
static uint32_t add_function(struct description *description, uint64_t id,
                             struct guest_function function, bool wants_source) {
  struct describer *describer = description->describer;
  if (map_get(&description->described, id)) return 0;
  if (wants_source) map_put(&description->described, id, 1);
  if (description->dialect && description->dialect->skip_function)
    source_files_add_function(&describer->sources, &function);
  uint64_t source = wants_source ? read_source(description, &function) : 0;
  struct original_file *original =
      originals_translate(originals_map(&describer->originals, function.file), &function);
  if (original && wants_source) source = read_original(describer, original);
  add_record(describer, id, source, &function);
  return function.line;
}

/* What a source map makes of a position. Part of a function may come from another file than its
 * start, as the top level of a bundle does. */
static struct position translate(struct description *description, struct guest_function function,
                                 struct position position, uint32_t column) {
  struct describer *describer = description->describer;
  const struct source_map *map = originals_map(&describer->originals, function.file);
  const struct original_file *own_file = originals_translate(map, &function);
  struct original_place place;
  if (!map || !source_map_find(map, position.line, column, &place))
    return own_file ? (struct position){.function = position.function} : position;
  if (place.file == own_file) return (struct position){position.function, place.line, place.line};
  struct guest_function part = {function.name, .file = text_of(place.file->name)};
  uint64_t id = id_of(&part);
  if (!map_get(&description->described, id) && map_put(&description->described, id, 1))
    add_record(describer, id, read_original(describer, place.file), &part);
  return (struct position){id, place.line, place.line};
}

/* `inlined` is NULL for the code's own function. Returns the function's id. */
static uint64_t add_frame(struct description *description, const struct guest_function *inlined,
                          uint32_t line, uint32_t column) {
  struct describer *describer = description->describer;
  struct guest_function function = inlined ? *inlined : description->meaning.function;
  uint64_t id = description->function;
  if (inlined) {
    function.file = dialect_hide_data(function.file, &describer->inlined_file_name);
    id = id_of(&function);
    add_function(description, id, function, true);
  }
  code_writer_add_frame(&describer->writer, translate(description, function,
                                                      (struct position){id, line, line}, column));
  return id;
}

/* ---- Lines that do not name their function ---- */

/* Whether a line makes sense in the function's own file. A top level is never inlined. */
static bool fits(struct description *description, const struct load_line *line) {
  struct source_files *sources = &description->describer->sources;
  const struct guest_function *own = &description->meaning.function;
  struct guest_function found;
  if (!source_files_has_token_at(sources, own->file, line->line, line->column)) return false;
  if (!own->column) return true; /* no function's bounds are known */
  return source_files_function_at(sources, description->dialect, own->file, line->line,
                                  line->column, &found) &&
         (found.line > 1 || found.column > 1 || (own->line == 1 && own->column == 1));
}

/* For a table that names two files, see choose_file. In any other, once one line is seen to be of
 * another file, the rest may fit only by chance. */
static bool is_misfiled(struct description *description, const struct load *load) {
  struct describer *describer = description->describer;
  bool all_fit = true;
  if (load->has_stacks || !description->meaning.misfiled_note) return false;
  for (size_t i = 0; i < load->line_count; i++) {
    description->names_two_files = !text_equals(load->lines[i].file, load->lines->file);
    if (description->names_two_files) return false;
    all_fit = all_fit && fits(description, &load->lines[i]);
  }
  struct guest_function own = description->meaning.function;
  description->has_text = read_source(description, &own);
  if (!all_fit && description->has_text && !describer->has_told_of_misfiling) {
    struct buffer note = {0};
    record_add_pair(&note, RECORD_NOTE, "misfiled lines", description->meaning.misfiled_note);
    report(describer, &note);
    buffer_free(&note);
    describer->has_told_of_misfiling = true;
  }
  return !all_fit;
}

static bool has_token_in(struct description *description, struct text file,
                         const struct load_line *line) {
  read_source(description, &(struct guest_function){.file = file});
  return source_files_has_token_at(&description->describer->sources, file, line->line,
                                   line->column);
}

/* A change of file may be told one entry late, so the entry before it may be of either. */
static struct load_line choose_file(struct description *description, const struct load *load,
                                    const struct load_line *line) {
  struct load_line chosen = *line;
  const struct load_line *next = line + 1;
  if (!description->names_two_files || next == load->lines + load->line_count ||
      text_equals(line->file, next->file))
    return chosen;
  bool fits_next = has_token_in(description, next->file, line);
  if (fits_next == has_token_in(description, line->file, line)) chosen.line = 0;
  if (fits_next) chosen.file = next->file;
  return chosen;
}

/* Finds the function that a line is in from the source. Returns false for the code's own. */
static bool find_inlined(struct description *description, const struct load_line *line,
                         struct guest_function *found) {
  struct describer *describer = description->describer;
  const struct guest_function *own = &description->meaning.function;
  if (!line->line) return false;
  struct text file = {0};
  if (description->is_misfiled) {
    if (!description->has_text || fits(description, line)) return false;
  } else {
    file = line->file.size ? dialect_hide_data(line->file, &describer->file_name) : own->file;
    *found = (struct guest_function){.file = file};
    if (!text_equals(file, own->file)) read_source(description, found);
    if (source_files_function_at(&describer->sources, description->dialect, file, line->line,
                                 line->column, found))
      return true;
    if (text_equals(file, own->file)) return false;
  }
  buffer_reset(&describer->name);
  buffer_format(&describer->name, "(inlined in %.*s)", (int)own->name.size, own->name.data);
  *found = (struct guest_function){text_of(buffer_string(&describer->name)), .file = file};
  return true;
}

/* ---- Spans ---- */

static void add_span(struct description *description, uint32_t offset,
                     const struct load_line *line) {
  uint32_t number = description->is_misfiled ? 0 : line->line, column = line->column;
  struct guest_function found;
  if (!line->inlined && !description->has_stacks && find_inlined(description, line, &found)) {
    if (add_frame(description, &found, number, column) != description->function)
      add_frame(description, NULL, 0, 0);
  } else {
    const struct inlined *at = line->inlined;
    for (unsigned depth = 0; at && depth < INLINED_MAX_DEPTH; at = at->caller, depth++) {
      add_frame(description, &at->function, number, column);
      number = at->call_line;
      column = at->call_column;
    }
    add_frame(description, NULL, at ? 0 : number, column);
  }
  code_writer_merge_span(&description->describer->writer, offset);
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
  uint32_t bias = load->has_stacks ? 0 : description->meaning.line_bias ?: load->line_bias;
  description->is_misfiled = is_misfiled(description, load);
  for (size_t i = 0; i < count; i++)
    order[i] = (struct ordered_line){(int64_t)(load->lines[i].address - bias - load->address),
                                     &load->lines[i]};
  qsort(order, count, sizeof *order, compare_lines);
  for (size_t i = 0; i < count && order[i].offset < (int64_t)load->size; i++) {
    int64_t offset = order[i].offset < 0 ? 0 : order[i].offset;
    if (i + 1 < count && order[i + 1].offset <= offset) continue;
    bool is_full = describer->writer.spans.size + describer->writer.records.size > DETAILS_LIMIT;
    struct load_line line =
        is_full ? (struct load_line){0} : choose_file(description, load, order[i].line);
    add_span(description, (uint32_t)offset, &line);
    if (is_full) break;
  }
}

static void meet_file(struct description *description, const struct load *load) {
  struct describer *describer = description->describer;
  struct buffer note = {0};
  describer->originals.is_on |= description->meaning.turns_on_source_maps;
  originals_meet(&describer->originals, describer->process, description->meaning.function.file,
                 load->source_map, &note);
  if (note.size) describer_report_note(describer, "source maps", buffer_string(&note));
  buffer_free(&note);
}

/* What the name does not say about a function, its first line does. A dialect's names tell
 * functions apart by themselves; elsewhere two files may each have one of the same name. Returns
 * the line where it begins. */
static uint32_t add_own_function(struct description *description, const struct load *load) {
  struct guest_function *function = &description->meaning.function;
  const struct load_line *first = load->line_count ? load->lines : NULL;
  uint64_t id = id_of(function);
  if (!function->file.size)
    function->file = dialect_hide_data(load->file.size || !first ? load->file : first->file,
                                       &description->describer->own_file_name);
  if (!description->dialect) id = id_of(function);
  if (!function->line && first && !first->inlined) function->line = first->line;
  if (description->meaning.has_namesakes) id = id_of(function);
  if (description->dialect && function->file.size) meet_file(description, load);
  description->function = id;
  return add_function(description, id, *function, first != NULL);
}

uint64_t describer_report_load(struct describer *describer, const struct load *load) {
  struct description description = {.describer = describer, .has_stacks = load->has_stacks};
  struct buffer unnamed = {0};
  struct text name = text_cut(dialect_hide_data(load->name, &describer->code_name), LOAD_MAX_NAME);
  if (!name.size) {
    buffer_format(&unnamed, "code at 0x%" PRIx64, load->address);
    name = text_of(buffer_string(&unnamed));
  }
  source_files_trim(&describer->sources);
  code_writer_reset(&describer->writer);
  description.dialect = dialect_read_name(name, &description.meaning);
  describer->keeps_frame_pointers |=
      description.dialect && description.dialect->keeps_frame_pointers;
  if (description.meaning.lineless_note && !load->line_count && !describer->has_told_of_no_lines) {
    describer_report_note(describer, "no lines", description.meaning.lineless_note);
    describer->has_told_of_no_lines = true;
  }
  uint32_t line = description.meaning.function.name.size ? add_own_function(&description, load) : 0;
  if (description.function && load->line_count &&
      (load->has_stacks || !description.meaning.has_false_lines))
    add_spans(&description, load);

  uint64_t time = loaded_make_room(&describer->loaded, describer->client, load->address, load->size,
                                   load->time);
  struct record_code fixed = {.header.time = time,
                              .id = describer->client->new_id(describer->client->context),
                              .address = load->address,
                              .begins = {description.function, line, line},
                              .category = description.meaning.category,
                              .flags = CODE_OVERLAYS | (description.function ? 0 : CODE_MACHINERY),
                              .copied = load->content ? clock_now() : 0};
  code_writer_finish(&describer->writer, fixed,
                     description.meaning.code_name.size ? description.meaning.code_name : name,
                     load->bytes);
  if (describer->client->preview)
    describer->client->preview(describer->client->context, load, description.meaning.has_no_frame);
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
  originals_free(&describer->originals);
  buffer_free(&describer->inlined_file_name);
  loaded_free(&describer->loaded);
  source_files_free(&describer->sources);
  code_writer_free(&describer->writer);
  buffer_free(&describer->order);
  buffer_free(&describer->name);
  buffer_free(&describer->code_name);
  buffer_free(&describer->file_name);
  buffer_free(&describer->own_file_name);
}
