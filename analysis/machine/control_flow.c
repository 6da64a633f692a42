/* Instructions are found by following the flow from the entries, so that data among them is never
 * decoded. What that leaves out is taken for code only where it decodes cleanly. */
#include "analysis/machine/control_flow.h"

#include "analysis/machine/instruction.h"
#include "protocol/base/containers.h"
#include "protocol/stream/records.h"

#include <stdlib.h>

enum {
  TABLE_MAX_SIZE = 4096, /* how much is read of a jump table */
  MAX_TABLES = 4096,
  COLD_MAX_SIZE = 256, /* and of a part outside the code, up to its first jump or return */
};

/* What is known about one byte of the code. */
enum {
  IS_DATA = 1 << 0,
  IS_DECODED = 1 << 1, /* it is part of an instruction */
  STARTS_INSTRUCTION = 1 << 2,
  STARTS_REGION = 1 << 3,
  IS_FALLEN_INTO = 1 << 4,
  IS_JUMPED_TO = 1 << 5,
  HAS_OTHER_WAYS = 1 << 6, /* beside the one in `sources` */
  FOLLOWS_TRAP = 1 << 7,
  FOLLOWS_SYSTEM_CALL = 1 << 8
};

struct flow_search {
  const struct flow_code *code;
  uint16_t *marks;       /* by offset, and one more */
  uint32_t *sources;     /* likewise: the offset of an instruction that leads here */
  struct buffer pending; /* offsets from which the flow is still to be followed */
  struct buffer tables;  /* addresses at which a jump table may lie */
  struct buffer exits;   /* addresses outside the code to which it jumps */
  struct buffer outside; /* what was last read there */
  bool has_data, has_computed_jump;
};

/* The way into the instruction at `offset`, where that is certain. */
struct way_in {
  uint32_t offset;
  uint32_t source : 30, is_only : 1, is_system_call : 1;
};

/* ---- Following the flow ---- */

static bool is_inside(const struct flow_search *search, uint64_t address) {
  return address - search->code->address < search->code->bytes.size;
}

static void add_unknown_way(struct flow_search *search, uint64_t address) {
  if (is_inside(search, address)) search->marks[address - search->code->address] |= HAS_OTHER_WAYS;
}

static void add_way(struct flow_search *search, uint32_t source, uint32_t offset, unsigned kind) {
  uint16_t *marks = &search->marks[offset];
  if (*marks & (IS_FALLEN_INTO | IS_JUMPED_TO) && search->sources[offset] != source)
    *marks |= HAS_OTHER_WAYS;
  *marks |= kind;
  search->sources[offset] = source;
}

static bool goes_on(const struct instruction *instruction) {
  enum flow flow = instruction->flow;
  return instruction->valid && (flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH);
}

/* Not valid if it has a byte with one of the marks `barriers`. No compiler makes the instruction
 * that two zeros spell. */
static struct instruction decode(const struct flow_search *search, uint32_t offset,
                                 unsigned barriers) {
  const struct flow_code *code = search->code;
  const char *bytes = code->bytes.data + offset;
  struct instruction instruction =
      instruction_decode(bytes, code->bytes.size - offset, code->address + offset);
  if (instruction.size > 1 && !bytes[0] && !bytes[1]) instruction.valid = false;
  for (uint32_t i = 0; i < instruction.size; i++)
    if (search->marks[offset + i] & barriers) instruction.valid = false;
  return instruction;
}

static void add_target(struct flow_search *search, uint32_t source,
                       const struct instruction *instruction) {
  if (!is_inside(search, instruction->target)) {
    if (instruction->flow != FLOW_CALL)
      buffer_add(&search->exits, &instruction->target, sizeof instruction->target);
    return;
  }
  uint32_t target = (uint32_t)(instruction->target - search->code->address);
  add_way(search, source, target, instruction->flow == FLOW_CALL ? HAS_OTHER_WAYS : IS_JUMPED_TO);
  buffer_add(&search->pending, &target, sizeof target);
}

static void add_instruction(struct flow_search *search, uint32_t offset,
                            const struct instruction *instruction) {
  uint32_t next = offset + instruction->size;
  search->marks[offset] |= STARTS_INSTRUCTION | (instruction->repeats ? HAS_OTHER_WAYS : 0);
  for (uint32_t at = offset; at < next; at++) search->marks[at] |= IS_DECODED;
  if (instruction->target) add_target(search, offset, instruction);
  if (instruction->table) {
    add_unknown_way(search, instruction->table);
    buffer_add(&search->tables, &instruction->table, sizeof instruction->table);
  }
  search->has_computed_jump |= instruction->is_computed_jump;
  if (instruction->flow == FLOW_TRAP) search->marks[next] |= FOLLOWS_TRAP;
  if (instruction->flow == FLOW_CALL) search->marks[next] |= HAS_OTHER_WAYS;
  if (instruction->is_system_call) search->marks[next] |= FOLLOWS_SYSTEM_CALL;
  if (goes_on(instruction)) add_way(search, offset, next, IS_FALLEN_INTO);
}

static void follow_run(struct flow_search *search, uint32_t offset) {
  while (offset < search->code->bytes.size && !(search->marks[offset] & STARTS_INSTRUCTION)) {
    struct instruction instruction = decode(search, offset, IS_DATA);
    if (!instruction.valid) return;
    add_instruction(search, offset, &instruction);
    if (!goes_on(&instruction)) return;
    offset += instruction.size;
  }
}

static void follow_entry(struct flow_search *search, uint32_t offset) {
  search->marks[offset] |= HAS_OTHER_WAYS;
  follow_run(search, offset);
  while (search->pending.size) {
    search->pending.size -= sizeof offset;
    follow_run(search, ITEMS(search->pending, uint32_t)[ITEM_COUNT(search->pending, uint32_t)]);
  }
}

/* Other code may call a prolog and jump to a loop. */
static void follow_entries(struct flow_search *search) {
  const struct flow_code *code = search->code;
  const struct flow_region *regions = code->regions;
  for (size_t i = 0, at = 0; i < code->region_count; i++) {
    size_t end = i + 1 < code->region_count ? regions[i + 1].offset : code->bytes.size;
    bool is_data = regions[i].kind == REGION_DATA;
    search->has_data |= is_data;
    if (regions[i].offset < at || regions[i].offset >= code->bytes.size) continue;
    search->marks[regions[i].offset] |= STARTS_REGION;
    for (at = regions[i].offset; is_data && at < minimum(end, code->bytes.size); at++)
      search->marks[at] |= IS_DATA;
  }
  follow_entry(search, 0);
  for (size_t i = 0; i < code->region_count; i++)
    if (regions[i].offset < code->bytes.size &&
        (regions[i].kind == VMSCOPE_REGION_PROLOG || regions[i].kind == VMSCOPE_REGION_LOOP ||
         (i && regions[i - 1].kind == REGION_DATA)))
      follow_entry(search, regions[i].offset);
}

/* ---- What no direct jump leads to: handlers, cases of a switch, padding and data ---- */

/* Whether the bytes at `*offset` decode up to a jump, a return or a known instruction. If not,
 * `*offset` moves to where they stopped making sense. */
static bool is_clean_run(const struct flow_search *search, uint32_t *offset) {
  uint32_t at = *offset;
  while (at < search->code->bytes.size && !(search->marks[at] & STARTS_INSTRUCTION)) {
    struct instruction instruction = decode(search, at, IS_DATA | IS_DECODED);
    if (!instruction.valid) {
      *offset = at;
      return false;
    }
    if (!goes_on(&instruction)) break;
    at += instruction.size;
  }
  return true;
}

/* The next offset at which an instruction may well start. */
static uint32_t skip_data(const struct flow_search *search, uint32_t offset) {
  do offset++;
  while (offset < search->code->bytes.size &&
         !(search->marks[offset] & (STARTS_INSTRUCTION | STARTS_REGION | HAS_OTHER_WAYS)));
  return offset;
}

static void follow_the_rest(struct flow_search *search) {
  const struct flow_code *code = search->code;
  for (uint32_t offset = 0; offset < code->bytes.size;) {
    unsigned marks = search->marks[offset];
    if (marks & (IS_DATA | IS_DECODED) || !code->bytes.data[offset]) {
      offset++;
      continue;
    }
    struct instruction instruction = decode(search, offset, IS_DATA | IS_DECODED);
    if (search->has_data && marks & FOLLOWS_TRAP && !(marks & (STARTS_REGION | HAS_OTHER_WAYS))) {
      offset = skip_data(search, offset);
    } else if (instruction.valid && instruction.is_padding) {
      offset += instruction.size;
    } else if (is_clean_run(search, &offset)) {
      follow_entry(search, offset);
    } else {
      offset = skip_data(search, offset);
      search->marks[offset] |= HAS_OTHER_WAYS; /* what could not be read may run into it */
    }
  }
}

/* ---- Ways in that the instructions do not show ---- */

/* Up to `most` bytes at an address, valid until the next call. */
static struct text bytes_at(struct flow_search *search, uint64_t address, size_t most) {
  const struct flow_code *code = search->code;
  uint64_t offset = address - code->address;
  if (is_inside(search, address))
    return (struct text){code->bytes.data + offset, minimum(most, code->bytes.size - offset)};
  struct buffer *bytes = &search->outside;
  bytes->size = 0;
  for (size_t size = most; code->read && size && bytes->size < most; size /= 2)
    code->read(code->context, address + bytes->size, size, bytes);
  return buffer_text(bytes);
}

/* Returns false for an address in the middle of an instruction, which is in no table. */
static bool add_table_entry(struct flow_search *search, uint64_t address) {
  if (!is_inside(search, address)) return true;
  if (!(search->marks[address - search->code->address] & STARTS_INSTRUCTION)) return false;
  add_unknown_way(search, address);
  return true;
}

/* A table holds addresses, or distances from its start. Its length is not known, and reading too
 * far only makes some more places uncertain. */
static void read_table(struct flow_search *search, uint64_t table) {
  struct text bytes = bytes_at(search, table, TABLE_MAX_SIZE);
  uint64_t address;
  int32_t distance;
  for (struct cursor cursor = cursor_over(bytes.data, bytes.size);
       cursor_read(&cursor, &address, sizeof address);)
    if (!add_table_entry(search, address)) break;
  for (struct cursor cursor = cursor_over(bytes.data, bytes.size);
       cursor_read(&cursor, &distance, sizeof distance);)
    if (!add_table_entry(search, table + (uint64_t)(int64_t)distance)) break;
}

/* A JIT may keep the addresses anywhere in the code, also as operands. */
static void read_tables(struct flow_search *search) {
  const uint64_t *tables = ITEMS(search->tables, uint64_t);
  for (size_t i = 0; i < minimum(ITEM_COUNT(search->tables, uint64_t), MAX_TABLES); i++)
    read_table(search, tables[i]);
  struct text bytes = search->code->bytes;
  for (uint64_t address, at = 0; at + sizeof address <= bytes.size; at++) {
    memcpy(&address, bytes.data + at, sizeof address);
    add_table_entry(search, address);
  }
}

static void read_cold_part(struct flow_search *search, uint64_t address) {
  struct text bytes = bytes_at(search, address, COLD_MAX_SIZE);
  for (size_t at = 0; at < bytes.size && !is_inside(search, address + at);) {
    struct instruction instruction =
        instruction_decode(bytes.data + at, bytes.size - at, address + at);
    if (instruction.target) add_unknown_way(search, instruction.target);
    if (!goes_on(&instruction)) return;
    at += instruction.size;
  }
}

/* ---- The result ---- */

/* The kinds of way that can be the only one into a place. One that is only jumped to may also be in
 * a table that was not found, and any place may be in one that cannot be read. */
static unsigned trusted_ways(const struct flow_search *search) {
  if (!search->has_computed_jump) return IS_FALLEN_INTO | IS_JUMPED_TO;
  return search->code->lacks_tables && search->tables.size ? 0 : IS_FALLEN_INTO;
}

static void collect_ways(const struct flow_search *search, struct buffer *ways) {
  unsigned trusted = trusted_ways(search);
  for (uint32_t offset = 0; offset < search->code->bytes.size; offset++) {
    unsigned marks = search->marks[offset];
    struct way_in way = {offset, search->sources[offset],
                         marks & trusted && !(marks & HAS_OTHER_WAYS),
                         (marks & FOLLOWS_SYSTEM_CALL) != 0};
    if (way.is_system_call) way.source = offset - INSTRUCTION_SYSTEM_CALL_SIZE;
    if (way.is_only || way.is_system_call) buffer_add(ways, &way, sizeof way);
  }
}

bool control_flow_read(struct control_flow *flow, const struct flow_code *code) {
  flow->ways.size = 0;
  struct flow_search search = {code, calloc(code->bytes.size + 1, sizeof *search.marks),
                               .sources = calloc(code->bytes.size + 1, sizeof *search.sources)};
  bool has_memory = search.marks && search.sources;
  if (has_memory) {
    follow_entries(&search);
    follow_the_rest(&search);
    if (search.has_computed_jump) read_tables(&search);
    for (EACH_ITEM(uint64_t, address, search.exits)) read_cold_part(&search, *address);
    collect_ways(&search, &flow->ways);
  }
  struct buffer *buffers[] = {&search.pending, &search.tables, &search.exits, &search.outside};
  for (size_t i = 0; i < sizeof buffers / sizeof(struct buffer *); i++) {
    has_memory &= !buffers[i]->failed;
    buffer_free(buffers[i]);
  }
  free(search.marks);
  free(search.sources);
  return has_memory && !flow->ways.failed;
}

struct charge control_flow_charge(const struct control_flow *flow, uint64_t landed,
                                  bool in_kernel) {
  const struct way_in *ways = ITEMS(flow->ways, struct way_in);
  size_t count = ITEM_COUNT(flow->ways, struct way_in);
  size_t at = PARTITION_POINT(i, count, ways[i].offset < landed);
  bool moves = at < count && ways[at].offset == landed &&
               (in_kernel ? ways[at].is_system_call : ways[at].is_only);
  return (struct charge){moves ? ways[at].source : landed, !moves && !in_kernel};
}
