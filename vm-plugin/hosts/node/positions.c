#include "vm-plugin/hosts/node/positions.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "vm-plugin/hosts/node/outside/names.h"
#include "vm-plugin/hosts/node/script.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { WAITING_LIMIT = 96 << 20 };

/* V8 logs code just after it has dumped it; before Node 20, sometimes just before. */
#define LOG_LEAD SECOND
#define LOG_PATIENCE (50 * MILLISECOND)

/* The lines of some code; or else the source map of a file, with a hash of its name as the address.
 */
struct table {
  struct table *next;
  uint64_t address, size, time;
  uint32_t column;                     /* where the function begins */
  struct buffer lines, inlined, names; /* each points into the next */
  struct buffer source_map;
};

static struct table *_Atomic arrivals; /* the latest first */
static _Atomic size_t waiting_size;
static _Atomic uint64_t logged_at; /* when a function was last logged */

static size_t size_of(const struct table *table) {
  return sizeof *table + table->lines.capacity + table->inlined.capacity + table->names.capacity +
         table->source_map.capacity;
}

static void clear_table(struct table *table) {
  waiting_size -= size_of(table);
  buffer_free(&table->lines);
  buffer_free(&table->inlined);
  buffer_free(&table->names);
  buffer_free(&table->source_map);
}

static void free_table(struct table *table) {
  if (table) clear_table(table);
  free(table);
}

/* ---- The log's fields ---- */

static bool take_letter(struct cursor *cursor, char letter) {
  return cursor->left && *cursor->at == letter && cursor_u8(cursor);
}

int64_t positions_take_number(struct cursor *cursor, unsigned base) {
  static const char digits[] = "0123456789abcdef";
  bool is_negative = take_letter(cursor, '-');
  if (base == 16 && take_letter(cursor, '0')) take_letter(cursor, 'x');
  const char *start = cursor->at, *digit;
  uint64_t number = 0;
  for (; cursor->left && (digit = memchr(digits, *cursor->at, base)); cursor_u8(cursor))
    number = number * base + (uint64_t)(digit - digits);
  return is_negative || cursor->at == start ? -1 : (int64_t)number;
}

/* C<code offset>O<script offset>[I<inlining>], or F[<function>] and the same for where it was
 * inlined. What is missing is -1, and means the code's own function. */
struct entry {
  int64_t subject, offset, inlining;
};

static bool take_entry(struct cursor *cursor, char letter, struct entry *entry) {
  if (!take_letter(cursor, letter)) return false;
  entry->subject = positions_take_number(cursor, 10);
  entry->offset = take_letter(cursor, 'O') ? positions_take_number(cursor, 10) : -1;
  entry->inlining = take_letter(cursor, 'I') ? positions_take_number(cursor, 10) : -1;
  return true;
}

static void add_character(struct buffer *out, uint32_t code) {
  static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  int more = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  buffer_add(out, &(uint8_t){leads[more] | code >> 6 * more}, 1);
  while (more--) buffer_add(out, &(uint8_t){0x80 | (code >> 6 * more & 0x3f)}, 1);
}

static uint32_t take_character(struct cursor *cursor) {
  if (!take_letter(cursor, '\\')) return cursor_u8(cursor);
  char kind = (char)cursor_u8(cursor), digits[5] = {0};
  if (kind != 'x' && kind != 'u') return kind == 'n' ? '\n' : (uint8_t)kind;
  cursor_read(cursor, digits, kind == 'x' ? 2 : 4);
  return (uint32_t)strtoul(digits, NULL, 16);
}

/* The log spells out the bytes of a function's name, but the UTF-16 units of a file's. The result
 * is at most twice as long. */
static struct text add_unescaped(struct buffer *out, struct text text, bool is_file) {
  size_t start = out->size;
  for (struct cursor cursor = cursor_over(text.data, text.size); cursor.left;) {
    uint32_t code = take_character(&cursor);
    struct cursor ahead = cursor;
    uint32_t low = code >> 10 == 0xd800 >> 10 ? take_character(&ahead) : 0;
    if (low >> 10 == 0xdc00 >> 10) {
      code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
      cursor = ahead;
    }
    if (is_file)
      add_character(out, code);
    else
      buffer_add(out, &(uint8_t){code}, 1);
  }
  return (struct text){buffer_text(out).data + start, out->size - start};
}

/* ---- Making a table ---- */

/* A function that has positions in the code. */
struct member {
  const struct logged_function *logged; /* NULL if it is not known */
  struct guest_function function;
  struct script_lines lines;
  uint32_t first_line; /* in the script, which may be embedded in a file at any line */
};

struct making {
  struct memory memory;
  struct buffer members;   /* the code's own function, then the others */
  struct buffer member_of; /* a pointer for each inlining */
  struct table *table;
};

/* That the log and the heap agree on the function's column checks both. */
static void add_member(struct making *making, const struct map *functions, uint64_t address) {
  struct member member = {map_get_pointer(functions, address),
                          .function.name = text_of("(inlined)")};
  if (member.logged) {
    uint32_t column;
    v8_read_function(text_of(member.logged->name), &member.function);
    member.lines = script_lines_of(&making->memory, address);
    if (!script_locate(&making->memory, member.lines, member.logged->start, &member.first_line,
                       &column) ||
        (member.first_line && column + 1 != member.function.column))
      member.lines.count = 0;
  }
  buffer_add(&making->members, &member, sizeof member);
}

/* The room is reserved first, so that the names do not move. */
static bool copy_names(struct making *making) {
  struct buffer *names = &making->table->names;
  size_t size = 1;
  for (EACH_ITEM(struct member, member, making->members))
    size += member->function.name.size + 2 * member->function.file.size;
  if (making->members.failed || !buffer_reserve(names, size)) return false;
  for (EACH_ITEM(struct member, member, making->members)) {
    member->function.name = add_unescaped(names, member->function.name, false);
    member->function.file = add_unescaped(names, member->function.file, true);
  }
  return true;
}

static struct load_line line_of(struct making *making, struct entry entry) {
  const struct member *member = ITEMS(making->members, struct member);
  struct load_line result = {0};
  if (entry.inlining >= 0) {
    if ((size_t)entry.inlining >= ITEM_COUNT(making->member_of, size_t)) return result;
    member += ITEMS(making->member_of, size_t)[entry.inlining];
    result.inlined = ITEMS(making->table->inlined, struct inlined) + entry.inlining;
  }
  uint32_t line, column;
  if (!member->logged || entry.offset < member->logged->start ||
      entry.offset > member->logged->end ||
      !script_locate(&making->memory, member->lines, (uint64_t)entry.offset, &line, &column))
    return result;
  result.line = member->function.line + line - member->first_line;
  result.column = line > member->first_line
                      ? column + 1
                      : member->function.column + (uint32_t)entry.offset - member->logged->start;
  return result;
}

static bool add_inlinings(struct making *making, struct text field) {
  struct buffer *all = &making->table->inlined;
  struct entry entry;
  for (struct cursor cursor = cursor_over(field.data, field.size);
       take_entry(&cursor, 'F', &entry);) {
    size_t index = (size_t)entry.subject + 1;
    if (index >= ITEM_COUNT(making->members, struct member)) return false;
    struct inlined inlined = {.function = ITEMS(making->members, struct member)[index].function};
    buffer_add(&making->member_of, &index, sizeof index);
    buffer_add(all, &inlined, sizeof inlined);
  }
  if (all->failed || making->member_of.failed) return false;
  struct inlined *inlined = ITEMS(*all, struct inlined);
  for (struct cursor cursor = cursor_over(field.data, field.size); take_entry(&cursor, 'F', &entry);
       inlined++) {
    struct load_line call = line_of(making, entry);
    inlined->caller = call.inlined;
    inlined->call_line = call.line;
    inlined->call_column = call.column;
  }
  return true;
}

static void fill(struct making *making, const struct map *functions,
                 const struct logged_code *code) {
  memory_begin(&making->memory, NULL);
  add_member(making, functions, code->function);
  for (struct cursor cursor = cursor_over(code->inlined.data, code->inlined.size);
       take_letter(&cursor, 'S');)
    add_member(making, functions, (uint64_t)positions_take_number(&cursor, 16));
  if (!copy_names(making) || !add_inlinings(making, code->inlinings)) return;
  struct entry entry;
  for (struct cursor cursor = cursor_over(code->positions.data, code->positions.size);
       take_entry(&cursor, 'C', &entry);) {
    struct load_line line = line_of(making, entry);
    line.address = code->address + (uint64_t)entry.subject;
    buffer_add(&making->table->lines, &line, sizeof line);
  }
}

static void send(struct table made) {
  struct table *table = malloc(sizeof *table);
  waiting_size += size_of(&made);
  if (!table || waiting_size > WAITING_LIMIT) {
    clear_table(&made);
    free(table);
    return;
  }
  *table = made;
  table->next = arrivals;
  while (!atomic_compare_exchange_weak(&arrivals, &table->next, table)) continue;
}

static uint64_t key_of(struct text file) { return hash_bytes(0, file.data, file.size); }

static void send_source_map(struct text file, uint64_t address) {
  struct table table = {.time = UINT64_MAX};
  struct memory memory;
  memory_begin(&memory, NULL);
  if (file.size) script_add_inline_map(&memory, address, SOURCE_MAP_MAX_SIZE, &table.source_map);
  if (!table.source_map.size) return;
  table.address = key_of(add_unescaped(&table.names, file, true));
  send(table);
}

void positions_add(const struct map *functions, const struct logged_code *code) {
  const struct logged_function *logged = map_get_pointer(functions, code->function);
  struct guest_function function = {0};
  if (code->wants_source_map || code->wants_table)
    v8_read_function(text_of(logged->name), &function);
  if (code->wants_source_map) send_source_map(function.file, code->function);
  if (code->wants_table) {
    struct table table = {.address = code->address,
                          .size = code->size,
                          .time = clock_now(),
                          .column = function.column};
    struct making making = {.table = &table};
    if (code->positions.size) fill(&making, functions, code);
    buffer_free(&making.members);
    buffer_free(&making.member_of);
    send(table);
  }
  logged_at = clock_now();
}

/* ---- Picking it up ---- */

/* All under LOCK_UPKEEP. */
static struct map by_address; /* each a list, the earliest first */
static struct table *lines_in_use, *map_in_use;
static struct buffer name;

static void receive(void) {
  struct table *earliest = NULL;
  for (struct table *table = atomic_exchange(&arrivals, NULL), *next; table; table = next) {
    next = table->next;
    table->next = earliest;
    earliest = table;
  }
  for (struct table *table = earliest, *next; table; table = next) {
    struct table *last = map_get_pointer(&by_address, table->address);
    next = table->next;
    table->next = NULL;
    while (last && last->next) last = last->next;
    if (last)
      last->next = table;
    else if (!map_put_pointer(&by_address, table->address, table))
      free_table(table);
  }
}

/* Takes the first table for an address that was made at `time` or later. */
static struct table *take_table(uint64_t address, uint64_t size, uint64_t time) {
  receive();
  for (struct table *table; (table = map_get_pointer(&by_address, address)); free_table(table)) {
    bool is_stale = table->time < time;
    if (!is_stale && table->size != size) break;
    if (table->next)
      map_put_pointer(&by_address, address, table->next);
    else
      map_remove(&by_address, address);
    if (!is_stale) return table;
  }
  return NULL;
}

static void take_tables(const struct load *load, const struct meaning *meaning) {
  free_table(lines_in_use);
  free_table(map_in_use);
  for (;; usleep(200)) {
    bool is_logged = logged_at >= load->time;
    lines_in_use = take_table(load->address, load->size, load->time - LOG_LEAD);
    if (lines_in_use || (is_logged && meaning->category == CATEGORY_INTERPRETER) ||
        clock_now() > load->time + LOG_PATIENCE)
      break;
  }
  map_in_use = take_table(key_of(meaning->function.file), 0, 0);
}

void positions_amend(struct load *load) {
  struct meaning meaning = {.category = CATEGORY_JIT};
  if (!logged_at || !v8_read_name(load->name, &meaning) || !meaning.function.line) return;
  take_tables(load, &meaning);
  if (map_in_use) load->source_map = buffer_text(&map_in_use->source_map);
  if (lines_in_use && !meaning.function.column) {
    buffer_reset(&name);
    buffer_format(&name, "%.*s:%u", (int)load->name.size, load->name.data, lines_in_use->column);
    load->name = text_of(buffer_string(&name));
  }
  if (!lines_in_use || !lines_in_use->lines.size || lines_in_use->lines.failed) return;
  load->lines = ITEMS(lines_in_use->lines, struct load_line);
  load->line_count = ITEM_COUNT(lines_in_use->lines, struct load_line);
  load->has_stacks = true;
}
