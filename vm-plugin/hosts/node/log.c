#include "vm-plugin/hosts/node/log.h"

#include "protocol/base/containers.h"
#include "protocol/base/sandbox.h"
#include "vm-plugin/hosts/node/cache.h"
#include "vm-plugin/hosts/node/outside/names.h"
#include "vm-plugin/hosts/node/positions.h"

#include <errno.h>
#include <stdlib.h>

enum { FIELDS_MOST = 9, FUNCTIONS_LIMIT = 1 << 20, LINE_LIMIT = 4 << 20 };

/* Before Node 20, the KIND of the stub that enters an interpreted function. The jitdump has that
 * stub, and not the bytecode. */
enum { OLD_ENTRY_KIND = 2 };

/* V8 writes to it from one thread at a time. */
struct log {
  struct buffer line;      /* as much as has come */
  struct map functions;    /* a logged_function for the address of each SharedFunctionInfo */
  struct logged_code code; /* of the latest code-creation */
  uint64_t newest_script, cached_size;
  bool has_source_maps, adds_columns;
};

static uint64_t number_in(struct text field, unsigned base) {
  struct cursor cursor = cursor_over(field.data, field.size);
  return (uint64_t)positions_take_number(&cursor, base);
}

static void forget_functions(struct log *log) {
  for (struct map_walk walk = map_walk(&log->functions); map_next(&walk);) free(walk.value);
  map_free(&log->functions);
}

/* V8 does not log a function's death, so the dead pile up until their addresses are used again. */
static void put_function(struct log *log, uint64_t address, struct logged_function *function) {
  free(map_get_pointer(&log->functions, address));
  map_remove(&log->functions, address);
  if (log->functions.count >= FUNCTIONS_LIMIT) forget_functions(log);
  if (function && !map_put_pointer(&log->functions, address, function)) free(function);
}

/* A long name keeps its line and column: without those its file would pass for a part of the
 * function's name, and a data: URL there would not be hidden. */
static struct logged_function *make_function(struct text name) {
  struct text start = name;
  uint32_t number;
  if (name_take_last_number(&start, ':', &number)) name_take_last_number(&start, ':', &number);
  size_t kept = minimum(start.size, LOAD_MAX_NAME), place_size = name.size - start.size;
  struct logged_function *function = calloc(1, sizeof *function + kept + place_size + 1);
  if (!function) return NULL;
  memcpy(function->name, name.data, kept);
  memcpy(function->name + kept, name.data + start.size, place_size);
  return function;
}

/* code-creation,TAG,KIND,TIME,ADDRESS,SIZE,NAME,FUNCTION,TIER */
static void read_creation(struct log *log, const struct text *fields) {
  bool is_interpreted = !fields[8].size || text_has_prefix(fields[8], "~");
  log->code = (struct logged_code){.address = number_in(fields[4], 16),
                                   .size = number_in(fields[5], 10),
                                   .function = number_in(fields[7], 16)};
  log->code.wants_table =
      !is_interpreted || (log->adds_columns && number_in(fields[2], 10) == OLD_ENTRY_KIND);
  put_function(log, log->code.function, make_function(fields[6]));
}

/* code-source-info,ADDRESS,SCRIPT,START,END,POSITIONS,INLININGS,FUNCTIONS */
static void read_source_info(struct log *log, const struct text *fields) {
  struct logged_function *function = map_get_pointer(&log->functions, log->code.function);
  if (!function || number_in(fields[1], 16) != log->code.address) return;
  function->start = (uint32_t)number_in(fields[3], 10);
  function->end = (uint32_t)number_in(fields[4], 10);
  uint64_t script = number_in(fields[2], 10);
  if (script > log->newest_script) {
    log->newest_script = script;
    cache_add_script(&log->cached_size, function->end);
    log->code.wants_source_map = log->has_source_maps;
    if (strstr(function->name, " " V8_SOURCE_MAPS_FILE ":")) log->has_source_maps = true;
  }
  log->code.positions = fields[5];
  log->code.inlinings = fields[6];
  log->code.inlined = fields[7];
  positions_add(&log->functions, &log->code);
}

/* sfi-move,FROM,TO */
static void read_move(struct log *log, const struct text *fields) {
  struct logged_function *function = map_get_pointer(&log->functions, number_in(fields[1], 16));
  map_remove(&log->functions, number_in(fields[1], 16));
  put_function(log, number_in(fields[2], 16), function);
}

static void read_line(struct log *log, struct text line) {
  struct text fields[FIELDS_MOST];
  size_t count = 0;
  for (const char *at = line.data, *end = at + line.size; at <= end && count < FIELDS_MOST;
       count++) {
    const char *comma = memchr(at, ',', (size_t)(end - at)) ?: end;
    fields[count] = (struct text){at, (size_t)(comma - at)};
    at = comma + 1;
  }
  if (count == 9 && text_has_prefix(line, "code-creation,")) read_creation(log, fields);
  if (count == 8 && text_has_prefix(line, "code-source-info,")) read_source_info(log, fields);
  if (count == 3 && text_has_prefix(line, "sfi-move,")) read_move(log, fields);
}

/* V8 flushes after each line, so a line is read while what it tells of still holds. */
static ssize_t write_log(void *context, const char *bytes, size_t size) {
  if (sandbox_keeps_us_out()) return (ssize_t)size;
  struct log *log = context;
  int saved_errno = errno;
  for (struct cursor cursor = cursor_over(bytes, size); cursor.left;) {
    const char *end = memchr(cursor.at, '\n', cursor.left);
    struct text part = cursor_take(&cursor, end ? (size_t)(end - cursor.at) : cursor.left);
    if (log->line.size < LINE_LIMIT) buffer_add(&log->line, part.data, part.size);
    if (!end) break;
    cursor_u8(&cursor);
    if (log->line.size < LINE_LIMIT && !log->line.failed) read_line(log, buffer_text(&log->line));
    buffer_reset(&log->line);
  }
  errno = saved_errno;
  return (ssize_t)size;
}

static int close_log(void *context) {
  struct log *log = context;
  forget_functions(log);
  buffer_free(&log->line);
  free(log);
  return 0;
}

FILE *log_open(bool adds_columns) {
  struct log *log = calloc(1, sizeof *log);
  if (log) log->adds_columns = adds_columns;
  FILE *stream =
      log ? fopencookie(log, "w", (cookie_io_functions_t){.write = write_log, .close = close_log})
          : NULL;
  if (!stream) free(log);
  return stream;
}
