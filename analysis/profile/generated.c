#include "analysis/profile/generated.h"

#include "analysis/machine/instruction.h"
#include "analysis/profile/format.h"
#include "protocol/stream/span_decoder.h"

#include <stdlib.h>

/* ---- The regions and spans of a RECORD_CODE ---- */

/* Where the stack of a span is to be found. */
struct span_entry {
  uint32_t offset, depth;
  uint32_t positions; /* their offset in the record */
};

/* Checks the whole record, and appends a `struct span_entry` for each span. */
static bool index_spans(const struct record *record, struct buffer *spans) {
  struct code_record code = code_record_open(record);
  uint32_t least = 0;
  for (struct code_span span; code_record_next_span(&code, &span);) {
    if (span.fixed.offset < least || span.fixed.depth > SAMPLE_MAX_FRAMES) return false;
    least = span.fixed.offset;
    struct span_entry entry = {span.fixed.offset, span.fixed.depth,
                               (uint32_t)(span.stack.at - (const char *)record)};
    buffer_add(spans, &entry, sizeof entry);
  }
  code_record_evidence(&code);
  return !code.tail.failed && code.fixed.id != 0 && code.fixed.category < CATEGORY_COUNT &&
         code.fixed.address + code.bytes.size > code.fixed.address;
}

static void write_span(struct function_set *functions, uint32_t row, struct code_span *span,
                       struct buffer *blob) {
  struct position position;
  blob->size = 0;
  while (code_span_next_frame(span, &position)) {
    buffer_add_varint(blob, function_row(functions, position.function));
    buffer_add_varint(blob, position.line);
    buffer_add_varint(blob,
                      position.last_line > position.line ? position.last_line : position.line);
  }
  size_t steps = blob->size;
  for (struct text bytecode; code_span_next_step(span, &position, &bytecode);) {
    buffer_add_varint(blob, function_row(functions, position.function));
    buffer_add_varint(blob, position.line);
    buffer_add_varint(blob, bytecode.size);
    buffer_add(blob, bytecode.data, bytecode.size);
  }
  if (!tables_check_memory(functions->tables, !blob->failed)) return;
  TABLES_RUN(functions->tables, PUT_SPAN, sql_integer(row), sql_integer(span->fixed.offset),
             sql_blob(blob->data, steps),
             blob->size > steps ? sql_blob(blob->data + steps, blob->size - steps) : SQL_NULL,
             sql_known_text(span->ir));
}

/* These two take a checked record. */
static void write_regions(struct tables *tables, uint32_t row, const struct record *record) {
  struct code_record code = code_record_open(record);
  for (struct code_region region; code_record_next_region(&code, &region);)
    TABLES_RUN(tables, PUT_REGION, sql_integer(row), sql_integer(region.offset),
               sql_integer(region.kind), sql_known_text(region.name));
}

static void write_spans(struct function_set *functions, uint32_t row, const struct record *record) {
  struct code_record code = code_record_open(record);
  for (struct code_span span; code_record_next_span(&code, &span);)
    write_span(functions, row, &span, &functions->scratch);
}

/* ---- Pieces of code ---- */

/* A perf map is read so often that an entry which is this new is dated well enough. */
#define MAP_READING_LAG (200 * MILLISECOND)
/* A VM that writes its map as it goes may keep an entry in a buffer for about this long. */
#define MAP_WRITING_LAG (3 * SECOND)

/* The code as it was after a move or a patch. Followed by the bytes. */
struct code_version {
  uint64_t time, address;
};

/* One address that a piece had, and for how long. */
struct code_placement {
  struct placement placement;
  struct generated *code;
  struct code_placement *earlier;
};

struct generated {
  uint64_t id;
  struct record *record; /* with the latest bytes; NULL while the code has only been mentioned */
  struct buffer spans;
  struct code_placement *placements; /* the latest first */
  uint64_t removed;                  /* the time, or FOREVER */
  uint64_t patched;                  /* the time of the latest bytes */
  uint64_t patched_at;               /* and their address */
  uint64_t mentioned;                /* without a record: the time of the latest update */
  struct buffer early; /* without a record: its updates, and a RECORD_CODE update for each child */
  uint64_t sampled;    /* the time of its first sample in this file, or FOREVER */
  uint32_t row, function; /* in this file; 0 until they are needed */
  struct buffer versions; /* those that wait to be written with the details */
  bool written, detailed; /* this file has its row; and its details */
  bool lacks_references;  /* it is listed in `unreferenced` */
  bool lacks_bytes;
  bool is_sampled_by_id; /* so it lives until it is removed, even if other code takes its address */
};

/* Adds the piece, without a record, if it is not known. */
static struct generated *mention(struct generated_set *set, uint64_t id) {
  struct generated *code = map_get_pointer(&set->by_id, id);
  if (code) return code;
  code = tables_new_entry(set->process->tables, &set->by_id, id, sizeof *code);
  if (code) *code = (struct generated){.id = id, .removed = FOREVER, .sampled = FOREVER};
  set->process->additions++;
  return code;
}

static void postpone(struct generated_set *set, struct generated *code,
                     const struct record *record) {
  tables_append(set->process->tables, &code->early, record, record->size);
  if (record->time > code->mentioned) code->mentioned = record->time;
}

struct text generated_name(const struct generated *code) {
  return code_record_open(code->record).name;
}

const struct record *generated_record(const struct generated *code) { return code->record; }

struct text generated_bytes(const struct generated *code) {
  return code_record_open(code->record).bytes;
}

static const struct record_code *fixed_of(const struct generated *code) {
  return (const struct record_code *)code->record;
}

enum category generated_category(const struct generated *code) {
  return fixed_of(code)->category ? fixed_of(code)->category : CATEGORY_JIT;
}

uint64_t generated_copy_time(const struct generated *code) { return fixed_of(code)->copied; }
bool generated_lacks_bytes(const struct generated *code) { return code->lacks_bytes; }

bool generated_moves_unreported(const struct generated *code) {
  return fixed_of(code)->flags & CODE_MOVES_UNREPORTED;
}

struct code_patch generated_latest_patch(const struct generated *code) {
  return (struct code_patch){code->patched, code->patched_at};
}

static uint64_t death_of(const struct generated *code) {
  return code->placements ? code->placements->placement.until : code->removed;
}

static void write_death(struct generated_set *set, const struct generated *code) {
  if (code->written)
    TABLES_RUN(set->process->tables, PUT_CODE_DEATH, sql_end(death_of(code)),
               sql_integer(code->row));
}

static void write_version(struct generated_set *set, struct generated *code, uint64_t time,
                          uint64_t address, struct text bytes) {
  if (code->detailed) {
    TABLES_RUN(set->process->tables, PUT_CODE_VERSION, sql_integer(code->row), sql_integer(time),
               sql_integer(address), sql_blob(bytes.data, bytes.size));
    return;
  }
  struct buffer *versions = &code->versions;
  struct code_version next;
  for (size_t size = sizeof next + bytes.size; versions->size > size; versions->size -= size) {
    memcpy(&next, versions->data + size, sizeof next);
    if (next.time + DEAD_CODE_TIME > time) break; /* a sample may yet need the one before */
    memmove(versions->data, versions->data + size, versions->size - size);
  }
  buffer_add(versions, &(struct code_version){time, address}, sizeof next);
  tables_append(set->process->tables, versions, bytes.data, bytes.size);
}

/* Starts the versions of a file with what the code is like now. */
static void begin_versions(struct generated_set *set, struct generated *code) {
  write_version(set, code, code->patched, code->patched_at, generated_bytes(code));
  if (code->placements && code->placements->placement.from > code->patched)
    write_version(set, code, code->placements->placement.from, code->placements->placement.start,
                  generated_bytes(code));
}

static void write_details(struct generated_set *set, struct generated *code) {
  code->detailed = true;
  if (code->versions.size == 0) begin_versions(set, code);
  struct code_version version;
  for (struct cursor cursor = cursor_over(code->versions.data, code->versions.size);
       cursor.left && cursor_read(&cursor, &version, sizeof version);)
    write_version(set, code, version.time, version.address,
                  cursor_take(&cursor, generated_bytes(code).size));
  buffer_free(&code->versions);
  write_regions(set->process->tables, code->row, code->record);
  write_spans(set->functions, code->row, code->record);
}

static bool has_evidence(const struct generated *code) {
  return fixed_of(code)->flags & CODE_HAS_EVIDENCE;
}

/* The new record has the same name and bytes, and takes the place of the old. */
static vmscope_status take_decoded(void *context, const struct record *record) {
  struct generated *code = context;
  struct buffer spans = {0};
  struct record *copy = index_spans(record, &spans) && !spans.failed ? malloc(record->size) : NULL;
  if (!copy) {
    buffer_free(&spans);
    return VMSCOPE_NO_MEMORY;
  }
  buffer_free(&code->spans);
  free(code->record);
  code->spans = spans;
  code->record = memcpy(copy, record, record->size);
  return VMSCOPE_OK;
}

static void decode_spans(struct generated_set *set, struct generated *code) {
  if (!tables_check_memory(set->process->tables,
                           analysis_decode_spans(code->record, take_decoded, code) == VMSCOPE_OK))
    return;
  if (code->detailed) write_spans(set->functions, code->row, code->record);
}

static void write_row(struct generated_set *set, struct generated *code) {
  struct tables *tables = set->process->tables;
  const struct record_code *fixed = fixed_of(code);
  const struct generated *parent = map_get_pointer(&set->by_id, fixed->parent);
  if (!code->row) code->row = tables_new_row(tables, ROW_CODE);
  code->written = true;
  code->function = function_row(set->functions, fixed->begins.function);
  TABLES_RUN(tables, PUT_CODE, sql_integer(code->row), sql_text(generated_name(code)),
             sql_integer(generated_category(code)), SQL_NULL, sql_integer(set->process->row),
             sql_integer(fixed->address), sql_integer(generated_bytes(code).size),
             sql_known(parent && parent != code ? parent->row : 0), sql_known(code->function),
             sql_known(fixed->begins.line), sql_integer(fixed->header.time),
             sql_end(death_of(code)), sql_integer(0));
}

uint32_t generated_row(struct generated_set *set, struct generated *code) {
  if (!code->written) write_row(set, code);
  if (has_evidence(code)) decode_spans(set, code);
  if (!code->detailed) write_details(set, code);
  return code->row;
}

/* Writes the row, and the details too if the file has spare room. */
static void write_unsampled(struct generated_set *set, struct generated *code) {
  write_row(set, code);
  if (!tables_take_spare_room(set->process->tables, code->record->size)) return;
  if (has_evidence(code) && set->decoded_unsampled++ < DECODED_UNSAMPLED_MAX)
    decode_spans(set, code);
  write_details(set, code);
}

/* To be called before a move or a patch. */
static void keep_first_version(struct generated_set *set, struct generated *code) {
  if (!code->detailed && code->versions.size == 0) begin_versions(set, code);
}

static void on_ended(void *set, struct placement *placement) {
  const struct code_placement *placed = (const struct code_placement *)placement;
  if (placed == placed->code->placements) write_death(set, placed->code);
}

/* Returns false if that placement was known. */
static bool add_placement(struct generated_set *set, struct generated *code, uint64_t address,
                          uint64_t time) {
  struct placement placement = {address, address + generated_bytes(code).size, time, code->removed,
                                .overlays = fixed_of(code)->flags & CODE_OVERLAYS};
  struct code_placement **link = &code->placements;
  for (; *link && (*link)->placement.from > time; link = &(*link)->earlier)
    if ((*link)->placement.from < placement.until) placement.until = (*link)->placement.from;
  struct code_placement *earlier = *link;
  if (earlier && earlier->placement.from == time && earlier->placement.start == address)
    return false;
  struct code_placement *placed = malloc(sizeof *placed);
  if (!tables_check_memory(set->process->tables, placed != NULL)) return false;
  *placed = (struct code_placement){placement, code, earlier};
  *link = placed;
  if (earlier && earlier->placement.until > time) earlier->placement.until = time;
  set->process->additions++;
  set->arrivals++;
  process_note_change(set->process, time);
  return tables_check_memory(set->process->tables,
                             address_map_add(&set->by_address, &placed->placement, on_ended, set));
}

static void want_references(struct generated_set *set, struct generated *code) {
  if (code->lacks_references || code->sampled == FOREVER) return;
  code->lacks_references = true;
  tables_append(set->process->tables, &set->unreferenced, &code->id, sizeof code->id);
}

static bool move_code(struct generated_set *set, struct generated *code, uint64_t address,
                      uint64_t time) {
  if (address + generated_bytes(code).size < address) return false;
  keep_first_version(set, code);
  if (time >= code->removed || !add_placement(set, code, address, time)) return true;
  if (code->placements->placement.from == time) write_death(set, code);
  if (time <= code->patched && code->placements->placement.from == time) code->patched_at = address;
  write_version(set, code, time, address, generated_bytes(code));
  return true;
}

static bool patch_code(struct generated_set *set, struct generated *code, struct text bytes,
                       uint64_t time) {
  struct text own = generated_bytes(code);
  if (bytes.size != own.size) return false;
  const struct code_placement *placed = code->placements;
  while (placed && placed->earlier && placed->placement.from > time) placed = placed->earlier;
  uint64_t address = placed ? placed->placement.start : code->patched_at;
  if (address == code->patched_at && memcmp(own.data, bytes.data, own.size) == 0) return true;
  keep_first_version(set, code);
  write_version(set, code, time, address, bytes);
  if (time < code->patched) return true;
  memcpy((char *)code->record + (own.data - (const char *)code->record), bytes.data, own.size);
  code->patched = time;
  code->patched_at = address;
  want_references(set, code);
  return true;
}

void generated_supply_bytes(struct generated_set *set, struct generated *code, const char *bytes) {
  uint32_t row = generated_row(set, code);
  struct text own = generated_bytes(code);
  memcpy((char *)code->record + (own.data - (const char *)code->record), bytes, own.size);
  TABLES_RUN(set->process->tables, DELETE_CODE_VERSIONS, sql_integer(row));
  begin_versions(set, code);
  want_references(set, code);
}

static void remove_code(struct generated_set *set, struct generated *code, uint64_t time) {
  if (time >= code->removed) return;
  code->removed = time;
  for (struct code_placement *placed = code->placements; placed; placed = placed->earlier)
    if (placed->placement.until > time) placed->placement.until = time;
  process_note_change(set->process, time);
  write_death(set, code);
}

static void write_parent(struct generated_set *set, const struct generated *parent, uint64_t id) {
  const struct generated *child = map_get_pointer(&set->by_id, id);
  if (child && child->written)
    TABLES_RUN(set->process->tables, PUT_CODE_PARENT, sql_integer(parent->row),
               sql_integer(child->row));
}

bool generated_update(struct generated_set *set, const struct record *record) {
  struct record_code_update update;
  struct cursor tail = record_open(record, &update, sizeof update);
  struct text bytes = record->kind == RECORD_CODE_CHANGE ? cursor_text(&tail) : text_of(NULL);
  if (tail.failed || update.id == 0) return false;
  struct generated *code = mention(set, update.id);
  if (code && !code->record) postpone(set, code, record);
  if (!code || !code->record) return true;
  switch (record->kind) {
  case RECORD_CODE_MOVE: return move_code(set, code, update.address, record->time);
  case RECORD_CODE_CHANGE: return patch_code(set, code, bytes, record->time);
  case RECORD_CODE_REMOVE: remove_code(set, code, record->time); return true;
  default: write_parent(set, code, update.address); return true;
  }
}

static bool is_filler(struct text bytes) {
  return bytes.size && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0 &&
         !instruction_decode(bytes.data, bytes.size, 0).valid;
}

bool generated_add(struct generated_set *set, const struct record *record) {
  struct buffer spans = {0};
  bool is_valid = index_spans(record, &spans);
  const struct record_code *fixed = (const struct record_code *)record;
  struct generated *code = is_valid ? mention(set, fixed->id) : NULL;
  bool repeated = code && code->record;
  if (code && !repeated && tables_check_memory(set->process->tables, !spans.failed))
    code->record = tables_copy(set->process->tables, record, record->size);
  if (!code || !code->record || repeated) {
    buffer_free(&spans);
    return is_valid;
  }
  code->spans = spans;
  code->patched = record->time;
  code->patched_at = fixed->address;
  code->lacks_bytes = fixed->copied && is_filler(generated_bytes(code));
  add_placement(set, code, fixed->address, record->time);
  write_unsampled(set, code);
  struct generated *parent = fixed->parent ? mention(set, fixed->parent) : NULL;
  struct record_code_update orphan = {
      {sizeof orphan, RECORD_CODE, record->time}, fixed->parent, fixed->id};
  if (parent && !parent->record) postpone(set, parent, &orphan.header);
  for (size_t at = 0; at < code->early.size;) {
    const struct record *update = (const struct record *)(code->early.data + at);
    if (!generated_update(set, update)) set->process->malformed++;
    at += update->size;
  }
  buffer_free(&code->early);
  return true;
}

struct generated *generated_at(const struct generated_set *set, uint64_t address, uint64_t time,
                               const struct placement **placement) {
  *placement = address_map_find(&set->by_address, address, time);
  return *placement ? ((const struct code_placement *)*placement)->code : NULL;
}

static bool was_replaced_unread(const struct generated_set *set, const struct generated *code,
                                uint64_t address) {
  const struct placement *placement;
  uint64_t copied = generated_copy_time(code);
  return copied && generated_at(set, address, copied, &placement) != code;
}

struct generated *generated_next_at(const struct generated_set *set, uint64_t address,
                                    uint64_t time, const struct placement **placement) {
  *placement = address_map_find_next(&set->by_address, address, time);
  struct generated *code = *placement ? ((const struct code_placement *)*placement)->code : NULL;
  if (!code || !was_replaced_unread(set, code, address)) return code;
  return generated_at(set, address, generated_copy_time(code), placement);
}

bool generated_came_late(const struct generated *code, uint64_t time) {
  return time + MAP_WRITING_LAG < generated_copy_time(code);
}

bool generated_needs_check(const struct generated_set *set, const struct generated *code,
                           uint64_t address, uint64_t time, bool has_snippet) {
  return time + MAP_READING_LAG < minimum(generated_copy_time(code), death_of(code)) &&
         (has_snippet || generated_came_late(code, time) ||
          was_replaced_unread(set, code, address));
}

struct generated *generated_by_id(const struct generated_set *set, uint64_t id, uint64_t offset) {
  struct generated *code = map_get_pointer(&set->by_id, id);
  if (!code || !code->record || offset >= generated_bytes(code).size) return NULL;
  code->is_sampled_by_id = true;
  return code;
}

static const struct span_entry *span_at(const struct generated *code, uint64_t offset) {
  const struct span_entry *spans = (const struct span_entry *)code->spans.data;
  size_t past = PARTITION_POINT(i, code->spans.size / sizeof *spans, spans[i].offset <= offset);
  return past > 0 && spans[past - 1].depth > 0 ? &spans[past - 1] : NULL;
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

bool generated_add_frames(struct generated_set *set, struct generated *code, uint64_t offset,
                          uint64_t time, bool machinery, bool stand_in, bool continued,
                          struct buffer *frames) {
  struct frame_row frame = {.code = generated_row(set, code), .offset = offset};
  if (!code->function) name_function(set->process->tables, code);
  if (code->sampled == FOREVER) {
    code->sampled = time;
    want_references(set, code);
  }
  const struct span_entry *span = span_at(code, offset);
  frame.machinery = machinery || (stand_in && !span) || fixed_of(code)->flags & CODE_MACHINERY;
  size_t depth = span ? span->depth : 1;
  for (size_t i = continued && depth > 1; i < depth; i++) {
    struct position position = {0};
    if (span)
      memcpy(&position, (const char *)code->record + span->positions + i * sizeof position,
             sizeof position);
    frame.function =
        position.function ? function_row(set->functions, position.function) : code->function;
    frame.line = position.line;
    frame.last_line = position.last_line;
    frame.inlined = i + 1 < depth;
    tables_add_frame(set->process->tables, frame, frames);
  }
  return stand_in && span;
}

void generated_queue_referrers(struct generated_set *set, uint64_t time) {
  uint64_t *ids = (uint64_t *)set->unreferenced.data;
  size_t kept = 0;
  for (size_t i = 0; i < set->unreferenced.size / sizeof *ids; i++) {
    struct generated *code = map_get_pointer(&set->by_id, ids[i]);
    if (!code || !code->lacks_references) continue;
    if (code->patched > time) { /* what it now leads to may not be reported yet */
      ids[kept++] = ids[i];
      continue;
    }
    code->lacks_references = false;
    /* A patch and the code that it leads to are reported at about the same time, in any order. */
    uint64_t when = code->sampled > code->patched ? code->sampled : code->patched + HOLD_TIME / 2;
    if (when >= death_of(code) && death_of(code) > code->patched) when = death_of(code) - 1;
    struct referrer referrer = {code->row, .address = code->patched_at, .time = when};
    buffer_add(&referrer.bytes, generated_bytes(code).data, generated_bytes(code).size);
    process_queue_referrer(set->process, referrer);
  }
  set->unreferenced.size = kept * sizeof *ids;
}

static void forget_placements(struct generated *code, uint64_t time) {
  for (struct code_placement **link = &code->placements, *placed; (placed = *link);) {
    if (placed->placement.until > time) {
      link = &placed->earlier;
      continue;
    }
    *link = placed->earlier;
    buffer_free(&placed->placement.holes);
    free(placed);
  }
}

static void free_code(struct generated *code) {
  forget_placements(code, FOREVER);
  buffer_free(&code->spans);
  buffer_free(&code->versions);
  buffer_free(&code->early);
  free(code->record);
  free(code);
}

size_t generated_forget(struct generated_set *set, uint64_t time) {
  address_map_forget(&set->by_address, time);
  for (struct map_walk walk = map_walk(&set->by_id); map_next(&walk);) {
    struct generated *code = walk.value;
    forget_placements(code, time);
    bool may_have_moved = code->is_sampled_by_id && code->removed == FOREVER;
    if (code->placements || may_have_moved || (!code->record && code->mentioned > time)) continue;
    free_code(code);
    map_remove_visited(&walk);
  }
  return set->by_id.count;
}

void generated_carry_over(struct generated_set *set, uint64_t time) {
  set->unreferenced.size = 0;
  /* All get their numbers first, since a row holds that of its parent. */
  for (struct map_walk walk = map_walk(&set->by_id); map_next(&walk);) {
    struct generated *code = walk.value;
    if (!code->record) continue;
    code->row = death_of(code) > time ? tables_new_row(set->process->tables, ROW_CODE) : 0;
    code->written = code->detailed = code->lacks_references = false;
    buffer_free(&code->versions);
    code->sampled = FOREVER;
  }
  for (struct map_walk walk = map_walk(&set->by_id); map_next(&walk);)
    if (((struct generated *)walk.value)->row) write_unsampled(set, walk.value);
}

void generated_finish(struct generated_set *set) {
  if (!tables_are_in_memory(set->process->tables)) return;
  for (struct map_walk walk = map_walk(&set->by_id); map_next(&walk);) {
    struct generated *code = walk.value;
    if (code->written && death_of(code) == FOREVER) generated_row(set, code);
  }
}

void generated_free(struct generated_set *set) {
  for (struct map_walk walk = map_walk(&set->by_id); map_next(&walk);) free_code(walk.value);
  map_free(&set->by_id);
  address_map_free(&set->by_address);
  buffer_free(&set->unreferenced);
}
