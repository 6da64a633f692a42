#include "protocol/code_maps/jitdump.h"

#include "protocol/base/clock.h"

#include <limits.h>

enum {
  HEADER_MAX_SIZE = 4096,
  RECORD_LIMIT = 2 * CODE_MAX_SIZE,
  LINE_REACH = 1 << 16, /* how far outside its code the address of a line may lie */
  PADDING = 8,
  FRAGMENT_REACH = 16 << 10 /* how far behind a fragment's start the next load is sought */
};

#define IMPOSSIBLE_SIZE "a record has an impossible size"
#define LOAD_DELAY (10 * SECOND) /* the most by which a load follows its lines */

static struct jitdump_record broken(const char *problem) {
  return (struct jitdump_record){JITDUMP_BROKEN, .problem = problem};
}

static struct jitdump_record read_header(struct jitdump *dump, struct text bytes) {
  struct dump_header header;
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  if (!cursor_read(&cursor, &header, sizeof header))
    return (struct jitdump_record){JITDUMP_INCOMPLETE, .size = sizeof header};
  if (header.magic == __builtin_bswap32(DUMP_MAGIC)) return broken("it has the other byte order");
  if (header.magic != DUMP_MAGIC) return broken("it does not begin as a jitdump does");
  if (header.version > 2) return broken("its version is newer than 2");
  if (header.machine && header.machine != DUMP_MACHINE)
    return broken("it is for another processor");
  if (header.size < sizeof header || header.size > HEADER_MAX_SIZE)
    return broken("its header has an impossible size");
  if (bytes.size < header.size)
    return (struct jitdump_record){JITDUMP_INCOMPLETE, .size = header.size};
  dump->has_header = true;
  dump->has_own_clock = header.flags & DUMP_OWN_CLOCK;
  dump->pid = header.pid;
  return (struct jitdump_record){JITDUMP_NOTHING, .size = header.size};
}

static bool is_near(const struct load *load, const char *bytes) {
  uint64_t address;
  memcpy(&address, bytes, sizeof address);
  return address - (load->address - LINE_REACH) <= load->size + 2 * LINE_REACH;
}

/* Some writers put garbage, NULs and all, in place of a file's name. So a name only ends at a NUL
 * that is followed by another entry for this code, or by the end of the record. */
static struct text take_file(struct cursor *cursor, const struct load *load, bool is_last) {
  for (size_t size = 0; size < cursor->left; size++) {
    if (cursor->at[size]) continue;
    size_t rest = cursor->left - size - 1;
    if (is_last || (rest > sizeof(struct dump_line) && is_near(load, cursor->at + size + 1)))
      return (struct text){cursor_take(cursor, size + 1).data, size};
  }
  return cursor_take(cursor, SIZE_MAX);
}

/* The last name has nothing after it to show its end, but is mostly one that was there before. */
static struct text take_last_file(struct cursor *cursor, const struct load *load,
                                  const struct load_line *lines, size_t count) {
  for (size_t i = 0; i < count; i++) {
    struct text known = lines[i].file;
    if (cursor->left - known.size - 1 < PADDING && !memcmp(cursor->at, known.data, known.size + 1))
      return known;
  }
  return take_file(cursor, load, true);
}

static bool is_garbled(struct text file) {
  for (size_t i = 0; i < file.size; i++)
    if ((unsigned char)file.data[i] < ' ') return true;
  return false;
}

/* A garbled name still tells one file from another, and the first is the function's own. */
static void name_files(struct load_line *lines, size_t count) {
  struct text first = lines[0].file;
  for (size_t i = 0; i < count; i++) {
    struct text *file = &lines[i].file;
    if (file->size == 1 && *file->data == '\xff') { /* "as before" */
      *file = i ? lines[i - 1].file : text_of("");
    } else if (is_garbled(*file)) {
      if (file->size != first.size || memcmp(file->data, first.data, first.size) != 0)
        lines[i].line = 0;
      *file = text_of("");
    }
  }
}

/* Lines that were shifted leave the start of the code bare, and mostly run past its end. A table
 * that fits either way is taken to be like the one before it. */
static void find_bias(struct jitdump *dump, struct load *load) {
  int64_t first = INT64_MAX, last = INT64_MIN, size = (int64_t)load->size;
  for (size_t i = 0; i < load->line_count; i++) {
    int64_t offset = (int64_t)(load->lines[i].address - load->address);
    if (offset < first) first = offset;
    if (offset > last) last = offset;
  }
  if (first < DUMP_LINE_BIAS)
    dump->shifts_lines = false;
  else if (last > size && last <= size + DUMP_LINE_BIAS)
    dump->shifts_lines = true;
  load->line_bias = dump->shifts_lines ? DUMP_LINE_BIAS : 0;
}

static bool read_lines(struct jitdump *dump, struct load *load) {
  struct dump_lines fixed;
  struct cursor cursor = cursor_over(dump->debug_record.data, dump->debug_record.size);
  if (!cursor_read(&cursor, &fixed, sizeof fixed) || fixed.address != load->address) return true;
  dump->debug_record.size = 0;
  buffer_reset(&dump->lines);
  for (uint64_t i = 0; i < fixed.count; i++) {
    struct dump_line entry;
    if (!cursor_read(&cursor, &entry, sizeof entry)) return false;
    struct load_line line = {entry.address, entry.line, .column = entry.column};
    line.file = i + 1 < fixed.count
                    ? take_file(&cursor, load, false)
                    : take_last_file(&cursor, load, (struct load_line *)dump->lines.data, i);
    buffer_add(&dump->lines, &line, sizeof line);
    if (cursor.failed || dump->lines.failed) return false;
  }
  if (fixed.count) name_files((struct load_line *)dump->lines.data, fixed.count);
  load->lines = (const struct load_line *)dump->lines.data;
  load->line_count = fixed.count;
  find_bias(dump, load);
  return true;
}

static void read_unwinding(struct jitdump *dump, struct cursor *cursor) {
  struct dump_unwinding fixed;
  buffer_reset(&dump->eh_frame);
  if (cursor_read(cursor, &fixed, sizeof fixed) && fixed.size <= cursor->left &&
      fixed.index_size < fixed.size)
    buffer_add(&dump->eh_frame, cursor->at, fixed.size - fixed.index_size);
}

static void take_unwinding(struct jitdump *dump, struct load *load) {
  if (!dump->eh_frame.failed) load->eh_frame = buffer_text(&dump->eh_frame);
  load->eh_frame_address = load->address + load->size + -load->size % DUMP_UNWINDING_ALIGNMENT;
  dump->eh_frame.size = 0;
}

static enum jitdump_kind check_range(const struct load *load) {
  return load->size == 0                              ? JITDUMP_NOTHING
         : load->address + load->size < load->address ? JITDUMP_DAMAGED
         : load->size > CODE_MAX_SIZE                 ? JITDUMP_TOO_BIG
                                                      : JITDUMP_LOAD;
}

static enum jitdump_kind read_load(struct jitdump *dump, struct cursor *cursor,
                                   struct jitdump_record *record) {
  struct dump_load fixed;
  if (!cursor_read(cursor, &fixed, sizeof fixed) || fixed.size >= cursor->left)
    return JITDUMP_DAMAGED;
  /* The code ends the record, unless that was padded: it then follows the name at once. */
  size_t room = cursor->left - fixed.size - 1, length = strnlen(cursor->at, room);
  struct load *load = &record->load;
  load->address = fixed.address;
  load->size = fixed.size;
  load->pid = fixed.pid;
  dump->last_load = fixed;
  load->name = (struct text){cursor->at, length};
  cursor_take(cursor, (room - length < PADDING ? length : room) + 1);
  load->bytes = cursor_take(cursor, fixed.size);
  enum jitdump_kind kind = check_range(load);
  record->lines_size = dump->debug_record.size;
  if (kind == JITDUMP_LOAD) record->has_lost_lines = !read_lines(dump, load);
  return kind;
}

static enum jitdump_kind read_move(struct cursor *cursor, struct jitdump_record *record) {
  struct dump_move fixed;
  if (!cursor_read(cursor, &fixed, sizeof fixed)) return JITDUMP_DAMAGED;
  record->old_address = fixed.old_address;
  record->load.address = fixed.address;
  record->load.size = fixed.size;
  record->load.pid = fixed.pid;
  return JITDUMP_MOVE;
}

static bool is_sound(const struct dump_prefix *prefix) {
  return prefix->kind <= DUMP_UNWINDING && prefix->size >= sizeof *prefix &&
         prefix->size <= RECORD_LIMIT;
}

static bool can_follow(struct text bytes, size_t at, const struct dump_prefix *before) {
  struct dump_prefix next;
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  cursor_take(&cursor, at);
  return cursor_read(&cursor, &next, sizeof next) && is_sound(&next) &&
         next.time - before->time < LOAD_DELAY;
}

/* V8 14 may miscount a line table that names two files, which would put all later records out of
 * step. Returns where the next record begins, which may need more bytes than were given. */
static size_t size_of_lines(struct text bytes, const struct dump_prefix *prefix) {
  struct dump_lines fixed;
  if (bytes.size < prefix->size + sizeof *prefix) return prefix->size + sizeof *prefix;
  if (can_follow(bytes, prefix->size, prefix)) return prefix->size;
  size_t reach = prefix->size + (size_t)PATH_MAX;
  struct cursor cursor = cursor_over(bytes.data, text_cut(bytes, reach).size);
  cursor_read(&cursor, &fixed, sizeof fixed);
  for (uint64_t i = 0; i < fixed.count && !cursor.failed; i++) {
    cursor_take(&cursor, sizeof(struct dump_line));
    cursor_take(&cursor, strnlen(cursor.at, cursor.left) + 1);
  }
  size_t end = (size_t)(cursor.at - bytes.data);
  if (cursor.failed || cursor.left < PADDING + sizeof *prefix)
    return bytes.size < reach ? bytes.size + 1 : prefix->size;
  for (size_t at = end; at < end + PADDING; at++)
    if (can_follow(bytes, at, prefix)) return at;
  return prefix->size;
}

static bool is_like_last_load(const struct jitdump *dump, const struct dump_load *load) {
  return load->prefix.kind == DUMP_LOAD && is_sound(&load->prefix) &&
         load->pid == dump->last_load.pid && load->address && load->mapped_at == load->address &&
         load->size < load->prefix.size;
}

/* A forked child may write its copy of a stdio buffer to its parent's file, as CPython's does.
 * Those bytes are then there twice, and the second time they begin within a record. That shows by a
 * load inside what should be one record. Returns whether it has set `record` to pass over a
 * fragment. */
static bool find_fragment(struct jitdump *dump, struct text bytes, const struct dump_prefix *prefix,
                          struct jitdump_record *record) {
  const struct dump_load *last = &dump->last_load;
  bool is_blank = !prefix->kind && !prefix->size && !prefix->time;
  bool is_in_step = is_sound(prefix) &&
                    (prefix->kind == DUMP_LINES || prefix->time - last->prefix.time < LOAD_DELAY);
  if (!last->pid || is_blank || is_in_step) return false;
  bool has_size = prefix->size >= (prefix->kind <= DUMP_MOVE ? sizeof *last : sizeof *prefix);
  size_t reach = has_size && prefix->size < FRAGMENT_REACH ? prefix->size : FRAGMENT_REACH;
  struct dump_load load;
  for (size_t at = 0; at < reach && at + sizeof load <= bytes.size; at++) {
    memcpy(&load, bytes.data + at, sizeof load);
    if (!is_like_last_load(dump, &load)) continue;
    if (!at) return false;
    dump->debug_record.size = dump->eh_frame.size = 0;
    *record = (struct jitdump_record){
        load.index > last->index + 1 ? JITDUMP_DAMAGED : JITDUMP_NOTHING, .size = at};
    return true;
  }
  /* The load may be in bytes that were not given, or are not written yet. */
  *record = (struct jitdump_record){JITDUMP_INCOMPLETE, .size = bytes.size + 1,
                                    .problem = has_size ? NULL : IMPOSSIBLE_SIZE};
  return bytes.size < reach;
}

struct jitdump_record jitdump_next(struct jitdump *dump, struct text bytes) {
  if (!dump->has_header) return read_header(dump, bytes);
  struct dump_prefix prefix;
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  if (!cursor_read(&cursor, &prefix, sizeof prefix))
    return (struct jitdump_record){JITDUMP_INCOMPLETE, .size = sizeof prefix};
  struct jitdump_record fragment;
  if (find_fragment(dump, bytes, &prefix, &fragment)) return fragment;
  if (prefix.size < sizeof prefix) return broken(IMPOSSIBLE_SIZE);
  if (prefix.kind == DUMP_LINES && prefix.size <= RECORD_LIMIT)
    prefix.size = (uint32_t)size_of_lines(bytes, &prefix);
  struct jitdump_record record = {JITDUMP_NOTHING, prefix.size,
                                  .load.time = dump->has_own_clock ? 0 : prefix.time};
  if (prefix.size > RECORD_LIMIT || prefix.size > bytes.size) {
    record.kind = prefix.size > RECORD_LIMIT ? JITDUMP_TOO_BIG : JITDUMP_INCOMPLETE;
    return record;
  }
  cursor = cursor_over(bytes.data, prefix.size);
  switch (prefix.kind) {
  case DUMP_LOAD:
    record.kind = read_load(dump, &cursor, &record);
    take_unwinding(dump, &record.load);
    break;
  case DUMP_UNWINDING: read_unwinding(dump, &cursor); break;
  case DUMP_MOVE: record.kind = read_move(&cursor, &record); break;
  case DUMP_CLOSE: record.kind = JITDUMP_CLOSE; break;
  case DUMP_LINES:
    buffer_reset(&dump->debug_record);
    buffer_add(&dump->debug_record, bytes.data, prefix.size);
    break;
  default: break;
  }
  return record;
}

void jitdump_unread(struct jitdump *dump, const struct jitdump_record *record) {
  dump->debug_record.size = record->lines_size;
  dump->eh_frame.size = record->load.eh_frame.size;
}

void jitdump_free(struct jitdump *dump) {
  buffer_free(&dump->debug_record);
  buffer_free(&dump->eh_frame);
  buffer_free(&dump->lines);
  *dump = (struct jitdump){0};
}
