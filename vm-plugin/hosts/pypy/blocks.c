#include "vm-plugin/hosts/pypy/blocks.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"

#include <stdlib.h>
#include <sys/queue.h>

/* ---- Reporting one block as generated code ---- */

/* Returns false if the block has gone, or memory has run out. */
static bool copy_activations(const struct block *block, struct buffer *activations) {
  struct memory memory;
  struct block found;
  memory_begin(&memory, NULL);
  size_t size = block->activation_count * sizeof(struct block_activation);
  void *copy = size ? buffer_extend(activations, size) : NULL;
  if (activations->failed || !codemap_enter_waiting()) return false;
  bool is_alive = codemap_find(&memory, block->start, &found) &&
                  found.identity == block->identity &&
                  (!copy || memory_read(&memory, block->activations, copy, size));
  codemap_leave();
  return is_alive;
}

static void add_name(struct buffer *name, const struct spans *spans,
                     const struct compilation *compilation) {
  static unsigned last_number;
  const struct anatomy *anatomy = spans->anatomy;
  struct position begins = spans->begins;
  const char *kind = anatomy->is_bridge ? "bridge" : anatomy->loop ? "loop" : "entry";
  buffer_format(name, "%s %u ", kind, ++last_number);
  const struct python_function *function = pypy_function_by_id(begins.function);
  if (!spans->block->root || !function) {
    buffer_add_string(name, compilation          ? compilation->driver
                            : spans->block->root ? "(unnamed)"
                                                 : "(built-in)");
    return;
  }
  struct text file = function->parts[PART_FILE];
  const char *slash = memrchr(file.data, '/', file.size), *base = slash ? slash + 1 : file.data;
  buffer_add(name, function->parts[PART_NAME].data, function->parts[PART_NAME].size);
  buffer_format(name, " %.*s:%u", (int)(file.data + file.size - base), base,
                begins.line ? begins.line : function->line);
}

static void add_regions(struct code_writer *writer, const struct anatomy *anatomy) {
  uint32_t entry = anatomy->entry;
  code_writer_add_region(writer, 0, VMSCOPE_REGION_BODY,
                         anatomy->loop ? "first iteration" : "body");
  if (anatomy->loop)
    code_writer_add_region(writer, anatomy->loop - entry, VMSCOPE_REGION_LOOP, "loop");
  if (anatomy->body_end < anatomy->stubs)
    code_writer_add_region(writer, anatomy->body_end - entry, VMSCOPE_REGION_BODY, "slow paths");
  if (anatomy->stubs < anatomy->size)
    code_writer_add_region(writer, anatomy->stubs - entry, VMSCOPE_REGION_EXIT, "guard exits");
}

/* `code` has the time and the parent. Returns its id, or 0 if the block is gone. */
static uint64_t report_block(const struct block *block, const struct compilation *compilation,
                             struct record_code code) {
  struct buffer activations = {0}, name = {0}, bytes = {0};
  if (block->size > CODE_MAX_SIZE || !copy_activations(block, &activations)) {
    buffer_free(&activations);
    return 0;
  }
  struct anatomy anatomy;
  anatomy_read(&anatomy, block);
  code.id = code_new_id();
  struct spans spans = {code.id, block, (const struct block_activation *)activations.data,
                        .anatomy = &anatomy};
  if (compilation)
    pypy_operations_describe(&spans, compilation->listing);
  else
    pypy_outline_describe(&spans);
  if (!compilation && !pypy.is_hooked_from_start) code_report_coarse();
  pypy_spans_add_delegators(&spans);
  pypy_spans_finish(&spans);
  add_regions(&spans.writer, &anatomy);
  add_name(&name, &spans, compilation);
  code.address = block->start + anatomy.entry;
  if (block->root) code.begins = spans.begins;
  /* The bytes are copied first. If the block is still there after that, all that was read is its.
   */
  buffer_add(&bytes, anatomy.bytes + anatomy.entry, anatomy.size - anatomy.entry);
  uint64_t id = !bytes.failed && codemap_has(block)
                    ? code_report(&spans.writer, code, buffer_text(&name), buffer_text(&bytes))
                    : 0;
  code_writer_free(&spans.writer);
  anatomy_free(&anatomy);
  buffer_free(&activations);
  buffer_free(&name);
  buffer_free(&bytes);
  return id;
}

/* For a block that was sampled and is gone, so that its samples go to no other. */
static void report_freed(const struct block *block, uint64_t time) {
  enum { TRAP = 0xcc }; /* in place of bytes that may be another block's by now */
  char *traps = block->size <= CODE_MAX_SIZE ? malloc(block->size) : NULL;
  if (!traps) return;
  struct code_writer writer = {0};
  struct record_code code = {
      .header.time = time, .address = block->start, .category = CATEGORY_JIT};
  uint64_t id =
      code_report_unpublished(&writer, code, text_of("(freed before it was read)"),
                              (struct text){memset(traps, TRAP, block->size), block->size});
  if (id) vmscope_code_remove(id);
  code_writer_free(&writer);
  free(traps);
}

/* ---- The blocks that are known ---- */

enum {
  NODES_AT_ONCE = 64,    /* PyPy cannot change the codemap while we read it */
  PAUSE_PER_SCAN = 2000, /* the pause after a scan is so many times as long as the scan */
  ANCESTORS_MOST = 16
};
#define HOOK_COMES_WITHIN (20 * MILLISECOND)

struct known_block {
  struct block block;
  uint64_t id; /* of its code; 0 until it is reported */
  uint64_t born, last_scan;
  struct known_block *same_root; /* the next older with the same root */
  TAILQ_ENTRY(known_block) waiting;
};

static struct map by_start, by_root;
static TAILQ_HEAD(, known_block) unreported = TAILQ_HEAD_INITIALIZER(unreported);
static struct buffer freed_ids; /* ids to remove, once what has replaced them is reported */
static struct buffer pending;   /* of struct block_request */
static uint64_t scans, scanned_at, scan_due;

static void forget(struct known_block *known) {
  if (known->id)
    buffer_add(&freed_ids, &known->id, sizeof known->id);
  else
    TAILQ_REMOVE(&unreported, known, waiting);
  struct known_block *first = map_get_pointer(&by_root, known->block.root), **link = &first;
  while (*link && *link != known) link = &(*link)->same_root;
  if (*link) *link = known->same_root;
  if (!first || !map_put_pointer(&by_root, known->block.root, first))
    map_remove(&by_root, known->block.root);
  map_remove(&by_start, known->block.start);
  free(known);
}

static struct known_block *find(const struct block *block) {
  struct known_block *known = map_get_pointer(&by_start, block->start);
  return known && known->block.identity == block->identity ? known : NULL;
}

/* In place of any other at its start. */
static struct known_block *add(const struct block *block, uint64_t born) {
  struct known_block *known = map_get_pointer(&by_start, block->start);
  if (known) forget(known);
  known = malloc(sizeof *known);
  if (!known || !map_put_pointer(&by_start, block->start, known)) {
    free(known);
    return NULL;
  }
  *known = (struct known_block){*block, 0, born, scans,
                                .same_root = map_get_pointer(&by_root, block->root)};
  map_put_pointer(&by_root, block->root, known);
  TAILQ_INSERT_TAIL(&unreported, known, waiting);
  return known;
}

static uint64_t next_node(struct memory *memory, uint64_t node) {
  return memory_u64(memory, node + offsetof(struct codemap_node, next));
}

/* Reads the blocks that start after an address. Returns SIZE_MAX if it cannot. */
static size_t read_some(uint64_t after, struct block blocks[NODES_AT_ONCE]) {
  if (!codemap_enter_waiting()) return SIZE_MAX;
  struct memory memory;
  memory_begin(&memory, NULL);
  size_t count = 0;
  uint64_t node = next_node(&memory, codemap_seek(&memory, pypy.codemap, after));
  for (; node && count < NODES_AT_ONCE; node = next_node(&memory, node), count++) {
    if (!codemap_read(&memory, node, &blocks[count]) || blocks[count].start <= after) break;
    after = blocks[count].start;
  }
  codemap_leave();
  return node && count < NODES_AT_ONCE ? SIZE_MAX : count;
}

static void scan(void) {
  uint64_t now = clock_now(), cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
  /* Other profilers have samples of a new block that we know nothing of. */
  uint64_t born = host_is_publishing() && scanned_at ? scanned_at : now;
  struct block blocks[NODES_AT_ONCE];
  size_t count = NODES_AT_ONCE, alive = 0;
  scans++;
  for (uint64_t after = 0; count == NODES_AT_ONCE; alive += count) {
    count = read_some(after, blocks);
    if (count == SIZE_MAX) return;
    for (size_t i = 0; i < count; i++) {
      struct known_block *known = find(&blocks[i]);
      if (known) known->last_scan = scans;
      if (!known) add(&blocks[i], born);
      after = blocks[i].start;
    }
  }
  for (size_t i = 0; i < by_start.capacity && by_start.count > alive;) {
    struct known_block *known = (struct known_block *)(uintptr_t)by_start.entries[i].value;
    if (known && known->last_scan != scans)
      forget(known); /* which may move another entry here */
    else
      i++;
  }
  scanned_at = now;
  scan_due = now + PAUSE_PER_SCAN * (clock_read(CLOCK_THREAD_CPUTIME_ID) - cpu);
}

static struct known_block *parent_of(const struct known_block *bridge) {
  struct anatomy anatomy;
  anatomy_find_entry(&anatomy, &bridge->block);
  struct known_block *known =
      anatomy.is_bridge ? map_get_pointer(&by_root, bridge->block.root) : NULL;
  for (; known; known = known->same_root)
    if (known != bridge && anatomy_jumps_to(&known->block, bridge->block.start + anatomy.entry) &&
        codemap_has(&known->block))
      break;
  return known;
}

static bool report_one(struct known_block *known, const struct compilation *compilation,
                       const struct known_block *parent) {
  struct record_code code = {
      .header.time = known->born, .parent = parent ? parent->id : 0, .category = CATEGORY_JIT};
  known->id = report_block(&known->block, compilation, code);
  if (known->id) TAILQ_REMOVE(&unreported, known, waiting);
  if (known->id && parent && parent->id) vmscope_code_change(parent->id);
  return known->id != 0;
}

/* Reports its ancestors first. One that turns out to be gone is forgotten. */
static bool report(struct known_block *known, const struct compilation *compilation) {
  struct known_block *ancestry[ANCESTORS_MOST + 1] = {known};
  size_t count = 0;
  for (; count < ANCESTORS_MOST && ancestry[count] && !ancestry[count]->id; count++) {
    ancestry[count + 1] = parent_of(ancestry[count]);
    if (ancestry[count]->born > known->born) ancestry[count]->born = known->born;
  }
  while (count-- > 1)
    if (!ancestry[count]->id) report_one(ancestry[count], NULL, ancestry[count + 1]);
  if (known->id || report_one(known, compilation, ancestry[1])) return true;
  forget(known);
  return false;
}

static void remove_freed(void) {
  for (EACH_ITEM(uint64_t, id, freed_ids)) vmscope_code_remove(*id);
  buffer_free(&freed_ids);
}

void pypy_blocks_compiled(uint64_t address, uint64_t time, const struct compilation *compilation) {
  struct block block;
  if (!codemap_look_up(address, &block)) return;
  /* A scan may have reported it while the hook ran. That report must not count as the newer one. */
  struct known_block *known = find(&block);
  if (known && known->id && known->born >= time) time = known->born + 1;
  known = add(&block, time);
  if (known && text_has_prefix(text_of(compilation->driver), "rsre_"))
    pypy_stack_note_matcher(&block);
  if (known) report(known, compilation);
  remove_freed();
}

static void answer(const struct block_request *request) {
  struct known_block *known = find(&request->block);
  if (!known && codemap_has(&request->block)) known = add(&request->block, request->header.time);
  if (known && known->id) return;
  if (known && request->header.time < known->born) known->born = request->header.time;
  if (!known || !report(known, NULL)) report_freed(&request->block, request->header.time);
}

/* A request for a reported block is dropped now, since the next scan may forget that block. */
void pypy_blocks_request(const struct block_request *request) {
  const struct known_block *known = find(&request->block);
  if (!known || !known->id) buffer_add(&pending, request, sizeof *request);
}

void pypy_blocks_update(uint64_t allowance, bool is_thorough) {
  if (!pypy.codemap) return;
  if (is_thorough || pending.size || clock_now() >= scan_due) scan();
  for (size_t i = 0; i < pending.size / sizeof(struct block_request); i++)
    answer((const struct block_request *)pending.data + i);
  buffer_free(&pending);
  remove_freed();

  uint64_t now = clock_now();
  for (struct known_block *known;
       (known = TAILQ_FIRST(&unreported)) && clock_now() - now < allowance;) {
    if (!is_thorough && known->born + HOOK_COMES_WITHIN > now) break;
    report(known, NULL);
  }
}
