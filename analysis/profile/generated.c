/* The generated code of one process: where each piece lay and when, whatever the order of the
 * reports. A piece has one stay for each address that it had.
 *
 * Every piece gets a row. Its details (bytes, regions and spans) take far more room, so once a file
 * has its fill of those, they wait until a sample needs them. */
#include "analysis/profile/code_record.h"

#include "protocol/base/hash.h"

#include <stdlib.h>

enum { UNSAMPLED_DETAILS_SIZE = 4 << 20 };

/* Followed by the bytes. */
struct version {
  uint64_t time, address;
};

struct stay {
  struct placement placement;
  struct generated *code;
  struct stay *earlier;
};

struct generated {
  uint64_t id;
  struct record *record; /* with the latest bytes; NULL while the code has only been mentioned */
  struct buffer spans;
  struct stay *stays;     /* the latest first */
  uint64_t removed;       /* or FOREVER */
  uint64_t patched;       /* the time of the bytes */
  uint64_t patched_at;    /* and their address */
  uint64_t mentioned;     /* the latest time, while there is no record */
  struct buffer early;    /* meanwhile: its updates, and a RECORD_CODE update for each child */
  uint64_t sampled;       /* the time of its first sample in this file, or FOREVER */
  uint32_t row, function; /* in this file; 0 until they are needed */
  struct buffer versions; /* those that wait to be written with the details */
  bool written, detailed, lacks_references;
  bool is_sampled_by_id; /* so it lives until it is removed, even if other code takes its address */
};

static struct tables *tables_of(const struct builder_stream *stream) {
  return stream->builder->tables;
}

static struct generated *entry_at(const struct builder_stream *stream, size_t index) {
  const struct map_entry *entry = &stream->code.entries[index];
  return entry->value ? map_get_pointer(&stream->code, entry->key) : NULL;
}

static struct generated *mention(struct builder_stream *stream, uint64_t id) {
  struct generated *code = map_get_pointer(&stream->code, id);
  if (code) return code;
  code = malloc(sizeof *code);
  if (!tables_memory(tables_of(stream), code && map_put_pointer(&stream->code, id, code))) {
    free(code);
    return NULL;
  }
  *code = (struct generated){.id = id, .removed = FOREVER, .sampled = FOREVER};
  stream->additions++;
  return code;
}

static void postpone(struct builder_stream *stream, struct generated *code,
                     const struct record *record) {
  buffer_add(&code->early, record, record->size);
  tables_memory(tables_of(stream), !code->early.failed);
  if (record->time > code->mentioned) code->mentioned = record->time;
}

struct text generated_name(const struct generated *code) {
  return code_record_open(code->record).name;
}

static struct text bytes_of(const struct generated *code) {
  return code_record_open(code->record).bytes;
}

static const struct record_code *fixed_of(const struct generated *code) {
  return (const struct record_code *)code->record;
}

enum category generated_category(const struct generated *code) {
  return fixed_of(code)->category ? fixed_of(code)->category : CATEGORY_JIT;
}

static uint64_t death_of(const struct generated *code) {
  return code->stays ? code->stays->placement.until : code->removed;
}

static void write_death(struct builder_stream *stream, const struct generated *code) {
  if (code->written)
    TABLES_RUN(tables_of(stream), PUT_CODE_DEATH, sql_end(death_of(code)), sql_integer(code->row));
}

static void write_version(struct builder_stream *stream, struct generated *code, uint64_t time,
                          uint64_t address, struct text bytes) {
  if (code->detailed) {
    TABLES_RUN(tables_of(stream), PUT_CODE_VERSION, sql_integer(code->row), sql_integer(time),
               sql_integer(address), sql_blob(bytes.data, bytes.size));
    return;
  }
  struct buffer *versions = &code->versions;
  struct version next;
  for (size_t size = sizeof next + bytes.size; versions->size > size; versions->size -= size) {
    memcpy(&next, versions->data + size, sizeof next);
    if (next.time + MEMORY_TIME > time) break; /* a sample may still come for the one before it */
    memmove(versions->data, versions->data + size, versions->size - size);
  }
  buffer_add(versions, &(struct version){time, address}, sizeof next);
  buffer_add(versions, bytes.data, bytes.size);
  tables_memory(tables_of(stream), !versions->failed);
}

/* Starts the versions of a file with what the code is like now. */
static void begin_versions(struct builder_stream *stream, struct generated *code) {
  write_version(stream, code, code->patched, code->patched_at, bytes_of(code));
  if (code->stays && code->stays->placement.from > code->patched)
    write_version(stream, code, code->stays->placement.from, code->stays->placement.start,
                  bytes_of(code));
}

static void write_details(struct builder_stream *stream, struct generated *code) {
  code->detailed = true;
  if (code->versions.size == 0) begin_versions(stream, code);
  struct version version;
  for (struct cursor cursor = cursor_over(code->versions.data, code->versions.size);
       cursor.left && cursor_read(&cursor, &version, sizeof version);)
    write_version(stream, code, version.time, version.address,
                  cursor_take(&cursor, bytes_of(code).size));
  buffer_free(&code->versions);
  code_record_write(stream->builder, code->row, code->record);
}

static void write_row(struct builder_stream *stream, struct generated *code) {
  struct tables *tables = tables_of(stream);
  const struct record_code *fixed = fixed_of(code);
  const struct generated *parent = map_get_pointer(&stream->code, fixed->parent);
  if (!code->row) code->row = tables_new_row(tables, ROW_CODE);
  code->written = true;
  code->function = function_row(stream->builder, fixed->begins.function);
  TABLES_RUN(tables, PUT_CODE, sql_integer(code->row), sql_text(generated_name(code)),
             sql_integer(generated_category(code)), SQL_NULL, sql_integer(stream->row),
             sql_integer(fixed->address), sql_integer(bytes_of(code).size),
             sql_known(parent && parent != code ? parent->row : 0), sql_known(code->function),
             sql_known(fixed->begins.line), sql_integer(fixed->header.time),
             sql_end(death_of(code)), sql_integer(0));
}

uint32_t generated_row(struct builder_stream *stream, struct generated *code) {
  if (!code->written) write_row(stream, code);
  if (!code->detailed) write_details(stream, code);
  return code->row;
}

/* A profile in memory is as bounded as the stream that it is built from, so it gets everything. */
static void introduce(struct builder_stream *stream, struct generated *code) {
  struct builder *builder = stream->builder;
  write_row(stream, code);
  if (!builder->in_memory && builder->unsampled_size >= UNSAMPLED_DETAILS_SIZE) return;
  builder->unsampled_size += code->record->size;
  write_details(stream, code);
}

/* To be called before a move or a patch. */
static void keep_first_version(struct builder_stream *stream, struct generated *code) {
  if (!code->detailed && code->versions.size == 0) begin_versions(stream, code);
}

static void stay_ended(void *stream, struct placement *placement) {
  const struct stay *stay = (const struct stay *)placement;
  if (stay == stay->code->stays) write_death(stream, stay->code);
}

/* Returns false if that stay was known. */
static bool add_stay(struct builder_stream *stream, struct generated *code, uint64_t address,
                     uint64_t time) {
  struct placement placement = {address, address + bytes_of(code).size, time, code->removed};
  struct stay **link = &code->stays;
  for (; *link && (*link)->placement.from > time; link = &(*link)->earlier)
    if ((*link)->placement.from < placement.until) placement.until = (*link)->placement.from;
  struct stay *earlier = *link;
  if (earlier && earlier->placement.from == time && earlier->placement.start == address)
    return false;
  struct stay *stay = malloc(sizeof *stay);
  if (!tables_memory(tables_of(stream), stay != NULL)) return false;
  *stay = (struct stay){placement, code, earlier};
  *link = stay;
  if (earlier && earlier->placement.until > time) earlier->placement.until = time;
  stream->additions++;
  stacks_note_change(stream, time);
  return tables_memory(tables_of(stream),
                       address_map_add(&stream->code_map, &stay->placement, stay_ended, stream));
}

static void want_references(struct builder_stream *stream, struct generated *code) {
  if (code->lacks_references || code->sampled == FOREVER) return;
  code->lacks_references = true;
  buffer_add(&stream->unreferenced, &code->id, sizeof code->id);
  tables_memory(tables_of(stream), !stream->unreferenced.failed);
}

static bool move(struct builder_stream *stream, struct generated *code, uint64_t address,
                 uint64_t time) {
  if (address + bytes_of(code).size < address) return false;
  keep_first_version(stream, code);
  if (time >= code->removed || !add_stay(stream, code, address, time)) return true;
  if (code->stays->placement.from == time) write_death(stream, code);
  if (time <= code->patched && code->stays->placement.from == time) code->patched_at = address;
  write_version(stream, code, time, address, bytes_of(code));
  return true;
}

static bool change(struct builder_stream *stream, struct generated *code, struct text bytes,
                   uint64_t time) {
  struct text own = bytes_of(code);
  if (bytes.size != own.size) return false;
  const struct stay *stay = code->stays;
  while (stay && stay->earlier && stay->placement.from > time) stay = stay->earlier;
  uint64_t address = stay ? stay->placement.start : code->patched_at;
  if (address == code->patched_at && memcmp(own.data, bytes.data, own.size) == 0) return true;
  keep_first_version(stream, code);
  write_version(stream, code, time, address, bytes);
  if (time < code->patched) return true;
  memcpy((char *)code->record + (own.data - (const char *)code->record), bytes.data, own.size);
  code->patched = time;
  code->patched_at = address;
  want_references(stream, code);
  return true;
}

static void end(struct builder_stream *stream, struct generated *code, uint64_t time) {
  if (time >= code->removed) return;
  code->removed = time;
  for (struct stay *stay = code->stays; stay; stay = stay->earlier)
    if (stay->placement.until > time) stay->placement.until = time;
  stacks_note_change(stream, time);
  write_death(stream, code);
}

static void adopt(struct builder_stream *stream, const struct generated *parent, uint64_t id) {
  const struct generated *child = map_get_pointer(&stream->code, id);
  if (child && child->written)
    TABLES_RUN(tables_of(stream), PUT_CODE_PARENT, sql_integer(parent->row),
               sql_integer(child->row));
}

bool generated_update(struct builder_stream *stream, const struct record *record) {
  struct record_code_update update;
  struct cursor tail = record_open(record, &update, sizeof update);
  struct text bytes = record->kind == RECORD_CODE_CHANGE ? cursor_text(&tail) : text_of(NULL);
  if (tail.failed || update.id == 0) return false;
  struct generated *code = mention(stream, update.id);
  if (code && !code->record) postpone(stream, code, record);
  if (!code || !code->record) return true;
  switch (record->kind) {
  case RECORD_CODE_MOVE: return move(stream, code, update.address, record->time);
  case RECORD_CODE_CHANGE: return change(stream, code, bytes, record->time);
  case RECORD_CODE_REMOVE: end(stream, code, record->time); return true;
  default: adopt(stream, code, update.address); return true;
  }
}

bool generated_add(struct builder_stream *stream, const struct record *record) {
  struct buffer spans = {0};
  bool sensible = code_record_index(record, &spans);
  const struct record_code *fixed = (const struct record_code *)record;
  struct generated *code = sensible ? mention(stream, fixed->id) : NULL;
  bool repeated = code && code->record;
  if (code && !repeated && tables_memory(tables_of(stream), !spans.failed))
    code->record = record_copy(tables_of(stream), record);
  if (!code || !code->record || repeated) {
    buffer_free(&spans);
    return sensible;
  }
  code->spans = spans;
  code->patched = record->time;
  code->patched_at = fixed->address;
  add_stay(stream, code, fixed->address, record->time);
  introduce(stream, code);
  struct generated *parent = fixed->parent ? mention(stream, fixed->parent) : NULL;
  struct record_code_update orphan = {
      {sizeof orphan, RECORD_CODE, record->time}, fixed->parent, fixed->id};
  if (parent && !parent->record) postpone(stream, parent, &orphan.header);
  for (size_t at = 0; at < code->early.size;) {
    const struct record *update = (const struct record *)(code->early.data + at);
    if (!generated_update(stream, update)) stream->senseless++;
    at += update->size;
  }
  buffer_free(&code->early);
  return true;
}

struct generated *generated_at(const struct builder_stream *stream, uint64_t address, uint64_t time,
                               const struct placement **placement) {
  *placement = address_map_find(&stream->code_map, address, time);
  return *placement ? ((const struct stay *)*placement)->code : NULL;
}

struct generated *generated_by_id(const struct builder_stream *stream, uint64_t id,
                                  uint64_t offset) {
  struct generated *code = map_get_pointer(&stream->code, id);
  if (!code || !code->record || offset >= bytes_of(code).size) return NULL;
  code->is_sampled_by_id = true;
  return code;
}

static const struct span_entry *span_at(const struct generated *code, uint64_t offset) {
  const struct span_entry *spans = (const struct span_entry *)code->spans.data;
  size_t low = 0;
  for (size_t high = code->spans.size / sizeof *spans; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (spans[middle].offset <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  return low > 0 && spans[low - 1].depth > 0 ? &spans[low - 1] : NULL;
}

/* Code that does not say where it begins gets a function named after it. */
static void name_function(struct tables *tables, struct generated *code) {
  struct text name = generated_name(code);
  bool fresh;
  code->function =
      tables_row(tables, ROW_FUNCTION, hash_bytes(RECORD_CODE, name.data, name.size), &fresh);
  if (fresh)
    TABLES_RUN(tables, PUT_FUNCTION, sql_integer(code->function), sql_text(name), SQL_NULL,
               SQL_NULL, SQL_NULL, SQL_NULL, SQL_NULL);
  TABLES_RUN(tables, PUT_CODE_FUNCTION, sql_integer(code->function), SQL_NULL,
             sql_integer(code->row));
}

bool generated_add_frames(struct builder_stream *stream, struct generated *code, uint64_t offset,
                          uint64_t time, bool machinery, bool stand_in) {
  struct frame_row frame = {.code = generated_row(stream, code), .offset = offset};
  if (!code->function) name_function(tables_of(stream), code);
  if (code->sampled == FOREVER) {
    code->sampled = time;
    want_references(stream, code);
  }
  const struct span_entry *span = span_at(code, offset);
  frame.machinery = machinery || (stand_in && !span) || fixed_of(code)->flags & CODE_MACHINERY;
  for (size_t i = 0, depth = span ? span->depth : 1; i < depth; i++) {
    struct position position = {0};
    if (span)
      memcpy(&position, (const char *)code->record + span->positions + i * sizeof position,
             sizeof position);
    frame.function =
        position.function ? function_row(stream->builder, position.function) : code->function;
    frame.line = position.line;
    frame.last_line = position.last_line;
    frame.inlined = i + 1 < depth;
    stacks_add_frame(stream->builder, frame);
  }
  return span != NULL;
}

void generated_write_references(struct builder_stream *stream, uint64_t time) {
  uint64_t *ids = (uint64_t *)stream->unreferenced.data;
  size_t kept = 0;
  for (size_t i = 0; i < stream->unreferenced.size / sizeof *ids; i++) {
    struct generated *code = map_get_pointer(&stream->code, ids[i]);
    if (!code || !code->lacks_references) continue;
    if (code->patched > time) { /* what it now leads to may not be reported yet */
      ids[kept++] = ids[i];
      continue;
    }
    code->lacks_references = false;
    /* A patch and the code that it leads to are reported at about the same time, in any order. */
    uint64_t when = code->sampled > code->patched ? code->sampled : code->patched + HOLD_TIME / 2;
    if (when >= death_of(code) && death_of(code) > code->patched) when = death_of(code) - 1;
    references_write(
        stream, &(struct referrer){code->row, bytes_of(code), code->patched_at, when, NULL, false});
  }
  stream->unreferenced.size = kept * sizeof *ids;
}

static void forget_stays(struct generated *code, uint64_t time) {
  for (struct stay **link = &code->stays, *stay; (stay = *link);) {
    if (stay->placement.until > time) {
      link = &stay->earlier;
      continue;
    }
    *link = stay->earlier;
    free(stay);
  }
}

static void free_code(struct generated *code) {
  forget_stays(code, FOREVER);
  buffer_free(&code->spans);
  buffer_free(&code->versions);
  buffer_free(&code->early);
  free(code->record);
  free(code);
}

size_t generated_forget(struct builder_stream *stream, uint64_t time) {
  address_map_forget(&stream->code_map, time);
  for (size_t i = 0; i < stream->code.capacity;) {
    struct generated *code = entry_at(stream, i);
    if (code) forget_stays(code, time);
    bool may_have_moved = code && code->is_sampled_by_id && code->removed == FOREVER;
    if (!code || code->stays || may_have_moved || (!code->record && code->mentioned > time)) {
      i++;
      continue;
    }
    map_remove(&stream->code, code->id); /* which may move another entry here */
    free_code(code);
  }
  return stream->code.count;
}

void generated_carry_over(struct builder_stream *stream, uint64_t time) {
  stream->unreferenced.size = 0;
  for (size_t i = 0; i < stream->code.capacity; i++) { /* numbers first: children need them */
    struct generated *code = entry_at(stream, i);
    if (!code || !code->record) continue;
    code->row = death_of(code) > time ? tables_new_row(tables_of(stream), ROW_CODE) : 0;
    code->written = code->detailed = code->lacks_references = false;
    buffer_free(&code->versions);
    code->sampled = FOREVER;
  }
  for (size_t i = 0; i < stream->code.capacity; i++) {
    struct generated *code = entry_at(stream, i);
    if (code && code->row) introduce(stream, code);
  }
}

void generated_free(struct builder_stream *stream) {
  for (size_t i = 0; i < stream->code.capacity; i++)
    if (entry_at(stream, i)) free_code(entry_at(stream, i));
  map_free(&stream->code);
  address_map_free(&stream->code_map);
  buffer_free(&stream->unreferenced);
}
