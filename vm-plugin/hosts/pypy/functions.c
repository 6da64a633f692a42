#include "vm-plugin/hosts/pypy/functions.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/kit/definitions.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

/* ---- Reading PyPy's heap from outside the interpreter ----
 *
 * The collector may be moving or unmapping what we read, so the kernel makes every copy, and the
 * caller checks what it gets. */

enum { OBJECTS_AT_ONCE = MEMORY_PAGE / WORD };

static int ends[2];
static struct memory reader;

struct memory *heap_open(void) {
  if (!reader.pipe && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) memory_begin(&reader, ends);
  return reader.pipe ? &reader : NULL;
}

/* Replaces each of up to OBJECTS_AT_ONCE addresses with the word at that address plus `offset`, or
 * with 0 if it is 0 or that cannot be read. It takes far fewer system calls than reading each. */
static void heap_gather(struct memory *heap, uint64_t *addresses, size_t count, uint64_t offset) {
  static const uint64_t zero;
  struct iovec sources[OBJECTS_AT_ONCE];
  uint64_t words[OBJECTS_AT_ONCE];
  for (size_t i = 0; i < count; i++)
    sources[i] =
        (struct iovec){addresses[i] ? (void *)(addresses[i] + offset) : (void *)&zero, WORD};
  ssize_t size = writev(ends[1], sources, (int)count);
  size_t done = size > 0 && read(ends[0], words, (size_t)size) == size ? (size_t)size / WORD : 0;
  for (size_t i = 0; i < count; i++)
    addresses[i] = i < done ? words[i] : addresses[i] ? memory_u64(heap, addresses[i] + offset) : 0;
}

/* Appends a string's bytes. */
static bool heap_add_string(struct memory *heap, uint64_t string, struct buffer *bytes) {
  struct pypy_string header;
  memory_read(heap, string, &header, sizeof header);
  if (header.type != pypy.string_type || header.length > STRING_MOST) return false;
  if (!header.length) return true;
  void *room = buffer_extend(bytes, header.length);
  return room && memory_read(heap, string + sizeof header, room, header.length);
}

/* ---- Functions ---- */

enum { ROOM = 8 << 20, NUMBERS_MOST = 1 << 17 };

static struct map by_id, by_number;
static size_t bytes_kept;

/* Where each code object was in PyPy's list of them when that was last read, counting from 1. */
static struct map places;
static uint64_t highest_listed, listed_at;
static bool has_listed; /* since pypy_functions_trim */

struct position pypy_function_lines(const struct python_function *function, uint32_t from,
                                    uint32_t to) {
  struct position lines = {function->id, 0, 0};
  const struct line_run *runs = function->runs;
  for (size_t i = PARTITION_POINT(at, function->run_count, runs[at].end <= from);
       i < function->run_count && (i == 0 || runs[i - 1].end <= to); i++) {
    if (runs[i].line && (!lines.line || runs[i].line < lines.line)) lines.line = runs[i].line;
    if (runs[i].line > lines.last_line) lines.last_line = runs[i].line;
  }
  return lines;
}

/* Returns how many runs the table has, and writes them unless `runs` is NULL. */
static size_t read_runs(struct text table, uint32_t first_line, struct line_run *runs) {
  if (!pypy.code_lines) return 0;
  struct line_reader lines = line_reader_begin(pypy.line_format, first_line);
  struct line_run last = {0};
  size_t count = 0;
  for (size_t i = 0; i <= table.size; i++) {
    if (i < table.size && !line_reader_take(&lines, (uint8_t)table.data[i])) continue;
    struct line_run run = i < table.size ? lines.run : line_reader_rest(&lines);
    if (run.end == last.end) continue;
    count += !count || run.line != last.line;
    last = run;
    if (runs) runs[count - 1] = run;
  }
  return count;
}

struct python_function *pypy_function_by_id(uint64_t id) {
  return map_get_pointer(&by_id, id);
}

struct python_function *pypy_function_make(const struct text parts[PART_COUNT], uint32_t line) {
  uint64_t id = line;
  size_t size = sizeof(struct python_function);
  for (size_t i = 0; i < PART_COUNT; i++) {
    for (size_t done = 0; done < parts[i].size; done += HASHED_PIECE) {
      size_t left = parts[i].size - done;
      id = hash_bytes(id, parts[i].data + done, left < HASHED_PIECE ? left : HASHED_PIECE);
    }
    size += parts[i].size;
  }
  id |= 1;
  struct python_function *function = pypy_function_by_id(id);
  if (function) return function;
  size_t run_count = read_runs(parts[PART_LINES], line, NULL);
  size += run_count * sizeof(struct line_run);
  function = malloc(size);
  if (!function || !map_put_pointer(&by_id, id, function)) {
    free(function);
    return NULL;
  }
  bytes_kept += size;
  *function = (struct python_function){.id = id, .line = line, .run_count = run_count};
  read_runs(parts[PART_LINES], line, function->runs);
  char *at = (char *)(function->runs + run_count);
  for (size_t i = 0; i < PART_COUNT; at += parts[i++].size)
    function->parts[i] = (struct text){memcpy(at, parts[i].data, parts[i].size), parts[i].size};
  uint32_t last_line = pypy_function_lines(function, 0, INT32_MAX).last_line;
  function->last_line = last_line && last_line < line ? line : last_line;
  return function;
}

/* The collector changes a live object's pointers before it reuses what they pointed to. A dead
 * object can look whole and point to the program's data, so the caller must rule that out. */
static struct python_function *copy(struct memory *heap, uint64_t number, uint64_t code) {
  if (!code || pypy_code_number(heap, code) != number) return NULL;
  uint32_t line = memory_u32(heap, code + pypy.code_first_line);
  struct buffer bytes[PART_COUNT] = {0};
  struct text parts[PART_COUNT];
  bool is_whole = true;
  for (enum function_part i = 0; i < PART_COUNT; i++) {
    uint64_t field = code + field_of_part(i), string = memory_u64(heap, field);
    if (field_of_part(i))
      is_whole &= heap_add_string(heap, string, &bytes[i]) && memory_u64(heap, field) == string;
    parts[i] = buffer_text(&bytes[i]);
  }
  is_whole &= pypy_code_number(heap, code) == number;
  struct python_function *function = is_whole ? pypy_function_make(parts, line) : NULL;
  for (size_t i = 0; i < PART_COUNT; i++) buffer_free(&bytes[i]);
  return function;
}

static void list_code_objects(struct memory *heap) {
  has_listed = true;
  listed_at = clock_now();
  map_free(&places);
  uint64_t array = pypy.code_objects ? memory_u64(heap, pypy.code_objects) : 0;
  uint64_t length = memory_u64(heap, array + offsetof(struct pypy_array, length));
  for (size_t done = 0; done < length && length <= CODE_OBJECTS_MOST; done += OBJECTS_AT_ONCE) {
    uint64_t codes[OBJECTS_AT_ONCE], numbers[OBJECTS_AT_ONCE];
    size_t count = length - done < OBJECTS_AT_ONCE ? length - done : OBJECTS_AT_ONCE;
    memory_read(heap, array + sizeof(struct pypy_array) + done * WORD, codes, count * WORD);
    heap_gather(heap, codes, count, WORD);
    heap_gather(heap, memcpy(numbers, codes, count * WORD), count, pypy.code_number);
    for (size_t i = 0; i < count; i++) {
      if (!numbers[i] || numbers[i] > UINT32_MAX) continue;
      map_put(&places, numbers[i], done + i + 1);
      if (numbers[i] > highest_listed) highest_listed = numbers[i];
    }
  }
}

/* What the weak reference at that place leads to now, or 0. */
static uint64_t listed_code(struct memory *heap, uint64_t place) {
  uint64_t items = memory_u64(heap, pypy.code_objects) + sizeof(struct pypy_array);
  return memory_u64(heap, memory_u64(heap, items + (place - 1) * WORD) + WORD);
}

static struct python_function *copy_listed(struct memory *heap, uint64_t number) {
  uint64_t place = map_get(&places, number), code = place ? listed_code(heap, place) : 0;
  struct python_function *function = copy(heap, number, code);
  return function && listed_code(heap, place) == code ? function : NULL;
}

/* Numbers only grow, so one that the last listing lacked is of an object that has died, unless a
 * sample has met it since: a listing misses what the collector moves meanwhile. */
static bool is_worth_listing(uint64_t number, uint64_t met_at) {
  return !has_listed && (number > highest_listed || map_get(&places, number) ||
                         met_at > listed_at || clock_now() - listed_at > SECOND);
}

/* `code` is 0, or alive, or was alive when the signal handler worked out its `id`. */
static struct python_function *find(uint64_t number, uint64_t code, uint64_t id, uint64_t met_at) {
  struct python_function *function = map_get_pointer(&by_number, number);
  struct memory *heap = function || !number ? NULL : heap_open();
  if (!heap) return function;
  function = copy(heap, number, code);
  if (!function || (id && function->id != id)) function = copy_listed(heap, number);
  if (!function && is_worth_listing(number, met_at)) {
    list_code_objects(heap);
    function = copy_listed(heap, number);
  }
  if (function) map_put_pointer(&by_number, number, function);
  return function;
}

struct python_function *pypy_function_by_number(uint64_t number, uint64_t code) {
  return find(number, code, 0, 0);
}

static void describe_as(const struct python_function *function, uint64_t id,
                        struct buffer *records) {
  struct text name = function->parts[PART_NAME], file = function->parts[PART_FILE];
  struct record_function record = {.id = id,
                                   .same_as = id == function->id ? 0 : function->id,
                                   .source = definition_report_source(file, name, function->line),
                                   .line = function->line,
                                   .last_line = function->last_line};
  record_add_function(records, record, name, file);
}

void pypy_function_describe(const struct python_function *function, struct buffer *records) {
  describe_as(function, function->id, records);
}

void pypy_function_answer(const struct function_request *request) {
  uint64_t code = request->function ? request->code : 0;
  const struct python_function *function =
      find(request->number, code, request->function, request->header.time);
  struct python_function collected = {.id = request->function, .line = request->line};
  if (!function) function = pypy_function_by_id(request->function);
  if (!function && request->function) {
    struct text name = {request->texts, request->sizes[PART_NAME]};
    collected.parts[PART_NAME] = name;
    collected.parts[PART_FILE] = (struct text){name.data + name.size, request->sizes[PART_FILE]};
    function = &collected;
  }
  if (!function) {
    request_retry(request);
    return;
  }
  struct buffer records = {0};
  describe_as(function, function->id, &records);
  describe_as(function, request->id, &records);
  report_retained(request->id, RETAIN_WHILE_ROOM, &records);
  buffer_free(&records);
}

void pypy_functions_trim(void) {
  for (size_t i = 0; reader.pipe && i < 2; i++) close(ends[i]);
  reader.pipe = NULL;
  source_files_forget();
  has_listed = false;
  if (bytes_kept < ROOM && by_number.count < NUMBERS_MOST) return;
  for (size_t i = 0; i < by_id.capacity; i++) free((void *)(uintptr_t)by_id.entries[i].value);
  map_free(&by_id);
  map_free(&by_number);
  bytes_kept = 0;
}
