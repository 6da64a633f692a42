#include "protocol/stream/descriptions.h"

#include "protocol/base/hash.h"
#include "protocol/stream/code_record.h"
#include "protocol/stream/snippet.h"

/* Beside the record kinds, more families of keys. */
enum { KEY_NAMED_FUNCTION = 100, KEY_ALREADY_KEPT, KEY_SAMPLED_BLOCK, KEY_WANTED_CODE };

enum {
  BLOCK = 128,           /* samples are remembered to within so many bytes of code */
  ROOM_FOR_ALL = 4 << 20 /* past this, dead code is kept only if a sample may have fallen in it */
};

static uint64_t key_of(uint32_t kind, uint64_t id) { return hash_word(hash_word(0, kind), id); }

static void put(struct needs *needs, uint64_t key, uint64_t value) {
  needs->failed |= !map_put(&needs->keys, key, value);
}

static uint64_t get(const struct needs *needs, uint32_t kind, uint64_t id) {
  return map_get(&needs->keys, key_of(kind, id));
}

static void need(struct needs *needs, uint32_t kind, uint64_t id) {
  put(needs, key_of(kind, id), 1);
}

void needs_add_thread(struct needs *needs, uint32_t tid) { need(needs, RECORD_THREAD, tid); }

void needs_add_frame(struct needs *needs, const struct frame *frame) {
  if (frame->kind == FRAME_GUEST && !get(needs, RECORD_FUNCTION, frame->value)) {
    need(needs, RECORD_FUNCTION, frame->value);
    needs->function_count++;
  }
  if (frame->kind == FRAME_CODE) need(needs, KEY_WANTED_CODE, frame->value);
  if (frame->kind == FRAME_ADDRESS) need(needs, KEY_SAMPLED_BLOCK, frame->value / BLOCK);
  if (snippet_id_of(frame)) need(needs, RECORD_SNIPPET, snippet_id_of(frame));
}

void needs_free(struct needs *needs) { map_free(&needs->keys); }

static void need_code(struct needs *needs, const struct record *record) {
  struct code_record code = code_record_open(record);
  need(needs, RECORD_CODE, code.fixed.id);
  need(needs, KEY_WANTED_CODE, code.fixed.parent);
  need(needs, RECORD_FUNCTION, code.fixed.begins.function);
  for (struct code_span span; code_record_next_span(&code, &span);) {
    struct position at;
    struct text bytecode;
    while (code_span_next_frame(&span, &at) || code_span_next_step(&span, &at, &bytecode))
      need(needs, RECORD_FUNCTION, at.function);
  }
  struct text functions = code_record_evidence(&code).functions;
  struct cursor ids = cursor_over(functions.data, functions.size);
  for (uint64_t id; cursor_read(&ids, &id, sizeof id);) need(needs, RECORD_FUNCTION, id);
}

/* The word after the header: the id of code, a function or a source, or a library's start. */
static uint64_t id_of(const struct record *record) {
  struct {
    struct record header;
    uint64_t id;
  } start;
  record_open(record, &start, sizeof start);
  return start.id;
}

/* True for the first of a key that it is asked about, which is the newest. */
static bool is_newest(struct needs *needs, uint32_t kind, uint64_t id) {
  bool is_first = !get(needs, KEY_ALREADY_KEPT, key_of(kind, id));
  need(needs, KEY_ALREADY_KEPT, key_of(kind, id));
  return is_first;
}

static bool may_be_sampled(struct needs *needs, const struct record *record) {
  struct code_record code = code_record_open(record);
  uint64_t address = code.fixed.address, blocks = (address % BLOCK + code.bytes.size) / BLOCK + 1;
  bool is_wanted = !needs->is_short_of_room || get(needs, KEY_WANTED_CODE, code.fixed.id);
  for (uint64_t i = 0; i < blocks && !is_wanted; i++)
    is_wanted = get(needs, KEY_SAMPLED_BLOCK, address / BLOCK + i);
  return is_wanted;
}

/* Whether code and libraries lived while the kept samples were taken, or still do. Called from the
 * newest record to the oldest, so an end is seen before its beginning. */
static bool is_in_time(struct needs *needs, const struct record *record) {
  switch (record->kind) {
  case RECORD_CODE_REMOVE:
  case RECORD_LIBRARY_GONE:
    put(needs, key_of(record->kind, id_of(record)), record->time | 1);
    return record->time >= needs->from;
  case RECORD_CODE:
  case RECORD_CODE_MOVE:
  case RECORD_CODE_CHANGE:
  case RECORD_LIBRARY: {
    uint32_t end = record->kind == RECORD_LIBRARY ? RECORD_LIBRARY_GONE : RECORD_CODE_REMOVE;
    uint64_t ended = get(needs, end, id_of(record));
    bool is_kept = !ended || (ended >= needs->from && record->time <= needs->to);
    if (record->kind == RECORD_CODE_MOVE) need(needs, KEY_WANTED_CODE, id_of(record));
    if (!is_kept || record->kind != RECORD_CODE) return is_kept;
    if (ended && !may_be_sampled(needs, record)) return false;
    if (ended) needs->dead_size += record->size;
    need_code(needs, record);
    return true;
  }
  case RECORD_EVENT: {
    struct record_event event;
    record_open(record, &event, sizeof event);
    if (record->time < needs->from || record->time > needs->to + ANNOUNCEMENT_LIFE) return false;
    need(needs, RECORD_FUNCTION, event.begins.function);
    need(needs, RECORD_FUNCTION, event.where.function);
    return true;
  }
  default: return true;
  }
}

/* A recorder repeats what it announced more than ANNOUNCEMENT_LIFE ago before it uses it again. */
static bool may_yet_be_used(const struct needs *needs, const struct record *record) {
  return record->time + 2 * ANNOUNCEMENT_LIFE > needs->now;
}

/* Of the functions and sources that may yet be used, there is room only for the newest. */
static void find_spares(struct needs *needs, const struct record *const *records, size_t count) {
  size_t size = 0;
  for (size_t i = count; i-- > 0 && !needs->newest_crowded_out;) {
    const struct record *record = records[i];
    if (record->kind != RECORD_FUNCTION && record->kind != RECORD_SOURCE) continue;
    if (may_yet_be_used(needs, record)) size += record->size;
    if (size > needs->spare_room) needs->newest_crowded_out = record;
  }
}

static bool is_wanted(const struct needs *needs, const struct record *record, uint64_t id) {
  bool has_room = !needs->newest_crowded_out || record > needs->newest_crowded_out;
  return (has_room && may_yet_be_used(needs, record)) || get(needs, record->kind, id);
}

/* Of a thread's names from before the kept samples, only the last still applies. */
static bool is_needed_name(struct needs *needs, const struct record *record, uint32_t tid) {
  return (may_yet_be_used(needs, record) || get(needs, RECORD_THREAD, tid)) &&
         (record->time >= needs->from || is_newest(needs, RECORD_THREAD, tid));
}

/* The oldest give way, since a sample can do without its snippet. */
static bool is_needed_snippet(struct needs *needs, const struct record *record, uint64_t id) {
  bool is_recent = record->time + 2 * SNIPPET_LIFE > needs->now;
  if (needs->snippet_size >= needs->spare_room || !(is_recent || get(needs, RECORD_SNIPPET, id)) ||
      !is_newest(needs, RECORD_SNIPPET, id))
    return false;
  needs->snippet_size += record->size;
  return true;
}

static bool is_referred_to(struct needs *needs, const struct record *record) {
  uint64_t id = id_of(record);
  if (record->kind == RECORD_CODE_REMOVE || record->kind == RECORD_CODE_CHANGE)
    return get(needs, RECORD_CODE, id);
  if (record->kind == RECORD_THREAD) return is_needed_name(needs, record, (uint32_t)id);
  if (record->kind == RECORD_SNIPPET) return is_needed_snippet(needs, record, id);
  if (record->kind != RECORD_FUNCTION) return true;
  struct record_function function;
  struct cursor tail = record_open(record, &function, sizeof function);
  bool says_more = function.source || cursor_text(&tail).size;
  if (!is_wanted(needs, record, id) ||
      !is_newest(needs, says_more ? KEY_NAMED_FUNCTION : RECORD_FUNCTION, id))
    return false;
  need(needs, RECORD_FUNCTION, id);
  need(needs, RECORD_SOURCE, function.source);
  return true;
}

static bool is_needed_source(struct needs *needs, const struct record *record) {
  uint64_t id = id_of(record);
  return record->kind != RECORD_SOURCE ||
         (is_wanted(needs, record, id) && is_newest(needs, RECORD_SOURCE, id));
}

void descriptions_thin(struct buffer *records, struct needs *needs) {
  needs->is_short_of_room = records->size > ROOM_FOR_ALL;
  struct buffer index = {0};
  for (EACH_RECORD(record, records->data, records->size))
    buffer_add(&index, &record, sizeof(const struct record *));
  const struct record **kept = (const struct record **)index.data;
  size_t count = index.size / sizeof(const struct record *);
  find_spares(needs, kept, count);

  /* In this order: code needs functions, and functions need sources. */
  static bool (*const passes[])(struct needs *, const struct record *) = {
      is_in_time, is_referred_to, is_needed_source};
  for (size_t pass = 0; pass < sizeof passes / sizeof *passes; pass++)
    for (size_t i = count; i-- > 0;)
      if (kept[i] && !passes[pass](needs, kept[i])) kept[i] = NULL;

  if (!index.failed && !needs->failed) {
    records->size = 0;
    for (size_t i = 0; i < count; i++) {
      if (!kept[i]) continue;
      size_t size = kept[i]->size;
      memmove(records->data + records->size, kept[i], size);
      records->size += size;
    }
  }
  buffer_free(&index);
}

size_t descriptions_count_missing(const struct buffer *records, struct needs *needs) {
  size_t found = 0;
  for (EACH_RECORD(record, records->data, records->size)) {
    found += record->kind == RECORD_FUNCTION && get(needs, RECORD_FUNCTION, id_of(record)) &&
             is_newest(needs, RECORD_FUNCTION, id_of(record));
  }
  return needs->failed ? 0 : needs->function_count - found;
}
