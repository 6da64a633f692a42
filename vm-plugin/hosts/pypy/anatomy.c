#include "vm-plugin/hosts/pypy/anatomy.h"

#include <stdlib.h>

enum {
  TABLE_ALIGNMENT = 16,
  JUMP = 0xe9,
  JUMP_SIZE = 5,
  BRANCH_SIZE = 6,
  PUSH_SIZE = 6,
  RETURNS_WITHIN = 64, /* of the jump to a slow path */
  CALL_WITHIN = 160,   /* of its guard */
  FRAME_HEADER = 0x48  /* what lies before the variables in the frame that rbp points to */
};

#define STARTS(at, bytes) (memcmp(at, bytes, sizeof(bytes) - 1) == 0)
#define MAKES_FRAME "\x48\x81\xec\xb8\0\0\0" /* sub rsp, 0xb8 */
#define CHECKS_DEPTH "\x48\x81\x7d"          /* cmp qword [rbp + d8], imm32 */
#define PUSHES_SLOT "\xff\x35"               /* push [rip + d32] */
#define CALLS "\x41\xff\xd3"                 /* call r11 */

/* Where the 32-bit displacement that ends at `end` leads. */
static int64_t target_of(const uint8_t *bytes, uint32_t end) {
  int32_t displacement;
  memcpy(&displacement, bytes + end - sizeof displacement, sizeof displacement);
  return (int64_t)end + displacement;
}

static bool is_branch(const uint8_t *at) { return at[0] == 0x0f && (at[1] & 0xf0) == 0x80; }

/* No aligned pointer looks like the first instruction, nor like the jump that may replace it. */
static void find_entry(struct anatomy *anatomy) {
  for (uint32_t at = 0; at + WORD <= anatomy->size; at += TABLE_ALIGNMENT) {
    const uint8_t *bytes = anatomy->bytes + at;
    anatomy->is_bridge = STARTS(bytes, CHECKS_DEPTH) && bytes[3] < FRAME_HEADER && !bytes[6] &&
                         at + WORD + 1 < anatomy->size && is_branch(bytes + WORD);
    if (!anatomy->is_bridge && !STARTS(bytes, MAKES_FRAME) && *bytes % WORD == 0) continue;
    anatomy->entry = at;
    return;
  }
}

static int compare_stubs(const void *first, const void *second) {
  const struct guard *a = first, *b = second;
  return (a->stub > b->stub) - (a->stub < b->stub);
}

static int compare_slots(const void *first, const void *second) {
  const struct guard *a = first, *b = second;
  return (a->slot > b->slot) - (a->slot < b->slot);
}

static void find_stubs(struct anatomy *anatomy) {
  for (uint32_t at = anatomy->entry; at + PUSH_SIZE <= anatomy->size; at++) {
    if (!STARTS(anatomy->bytes + at, PUSHES_SLOT)) continue;
    int64_t slot = target_of(anatomy->bytes, at + PUSH_SIZE);
    if (slot < 0 || slot >= anatomy->entry || slot % WORD) continue;
    buffer_add(&anatomy->guard_room, &(struct guard){.slot = (uint32_t)slot, .stub = at},
               sizeof(struct guard));
  }
  anatomy->guards = (const struct guard *)anatomy->guard_room.data;
  anatomy->guard_count = anatomy->guard_room.size / sizeof(struct guard);
  anatomy->body_end = anatomy->stubs =
      anatomy->guard_count ? anatomy->guards[0].stub : anatomy->size;
}

/* Whether a branch follows a test of the pending exception, or of the frame's having been forced.
 */
static bool checks_call(const uint8_t *branch) {
  return STARTS(branch - 4, "\x49\x83\x3b\0") ||
         (!branch[-1] &&
          (STARTS(branch - 5, "\x49\x83\x7b") || STARTS(branch - 8, "\x49\x83\xbb"))) ||
         (!branch[-1] && STARTS(branch - 5, "\x48\x83\x7d") && branch[-2] < FRAME_HEADER);
}

static uint32_t call_before(const struct anatomy *anatomy, uint32_t branch, uint32_t earliest) {
  if (branch < earliest + WORD || !checks_call(anatomy->bytes + branch)) return 0;
  for (uint32_t at = branch - 3; at > earliest && branch - at < CALL_WITHIN; at--)
    if (STARTS(anatomy->bytes + at, CALLS)) return at;
  return 0;
}

static bool returns_to(const struct anatomy *anatomy, uint32_t start, uint32_t after) {
  for (uint32_t at = start; at + JUMP_SIZE <= anatomy->stubs; at++) {
    if (anatomy->bytes[at] != JUMP) continue;
    int64_t target = target_of(anatomy->bytes, at + JUMP_SIZE);
    if (target >= after && target <= after + RETURNS_WITHIN) return true;
  }
  return false;
}

static void follow_branches(struct anatomy *anatomy) {
  uint32_t last_guard = anatomy->entry, last_path = 0;
  for (uint32_t at = anatomy->entry; at + BRANCH_SIZE <= anatomy->body_end; at++) {
    if (!is_branch(anatomy->bytes + at)) continue;
    uint32_t end = at + BRANCH_SIZE;
    int64_t target = target_of(anatomy->bytes, end);
    if (target < end || target >= anatomy->size) continue;
    struct guard key = {.stub = (uint32_t)target};
    struct guard *guard =
        target < anatomy->stubs
            ? NULL
            : bsearch(&key, anatomy->guards, anatomy->guard_count, sizeof key, compare_stubs);
    if (guard) {
      guard->call = call_before(anatomy, at, last_guard);
      guard->end = last_guard = end;
    } else if (target > last_path && returns_to(anatomy, key.stub, end)) {
      buffer_add(&anatomy->slow_path_room, &(struct slow_path){key.stub, at},
                 sizeof(struct slow_path));
      last_path = key.stub;
      if (last_path < anatomy->body_end) anatomy->body_end = last_path;
    }
  }
  anatomy->slow_paths = (const struct slow_path *)anatomy->slow_path_room.data;
  anatomy->slow_path_count = anatomy->slow_path_room.size / sizeof(struct slow_path);
}

/* Only padding follows the last jump. */
static void find_loop(struct anatomy *anatomy) {
  for (uint32_t end = anatomy->body_end;
       end > anatomy->entry + JUMP_SIZE && anatomy->body_end - end < TABLE_ALIGNMENT; end--) {
    int64_t target = target_of(anatomy->bytes, end);
    if (anatomy->bytes[end - JUMP_SIZE] != JUMP || target <= anatomy->entry || target >= end)
      continue;
    anatomy->loop = (uint32_t)target;
    return;
  }
}

void anatomy_read(struct anatomy *anatomy, const struct block *block) {
  *anatomy = (struct anatomy){.bytes = (const uint8_t *)block->start, .size = block->size};
  find_entry(anatomy);
  find_stubs(anatomy);
  follow_branches(anatomy);
  find_loop(anatomy);
  if (anatomy->guard_count)
    qsort(anatomy->guard_room.data, anatomy->guard_count, sizeof(struct guard), compare_slots);
}

void anatomy_free(struct anatomy *anatomy) {
  buffer_free(&anatomy->guard_room);
  buffer_free(&anatomy->slow_path_room);
}

bool anatomy_jumps_to(const struct block *block, uint64_t target) {
  const uint8_t *bytes = (const uint8_t *)block->start, *end = bytes + block->size;
  for (const uint8_t *at = bytes; (at = memchr(at, 0x0f, (size_t)(end - at))); at++)
    if (end - at >= BRANCH_SIZE && is_branch(at) &&
        target_of(at, BRANCH_SIZE) == (int64_t)(target - (uintptr_t)at))
      return true;
  return false;
}
