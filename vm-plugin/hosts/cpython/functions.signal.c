#include "vm-plugin/hosts/cpython/functions.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/cpython/objects.h"

enum { CACHED_FUNCTIONS = 16384, CACHED_LINES = 16384, CODE_UNIT = 2 };

QUEUE(cpython_requests, 1 << 20);

/* ---- The table of lines ---- */

/* An entry's first byte has its top bit set, then four bits for its form, and three for how many
 * code units it covers. The numbers after it have six bits in a byte. */
enum { BEGINS_ENTRY = 0x80, NUMBER_GOES_ON = 0x40, NUMBER_BITS = 6 };
enum { FORM_SAME_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG = 14 };
enum { BYTES_DATA = 16, TABLE_MOST = 1 << 22 }; /* the offset counts from the end of the header */

struct line_table {
  uint32_t end; /* in code units, of what the entries so far cover */
  uint32_t line, last_line;
  uint32_t wanted, taken; /* of this entry's numbers: the step to its line, and on to its last */
  uint32_t number, shift;
};

/* An instruction that has no line keeps that of the one before it. */
static void take_byte(struct line_table *table, uint8_t byte) {
  if (byte & BEGINS_ENTRY) {
    uint32_t form = byte >> 3 & 15;
    table->end += (byte & 7U) + 1;
    if (form >= FORM_SAME_LINE && form < FORM_NO_COLUMNS) table->line += form - FORM_SAME_LINE;
    table->wanted = form == FORM_LONG ? 2 : form == FORM_NO_COLUMNS;
    table->taken = table->number = table->shift = 0;
  } else if (table->taken < table->wanted) {
    if (table->shift < 32) table->number |= (byte & (NUMBER_GOES_ON - 1U)) << table->shift;
    table->shift += NUMBER_BITS;
    if (byte & NUMBER_GOES_ON) return;
    uint32_t number = table->number;
    if (table->taken++ == 0)
      table->line += number % 2 ? -(number / 2) : number / 2;
    else if (table->line + number > table->last_line)
      table->last_line = table->line + number;
    table->number = table->shift = 0;
  }
  if (table->line > table->last_line) table->last_line = table->line;
}

/* Reads up to the entry for the code unit at `position`. Gives zeros if it cannot. */
static struct line_table read_lines(struct memory *memory, const char *code, uint32_t position) {
  uint64_t body = word_at(code, cpython.code.lines) + cpython.header;
  uint64_t size = memory_u64(memory, body);
  struct line_table table = {.line = (uint32_t)word_at(code, cpython.code.first_line)};
  uint8_t bytes[512];
  if (size > TABLE_MOST) return (struct line_table){0};
  for (size_t done = 0; done < size; done += sizeof bytes) {
    size_t count = minimum(size - done, sizeof bytes);
    if (!memory_read(memory, body + BYTES_DATA + done, bytes, count)) return (struct line_table){0};
    for (size_t i = 0; i < count; i++) {
      if (bytes[i] & BEGINS_ENTRY && table.end > position) return table;
      take_byte(&table, bytes[i]);
    }
  }
  return table;
}

/* Where each thread has its own copy of the bytecode, the code object has their count and a list.
 */
static uint64_t bytecode_of(struct memory *memory, const struct frame_copy *frame, uint64_t address,
                            const char *code) {
  uint32_t copy = cpython.frame.copy ? (uint32_t)word_at(frame->bytes, cpython.frame.copy) : 0;
  if (!copy) return address + cpython.code.bytecode;
  return memory_u64(memory, word_at(code, cpython.code.copies) + (copy + UINT64_C(1)) * WORD);
}

/* A table can only be read from its start, and the outer frames are the same in most samples. */
static uint32_t line_at(struct walk *walk, const char *code, uint64_t fingerprint, int64_t offset) {
  static struct cache_entry lines[CACHED_LINES];
  uint32_t first_line = (uint32_t)word_at(code, cpython.code.first_line);
  if (offset == -CODE_UNIT) return first_line; /* before 3.13, it has yet to begin */
  uint64_t position = (uint64_t)offset / CODE_UNIT, place = hash_word(fingerprint, position);
  if (position >= word_at(code, cpython.header)) return 0;
  struct cache_key key = cache_key(&lines[place % CACHED_LINES], place, walk->sample.header.time);
  uint32_t line = (uint32_t)cache_get(key);
  if (line) return line;
  struct line_table table = read_lines(&walk->memory, code, (uint32_t)position);
  line = table.end && !table.line ? first_line : table.line; /* a module begins at line 0 */
  cache_put(key, line);
  return line;
}

/* ---- Functions ---- */

static struct text name_of(const struct source_request *request) {
  return (struct text){request->texts, request->name_size};
}

static struct text file_of(const struct source_request *request) {
  return (struct text){request->texts + request->name_size, request->file_size};
}

/* Returns a hash of the name and the file, or 0. */
static uint64_t read_texts(struct memory *memory, const char *code,
                           struct source_request *request) {
  struct text name = cpython_string_read(memory, word_at(code, cpython.code.name), request->texts,
                                         FUNCTION_TEXT_MAX);
  struct text file = cpython_string_read(memory, word_at(code, cpython.code.file),
                                         request->texts + name.size, FUNCTION_TEXT_MAX);
  if (!name.data || !file.data) return 0;
  request->name_size = (uint32_t)name.size;
  request->file_size = (uint32_t)file.size;
  return hash_bytes(hash_bytes(0, name.data, name.size), file.data, file.size) | 1;
}

static enum function_kind kind_of(struct text name, struct text file) {
  if (text_equals(name, text_of("Thread._bootstrap"))) return FUNCTION_THREAD_START;
  /* From 3.13 on, a frame of this name and file checks what an __init__ returns. */
  bool is_hidden = text_equals(name, text_of("__init__")) && text_equals(name, file);
  return is_hidden ? FUNCTION_HIDDEN : FUNCTION_PLAIN;
}

static uint64_t announce(struct walk *walk, const char *code, struct cache_key key,
                         struct source_request *request) {
  uint64_t texts = read_texts(&walk->memory, code, request);
  if (!texts) return 0;
  struct record_function *function = &request->function;
  *function =
      (struct record_function){.line = (uint32_t)word_at(code, cpython.code.first_line),
                               .last_line = read_lines(&walk->memory, code, UINT32_MAX).last_line};
  function->id = hash_word(hash_word(texts, function->line), function->last_line) * FUNCTION_KINDS +
                 kind_of(name_of(request), file_of(request));
  size_t size = offsetof(struct source_request, texts) + request->name_size + request->file_size;
  if (function_announce(*function, name_of(request), file_of(request), key.now) &&
      (text_has_prefix(file_of(request), "<") ||
       queue_send(&cpython_requests, &request->header, size)))
    cache_put(key, function->id);
  return function->id;
}

/* A freed object keeps its type, but a pointer or 0 replaces its count of references. The strings
 * that it pointed to may since have become the program's data. */
static bool is_alive(const char *code) {
  uint64_t count = word_at(code, 0);
  return word_at(code, cpython.header - WORD) == cpython.code_type &&
         (cpython.is_free_threaded || ((uint32_t)count && !(uint16_t)(count >> 32)));
}

/* Memory is soon used again, in just the same way, by a program that keeps making functions. From
 * 3.12 on, a code object has a serial number among its first fields. */
static uint64_t fingerprint_of(struct memory *memory, uint64_t address, const char *code,
                               struct source_request *scratch) {
  uint64_t hash = cpython.minor == OLDEST_MINOR ? read_texts(memory, code, scratch) : 0;
  return hash_bytes(hash_word(hash, address), code + cpython.header,
                    cpython.code.lines + WORD - cpython.header);
}

struct frame cpython_function_of_frame(struct walk *walk, const struct frame_copy *frame,
                                       struct source_request *scratch) {
  static struct cache_entry functions[CACHED_FUNCTIONS];
  struct memory *memory = &walk->memory;
  uint64_t address = object_of_reference(word_at(frame->bytes, cpython.frame.code));
  char code[CODE_SIZE_MOST + WORD];
  size_t size = maximum(cpython.code.lines, cpython.code.copies) + WORD;
  if (!memory_read(memory, address, code, size) || !is_alive(code)) return (struct frame){0};
  uint64_t fingerprint = fingerprint_of(memory, address, code, scratch);
  /* The answer may refer to source that was last reported half an ANNOUNCEMENT_LIFE before, so a
   * function is announced twice as often as the cache would have it. */
  uint64_t now = walk->sample.header.time, period = now / (ANNOUNCEMENT_LIFE / 2);
  struct cache_key key =
      cache_key(&functions[fingerprint % CACHED_FUNCTIONS], fingerprint + period, now);
  uint64_t id = cache_get(key) ?: announce(walk, code, key, scratch);
  uint64_t offset =
      word_at(frame->bytes, cpython.frame.instruction) - bytecode_of(memory, frame, address, code);
  return (struct frame){id, id ? line_at(walk, code, fingerprint, (int64_t)offset) : 0, FRAME_GUEST,
                        0};
}

uint64_t cpython_outside_function(struct walk *walk) {
  static struct cache_entry announced;
  bool has_started = memory_u32(&walk->memory, cpython.finalizing - WORD);
  struct text name = text_of(memory_u64(&walk->memory, cpython.finalizing) ? "(CPython's shutdown)"
                             : has_started ? "(CPython, outside Python code)"
                                           : "(CPython's start-up)");
  uint64_t now = walk->sample.header.time;
  struct record_function function = {.id = hash_bytes(0, name.data, name.size) | 1};
  struct cache_key key = cache_key(&announced, function.id, now);
  if (!cache_get(key) && function_announce(function, name, text_of(""), now)) cache_put(key, true);
  return function.id;
}
