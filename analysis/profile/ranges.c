#include "analysis/profile/ranges.h"

#include "analysis/machine/instruction.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
  ROOM = 8 << 20, /* for the bytes of one process in one file; past it, samples go to pages */
  /* Code that goes on where we may not follow it, as after a call, joins what begins this near. */
  REACH = 64,
  NAME_SIZE = 48
};

enum { IS_KNOWN = 1, STARTS_INSTRUCTION = 2, ENDS_CALL = 4, GOES_ON = 8 };

static uint64_t end_of(const struct code_range *range) { return range->start + range->bytes.size; }

static unsigned marks_at(const struct code_range *range, uint64_t address) {
  uint64_t offset = address - range->start;
  return offset < range->marks.size ? (unsigned char)range->marks.data[offset] : 0;
}

static uint64_t reach_of(const struct code_range *range) {
  return end_of(range) + (marks_at(range, end_of(range) - 1) & GOES_ON ? REACH : 0);
}

/* ---- The instructions in a snippet ---- */

struct snippet_search {
  const struct snippet *snippet;
  char bytes[SNIPPET_MAX_SIZE], marks[SNIPPET_MAX_SIZE];
  uint16_t pending[SNIPPET_MAX_SIZE]; /* offsets; an instruction adds one at most */
  size_t pending_count;
};

/* No compiler makes the instruction that two zeros spell. */
static void follow_run(struct snippet_search *search, size_t at) {
  const struct snippet *snippet = search->snippet;
  while (at < snippet->size && !search->marks[at]) {
    const char *bytes = snippet->bytes + at;
    struct instruction found = instruction_decode(bytes, snippet->size - at, snippet->address + at);
    if (!found.valid || (found.size > 1 && !bytes[0] && !bytes[1])) return;
    bool falls_through = found.flow == FLOW_NEXT || found.flow == FLOW_BRANCH;
    memcpy(search->bytes + at, bytes, found.size);
    search->marks[at] = STARTS_INSTRUCTION;
    for (size_t end = at + found.size; at < end; at++) search->marks[at] |= IS_KNOWN;
    if (falls_through) search->marks[at - 1] |= GOES_ON;
    if (found.flow == FLOW_CALL) search->marks[at - 1] |= GOES_ON | ENDS_CALL;
    if (found.target - snippet->address < snippet->size && found.flow != FLOW_CALL)
      search->pending[search->pending_count++] = (uint16_t)(found.target - snippet->address);
    if (!falls_through || found.is_system_call) return;
  }
}

/* What the instruction at `address` leads to, as a range that points into `search`. */
static struct code_range follow(struct snippet_search *search, uint64_t address) {
  size_t start = 0, end = search->snippet->size;
  memset(search->bytes, BYTE_NOT_COPIED, sizeof search->bytes);
  follow_run(search, address - search->snippet->address);
  while (search->pending_count) follow_run(search, search->pending[--search->pending_count]);
  while (start < end && !search->marks[start]) start++;
  while (start < end && !search->marks[end - 1]) end--;
  return (struct code_range){search->snippet->address + start,
                             {search->bytes + start, .size = end - start},
                             .marks = {search->marks + start, .size = end - start}};
}

static bool is_in_snippet(const struct code_range *range, const struct snippet *snippet) {
  uint64_t end = minimum(end_of(range), snippet->address + snippet->size);
  for (uint64_t at = maximum(range->start, snippet->address); at < end; at++)
    if (marks_at(range, at) &&
        range->bytes.data[at - range->start] != snippet->bytes[at - snippet->address])
      return false;
  return true;
}

/* ---- Growing and joining ---- */

static struct code_range *create(struct range_set *set, uint64_t start, uint64_t time) {
  struct tables *tables = set->process->tables;
  struct code_range *range = tables_copy(
      tables, &(struct code_range){start, .born = time, .died = FOREVER, .is_changed = true},
      sizeof *range);
  if (range && tables_append(tables, &set->all, (const void *)&range, sizeof(struct code_range *)))
    return range;
  free(range);
  return NULL;
}

static struct code_range *page_at(struct range_set *set, uint64_t address, uint64_t time) {
  uint64_t number = address / SNIPPET_PAGE;
  struct code_range *page = map_get_pointer(&set->pages, number);
  if (!page && (page = create(set, number * SNIPPET_PAGE, time)))
    tables_check_memory(set->process->tables, map_put_pointer(&set->pages, number, page));
  return page;
}

/* Puts `before` and `after` bytes of `filler` around the contents. */
static bool pad(struct buffer *buffer, size_t before, size_t after, int filler) {
  size_t size = buffer->size;
  if (!(before + after)) return true;
  if (!buffer_extend(buffer, before + after)) return false;
  memmove(buffer->data + before, buffer->data, size);
  memset(buffer->data, filler, before);
  memset(buffer->data + before + size, filler, after);
  return true;
}

static void add_part(struct range_set *set, struct code_range *range,
                     const struct code_range *part) {
  size_t before = minus(range->start, part->start), after = minus(end_of(part), end_of(range));
  if (!tables_check_memory(set->process->tables,
                           pad(&range->bytes, before, after, BYTE_NOT_COPIED) &&
                               pad(&range->marks, before, after, 0))) {
    range->bytes.size = range->marks.size = 0;
    return;
  }
  range->start -= before;
  range->is_changed = true;
  set->size += before + after;
  range_copy_into(part, range->start, range->bytes.data, range->bytes.size);
  for (size_t i = 0, offset = part->start - range->start; i < part->marks.size; i++)
    range->marks.data[offset + i] = (char)(range->marks.data[offset + i] | part->marks.data[i]);
}

static void absorb(struct range_set *set, struct code_range *range, struct code_range *part) {
  add_part(set, range, part);
  range->born = minimum(range->born, part->born);
  if (!range->lineage) range->lineage = part->lineage;
  part->whole = range;
  set->size -= part->bytes.size;
  range_erase(set, part);
  buffer_free(&part->bytes);
  buffer_free(&part->marks);
}

/* The index of the first living range that ends after `address`. */
static size_t first_after(const struct range_set *set, uint64_t address) {
  struct code_range *const *living = ITEMS(set->living, struct code_range *);
  return PARTITION_POINT(i, ITEM_COUNT(set->living, struct code_range *),
                         end_of(living[i]) <= address);
}

static struct code_range *living_at(const struct range_set *set, uint64_t address) {
  size_t at = first_after(set, address);
  if (at == ITEM_COUNT(set->living, struct code_range *)) return NULL;
  struct code_range *range = ITEMS(set->living, struct code_range *)[at];
  return range->start <= address ? range : NULL;
}

static void end_range(struct code_range *range, struct code_range *next,
                      const struct snippet *snippet, uint64_t time) {
  range->died = time;
  range->is_changed = true;
  struct text bytes = {snippet->bytes, snippet->size};
  if (range_compare(range, snippet->address, bytes) == CODE_DIFFERS) return;
  range->successor = next;
  if (!range->lineage) range->lineage = range->start;
  if (!next->lineage) next->lineage = range->lineage;
}

bool range_was_replaced(struct code_range *range) {
  struct code_range *last = range;
  while (last->successor) last = range_whole(last->successor);
  if (range->successor) range->successor = last;
  return last->died != FOREVER;
}

/* Makes one living range of `found` and its neighbours, and ends those that have changed. */
static struct code_range *join(struct range_set *set, const struct code_range *found,
                               const struct snippet *snippet, uint64_t time) {
  const size_t pointer = sizeof(struct code_range *);
  if (!tables_check_memory(set->process->tables, buffer_reserve(&set->living, pointer)))
    return NULL;
  struct code_range **living = ITEMS(set->living, struct code_range *), *range = NULL;
  size_t count = set->living.size / pointer, first = first_after(set, found->start), end;
  while (first > 0 && reach_of(living[first - 1]) > found->start) first--;
  for (end = first; end < count && living[end]->start < reach_of(found); end++)
    if (!range && is_in_snippet(living[end], snippet)) range = living[end];
  if (!range && !(range = create(set, found->start, time))) return NULL;
  for (size_t i = first; i < end; i++) {
    if (!is_in_snippet(living[i], snippet))
      end_range(living[i], range, snippet, time);
    else if (living[i] != range)
      absorb(set, range, living[i]);
  }
  add_part(set, range, found);
  memmove((void *)(living + first + 1), (const void *)(living + end), (count - end) * pointer);
  living[first] = range;
  set->living.size = (count - (end - first) + 1) * pointer;
  set->process->epoch = 0; /* a call may now lie in another range */
  return range;
}

struct code_range *ranges_add_instruction(struct range_set *set, uint64_t address, uint64_t time,
                                          const struct snippet *snippet) {
  if (!snippet || address - snippet->address >= snippet->size) return page_at(set, address, time);
  struct code_range *range = living_at(set, address);
  if (range && marks_at(range, address) & STARTS_INSTRUCTION && is_in_snippet(range, snippet))
    return range;
  struct snippet_search search = {.snippet = snippet};
  struct code_range found = follow(&search, address);
  return found.bytes.size && set->size < ROOM ? join(set, &found, snippet, time)
                                              : page_at(set, address, time);
}

struct code_range *ranges_add_call(struct range_set *set, uint64_t address, uint64_t time) {
  struct code_range *range = living_at(set, address);
  return range && marks_at(range, address) & ENDS_CALL ? range : page_at(set, address, time);
}

/* ---- Comparing with announced code ---- */

enum likeness range_compare(const struct code_range *range, uint64_t address, struct text bytes) {
  enum likeness likeness = CODE_IS_SAME;
  uint64_t end = minimum(end_of(range), address + bytes.size);
  for (uint64_t at = maximum(range->start, address); at < end; at++) {
    if (!(marks_at(range, at) & STARTS_INSTRUCTION)) continue;
    const char *own = range->bytes.data + (at - range->start), *other = bytes.data + (at - address);
    size_t size = minimum(instruction_decode(own, end_of(range) - at, at).size, end - at);
    if (memcmp(own, other, size) == 0) continue;
    if (!instruction_is_relocated(own, other, size)) return CODE_DIFFERS;
    likeness = CODE_IS_RELOCATED;
  }
  return likeness;
}

void range_copy_into(const struct code_range *range, uint64_t address, char *bytes, size_t size) {
  uint64_t end = minimum(end_of(range), address + size);
  for (uint64_t at = maximum(range->start, address); at < end; at++)
    if (marks_at(range, at)) bytes[at - address] = range->bytes.data[at - range->start];
}

/* ---- Rows ---- */

void range_read_flow(struct range_set *set, const struct code_range *range,
                     struct control_flow *flow) {
  struct buffer regions = {0};
  for (uint32_t at = 1; at < range->marks.size; at++) {
    struct flow_region region = {at, range->marks.data[at] ? REGION_UNDIVIDED : REGION_DATA};
    if (!range->marks.data[at] != !range->marks.data[at - 1])
      buffer_add(&regions, &region, sizeof region);
  }
  struct flow_code code = {buffer_text(&range->bytes), range->start,
                           ITEMS(regions, struct flow_region),
                           .region_count = ITEM_COUNT(regions, struct flow_region)};
  tables_check_memory(set->process->tables, !regions.failed && control_flow_read(flow, &code));
  buffer_free(&regions);
}

void range_erase(struct range_set *set, struct code_range *range) {
  struct tables *tables = set->process->tables;
  range->is_changed = true;
  if (!range->row) return;
  TABLES_RUN(tables, DELETE_CODE, sql_integer(range->row));
  TABLES_RUN(tables, DELETE_CODE_VERSIONS, sql_integer(range->row));
  TABLES_RUN(tables, DELETE_REFERENCES, sql_integer(range->row));
  TABLES_RUN(tables, DELETE_FUNCTION, sql_integer(range->own_function));
}

static void write_name(char *name, const struct code_range *range, uint64_t address) {
  (void)snprintf(name, NAME_SIZE, "unknown code %s 0x%" PRIx64,
                 range->bytes.size ? "at" : "in page", address);
}

static void write_function(struct range_set *set, struct code_range *range) {
  struct tables *tables = set->process->tables;
  char name[NAME_SIZE];
  bool is_fresh;
  write_name(name, range, range->lineage ?: range->start);
  if (!range->lineage && !range->own_function)
    range->own_function = tables_new_row(tables, ROW_FUNCTION);
  range->function = range->lineage ? tables_row(tables, ROW_FUNCTION,
                                                hash_string(set->process->serial, name), &is_fresh)
                                   : range->own_function;
  TABLES_RUN(tables, PUT_FUNCTION, sql_integer(range->function), sql_text(text_of(name)), SQL_NULL,
             SQL_NULL, SQL_NULL, SQL_NULL, SQL_NULL);
}

void range_write(struct range_set *set, struct code_range *range) {
  struct tables *tables = set->process->tables;
  char name[NAME_SIZE];
  range_erase(set, range);
  range->is_changed = false;
  if (!range->row) range->row = tables_new_row(tables, ROW_CODE);
  write_function(set, range);
  write_name(name, range, range->start);
  TABLES_RUN(tables, PUT_CODE, sql_integer(range->row), sql_text(text_of(name)),
             sql_integer(CATEGORY_UNKNOWN), SQL_NULL, sql_integer(set->process->row),
             sql_integer(range->start), sql_integer(range->bytes.size ?: SNIPPET_PAGE), SQL_NULL,
             sql_integer(range->function), SQL_NULL, sql_integer(range->born), sql_end(range->died),
             sql_integer(0));
  if (!range->bytes.size) return;
  TABLES_RUN(tables, PUT_CODE_VERSION, sql_integer(range->row), sql_integer(range->born),
             sql_integer(range->start), sql_blob(range->bytes.data, range->bytes.size));
  struct referrer referrer = {range->row, .address = range->start, .time = set->latest};
  if (range->died != FOREVER) referrer.time = range->died;
  buffer_add(&referrer.bytes, range->bytes.data, range->bytes.size);
  process_queue_referrer(set->process, referrer);
}

void ranges_reset(struct range_set *set) {
  for (EACH_ITEM(struct code_range *, range, set->all)) {
    buffer_free(&(*range)->bytes);
    buffer_free(&(*range)->marks);
    free(*range);
  }
  buffer_free(&set->all);
  buffer_free(&set->living);
  map_free(&set->pages);
  set->size = 0;
}
