#include "vm-plugin/hosts/squeak/regions.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/squeak/zone.h"

#include <stdio.h>

enum { FIRST_QUICK_PRIMITIVE = 256, LAST_QUICK_PRIMITIVE = 519, NAME_SIZE = 80 };

/* Offsets here count from the start of the method's header. */
struct division {
  const struct compiled_method *method;
  struct code_writer *writer;
  struct cog_header header;
  uint32_t end;        /* of the instructions */
  uint32_t least;      /* where the next region may begin */
  struct buffer marks; /* of uint32_t */
  struct buffer body;  /* of struct bytecode: those of the body at hand */
  struct buffer text;
};

uint32_t regions_end_of_instructions(struct text bytes) {
  struct map_reader map = map_reader_over(bytes);
  while (map_next_mark(&map)) continue;
  return (uint32_t)(map.at > map.limit + 1 ? (const char *)map.at - 1 - bytes.data
                                           : (ptrdiff_t)bytes.size);
}

/* The first mark is at the stack check. */
static void read_marks(struct division *division) {
  struct map_reader map = map_reader_over(division->method->bytes);
  if (!map_next_mark(&map)) return;
  map.offset = flags_stack_check(division->header.flags);
  while (map_next_mark(&map)) buffer_add(&division->marks, &map.offset, sizeof map.offset);
}

static void add_region(struct division *division, uint32_t offset, uint32_t kind, const char *name,
                       const struct bytecode *bytecodes, size_t count) {
  if (offset < division->least || offset >= division->end) return;
  division->least = offset + 1;
  offset -= (uint32_t)sizeof division->header;
  struct position position = {.function = division->method->function};
  code_writer_add_region(division->writer, offset, kind, name);
  code_writer_add_frame(division->writer, position);
  for (size_t i = 0; i < count; i++) {
    buffer_reset(&division->text);
    bytecode_print(&division->method->bytecodes, &bytecodes[i], &division->text);
    code_writer_add_step(division->writer, position, buffer_text(&division->text));
  }
  code_writer_end_span(division->writer, offset);
}

/* ---- Bytecodes ---- */

/* A body ends at a return beyond which no jump leads. It leaves out the blocks inside it. */
static void read_body(struct division *division, uint32_t start) {
  buffer_reset(&division->body);
  int64_t farthest = start;
  for (struct bytecode at; bytecode_read(&division->method->bytecodes, start, &at);
       start = at.next) {
    buffer_add(&division->body, &at, sizeof at);
    if (at.is_jump && at.operand > farthest) farthest = at.operand;
    if (at.is_return && at.start >= farthest) return;
  }
}

static void add_range(struct division *division, uint32_t offset, size_t first, size_t count,
                      const char *remark) {
  const struct bytecode *bytecodes = ITEMS(division->body, struct bytecode);
  if (!count || !bytecodes) {
    add_region(division, offset, VMSCOPE_REGION_BODY, "bytecodes", NULL, 0);
    return;
  }
  char name[NAME_SIZE];
  unsigned base = division->method->bytecodes.first, from = base + bytecodes[first].start;
  if (count == 1)
    (void)snprintf(name, sizeof name, "bytecode %u%s", from, remark);
  else
    (void)snprintf(name, sizeof name, "bytecodes %u-%u%s", from,
                   base + bytecodes[first + count - 1].start, remark);
  add_region(division, offset, VMSCOPE_REGION_BODY, name, bytecodes + first, count);
}

static void add_whole_body(struct division *division, uint32_t offset, const char *remark) {
  add_range(division, offset, 0, ITEM_COUNT(division->body, struct bytecode), remark);
}

static bool is_marked(const struct bytecode *bytecode, bool is_block, bool checks_stores) {
  return bytecode->marking == MARKED_ALWAYS || (bytecode->marking == MARKED_IN_BLOCK && is_block) ||
         (bytecode->marking == MARKED_IF_CHECKED && checks_stores);
}

static size_t count_marked(const struct division *division, bool is_block, bool checks_stores) {
  size_t count = 0;
  for (EACH_ITEM(struct bytecode, bytecode, division->body))
    count += is_marked(bytecode, is_block, checks_stores);
  return count;
}

/* A mark follows a bytecode's instructions, so its range runs from the mark before it. */
static void add_ranges(struct division *division, uint32_t start, uint32_t end, bool is_block) {
  const uint32_t *marks = ITEMS(division->marks, uint32_t);
  size_t all = ITEM_COUNT(division->marks, uint32_t);
  size_t mark = PARTITION_POINT(i, all, marks[i] <= start);
  size_t mark_count = PARTITION_POINT(i, all, marks[i] <= end) - mark;
  bool checks_stores = count_marked(division, is_block, true) == mark_count;
  const char *remark = is_block ? ", in a block" : "";
  if (count_marked(division, is_block, checks_stores) != mark_count) {
    add_whole_body(division, start, remark);
    return;
  }
  size_t first = 0, count = ITEM_COUNT(division->body, struct bytecode);
  for (size_t i = 0; i < count; i++) {
    bool has_mark = is_marked(&ITEMS(division->body, struct bytecode)[i], is_block, checks_stores);
    uint32_t until = has_mark && marks ? marks[mark++] : start;
    if (until == start && i + 1 < count) continue;
    add_range(division, start, first, i + 1 - first, remark);
    first = i + 1;
    start = until;
  }
}

/* ---- Prologs ---- */

/* The last place from `start` up to `end` that has these bytes, or 0. */
static uint32_t find_last(const struct division *division, uint32_t start, uint32_t end,
                          const char *bytes) {
  size_t size = strlen(bytes);
  for (uint32_t at = end < division->end ? end : division->end; at >= start + size; at--)
    if (memcmp(division->method->bytes.data + at - size, bytes, size) == 0)
      return at - (uint32_t)size;
  return 0;
}

/* At `push rbp; mov rbp, rsp`, or at the `mov r9, [rsp]; mov [rsp], rdx` with which the receiver
 * and the arguments are first put under the return address. 0 if there is none. */
static uint32_t find_frame_building(const struct division *division, uint32_t start, uint32_t end) {
  enum { PUSHING_MOST = 12, LOAD_SIZE = 4 };
  uint32_t link = find_last(division, start, end, "\x55\x48\x89\xe5");
  if (!link) return 0;
  uint32_t pushing = find_last(division, link - PUSHING_MOST, link, "\x48\x89\x14\x24");
  return pushing >= start + LOAD_SIZE ? pushing - LOAD_SIZE : link;
}

/* At the load of the stack's limit into rax, before `cmp rsp, rax`. 0 if there is none. */
static uint32_t find_stack_check(const struct division *division, uint32_t start, uint32_t end) {
  static const struct {
    const char *opcode;
    uint32_t size;
  } loads[] = {{"\x48\x8b\x03", 3}, {"\x48\x8b\x43", 4}, {"\x48\x8b\x83", 7}, {"\x48\xa1", 10}};
  uint32_t comparison = find_last(division, start, end, "\x48\x39\xc4");
  for (size_t i = 0; comparison && i < sizeof loads / sizeof *loads; i++) {
    const char *load = division->method->bytes.data + comparison - loads[i].size;
    if (memcmp(load, loads[i].opcode, strlen(loads[i].opcode)) == 0)
      return comparison - loads[i].size;
  }
  return comparison;
}

static void add_prolog_part(struct division *division, uint32_t offset, bool is_inner,
                            const char *part) {
  char name[NAME_SIZE];
  (void)snprintf(name, sizeof name, "%sprolog: %s", is_inner ? "block's " : "", part);
  add_region(division, offset, VMSCOPE_REGION_PROLOG, name, NULL, 0);
}

static void add_frame_building(struct division *division, uint32_t start, uint32_t end,
                               bool is_inner) {
  uint32_t check = find_stack_check(division, start, end);
  add_prolog_part(division, start, is_inner,
                  check ? "building the frame" : "building the frame, and stack check");
  add_prolog_part(division, check, is_inner, "stack check");
}

/* ---- Blocks inside a method's code ---- */

/* Its header gives its own offset, and a place just after the bytecode that makes it. */
static bool is_block_header(const struct division *division, uint32_t offset,
                            struct cog_block_header *header) {
  const struct bytecodes *bytecodes = &division->method->bytecodes;
  memcpy(header, division->method->bytes.data + offset, sizeof *header);
  uint32_t maker = header->first_bytecode + 1U - bytecodes->first - (bytecodes->is_sista ? 3 : 4);
  struct bytecode bytecode;
  return header->home_offset == offset && bytecode_read(bytecodes, maker, &bytecode) &&
         bytecode.makes_block;
}

/* Where the next one after `offset` has its header, or else where the blocks end. */
static uint32_t next_block(const struct division *division, uint32_t offset,
                           struct cog_block_header *header) {
  uint32_t end = division->header.blocks_offset;
  for (offset += 8 - offset % 8; offset + sizeof *header < end && end < division->end; offset += 8)
    if (is_block_header(division, offset, header)) return offset;
  *header = (struct cog_block_header){0};
  return division->end;
}

/* After them comes the code that chooses among them. It has a first entry, for a block in which no
 * other process may run: `xor r9, r9` and a short jump. */
static void add_blocks(struct division *division, uint32_t offset, struct cog_block_header header) {
  enum { FIRST_ENTRY_SIZE = 5 };
  if (!header.home_offset) return;
  uint32_t dispatch = division->header.blocks_offset - FIRST_ENTRY_SIZE;
  while (header.home_offset) {
    uint32_t start = offset + (uint32_t)sizeof header,
             body = offset + flags_stack_check(header.flags);
    add_region(division, offset, REGION_DATA, "block's header", NULL, 0);
    read_body(division, header.first_bytecode + 1U - division->method->bytecodes.first);
    bool has_frame = body > start;
    offset = next_block(division, start, &header);
    if (has_frame) {
      add_frame_building(division, start, body, true);
      add_ranges(division, body, offset, true);
    } else {
      add_whole_body(division, start, ", in a block");
    }
  }
  add_prolog_part(division, dispatch, true, "choosing the block");
}

/* ---- The method ---- */

/* Reads the bytecode that calls it, if any. The header cannot tell, since Pharo flags some blocks
 * too. Returns where the body begins: a failed primitive has already stored its error code, if the
 * next bytecode does that. */
static uint32_t read_primitive(const struct division *division, struct bytecode *primitive) {
  const struct bytecodes *bytecodes = &division->method->bytecodes;
  struct bytecode first, next;
  if (!bytecode_read(bytecodes, 0, &first) || !first.calls_primitive) return 0;
  *primitive = first;
  return bytecode_read(bytecodes, first.end, &next) && next.stores_temporary ? next.end : first.end;
}

static void add_primitive(struct division *division, uint32_t offset,
                          const struct bytecode *primitive) {
  char name[NAME_SIZE];
  bool is_quick =
      primitive->operand >= FIRST_QUICK_PRIMITIVE && primitive->operand <= LAST_QUICK_PRIMITIVE;
  (void)snprintf(name, sizeof name, "primitive %d", (int)primitive->operand);
  add_region(division, offset, VMSCOPE_REGION_BODY, is_quick ? "quick return" : name, primitive, 1);
}

/* Between its entry and the building of its frame, a method may have its primitive. Or it may have
 * a first version of its body, for a receiver that needs no check on a store. */
static void add_method(struct division *division) {
  const struct compiled_method *method = division->method;
  bool is_block = flags_say_block(division->header.flags);
  uint32_t entry = is_block ? method->miss_offset : method->unchecked_entry;
  uint32_t body = flags_stack_check(division->header.flags);
  uint32_t building = body ? find_frame_building(division, entry, body) : 0;
  struct bytecode primitive = {0};
  read_body(division, read_primitive(division, &primitive));

  add_prolog_part(division, sizeof division->header, false,
                  is_block ? "stack overflow" : "cache miss or stack overflow");
  if (!is_block) add_prolog_part(division, method->miss_offset, false, "inline-cache check");
  if (primitive.form)
    add_primitive(division, entry, &primitive);
  else if (!body)
    add_whole_body(division, entry, is_block ? ", in a block" : "");
  else if (is_block && building > entry)
    add_prolog_part(division, entry, false, "entry");
  else if (building > entry)
    add_whole_body(division, entry, ", without a frame");
  if (!body) return;

  if (building || !primitive.form)
    add_frame_building(division, building ? building : entry, body, false);
  struct cog_block_header header;
  uint32_t blocks = next_block(division, body, &header);
  add_ranges(division, body, blocks, is_block);
  add_blocks(division, blocks, header);
}

void regions_add(const struct compiled_method *method, struct code_writer *writer) {
  struct division division = {method, writer, .end = regions_end_of_instructions(method->bytes),
                              .least = sizeof division.header};
  memcpy(&division.header, method->bytes.data, sizeof division.header);
  read_marks(&division);
  add_method(&division);
  writer->records.failed |= division.marks.failed || division.body.failed;
  buffer_free(&division.marks);
  buffer_free(&division.body);
  buffer_free(&division.text);
}
