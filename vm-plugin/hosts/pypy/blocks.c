#include "vm-plugin/hosts/pypy/blocks.h"

#include "protocol/base/clock.h"
#include "protocol/base/map.h"
#include "vm-plugin/kit/host.h"

#include <stdlib.h>
#include <sys/queue.h>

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

static struct known_block *parent_of(const struct known_block *bridge,
                                     const struct anatomy *anatomy) {
  struct known_block *known =
      anatomy->is_bridge ? map_get_pointer(&by_root, bridge->block.root) : NULL;
  for (; known; known = known->same_root)
    if (known != bridge && anatomy_jumps_to(&known->block, bridge->block.start + anatomy->entry) &&
        codemap_has(&known->block))
      break;
  return known;
}

static bool report_one(struct known_block *known, const struct compilation *compilation,
                       const struct known_block *parent) {
  struct anatomy anatomy;
  anatomy_read(&anatomy, &known->block);
  known->id = pypy_report_block(&(struct block_report){&known->block, &anatomy, compilation,
                                                       known->born, parent ? parent->id : 0});
  anatomy_free(&anatomy);
  if (known->id) TAILQ_REMOVE(&unreported, known, waiting);
  if (known->id && parent && parent->id) vmscope_code_change(parent->id);
  return known->id != 0;
}

/* Reports its ancestors first. One that turns out to be gone is forgotten. */
static bool report(struct known_block *known, const struct compilation *compilation) {
  struct known_block *ancestry[ANCESTORS_MOST + 1] = {known};
  size_t count = 0;
  for (; count < ANCESTORS_MOST && ancestry[count] && !ancestry[count]->id; count++) {
    struct anatomy anatomy;
    anatomy_read(&anatomy, &ancestry[count]->block);
    ancestry[count + 1] = parent_of(ancestry[count], &anatomy);
    anatomy_free(&anatomy);
    if (ancestry[count]->born > known->born) ancestry[count]->born = known->born;
  }
  while (count-- > 1)
    if (!ancestry[count]->id) report_one(ancestry[count], NULL, ancestry[count + 1]);
  if (known->id || report_one(known, compilation, ancestry[1])) return true;
  forget(known);
  return false;
}

static void remove_freed(void) {
  for (size_t i = 0; i < freed_ids.size / sizeof(uint64_t); i++)
    vmscope_code_remove(((const uint64_t *)freed_ids.data)[i]);
  buffer_free(&freed_ids);
}

void pypy_blocks_compiled(uint64_t address, uint64_t time, const struct compilation *compilation) {
  struct block block;
  struct known_block *known = codemap_look_up(address, &block) ? add(&block, time) : NULL;
  if (known) report(known, compilation);
  remove_freed();
}

static void answer(const struct block_request *request) {
  struct known_block *known = find(&request->block);
  if (!known && codemap_has(&request->block)) known = add(&request->block, request->header.time);
  if (known && known->id) return;
  if (known && request->header.time < known->born) known->born = request->header.time;
  if (!known || !report(known, NULL)) pypy_report_freed(&request->block, request->header.time);
}

void pypy_blocks_update(const struct block_request *requests, size_t count, uint64_t allowance,
                        bool is_thorough) {
  if (!pypy.codemap) return;
  /* Requests for reported blocks are dropped first, since the scan may forget those blocks. */
  struct buffer pending = {0};
  for (size_t i = 0; i < count; i++) {
    const struct known_block *known = find(&requests[i].block);
    if (!known || !known->id) buffer_add(&pending, &requests[i], sizeof *requests);
  }
  if (is_thorough || pending.size || clock_now() >= scan_due) scan();
  for (size_t i = 0; i < pending.size / sizeof *requests; i++)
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
