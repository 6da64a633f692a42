#include "vm-plugin/hosts/pypy/codemap.h"

#include "protocol/base/hash.h"

#include <unistd.h>

enum {
  STEPS_MOST = 4096,
  /* PyPy counts the reasons why _vmprof must not read the codemap. That _vmprof is not running
   * counts as one, which does not concern us. */
  REASONS_AT_REST = 1
};

struct codemap_data {
  uint32_t size, words;
  uint64_t activations;
};

struct codemap_gate codemap_gate;

bool codemap_enter(void) {
  codemap_gate.entered++;
  int forking = codemap_gate.forking;
  if (!forking || forking == gettid()) {
    if (pypy.enter_signal() <= REASONS_AT_REST) return true;
    pypy.exit_signal();
  }
  codemap_gate.entered--;
  return false;
}

void codemap_leave(void) {
  pypy.exit_signal();
  codemap_gate.entered--;
}

uint64_t codemap_seek(struct memory *memory, uint64_t head, uint64_t address) {
  uint64_t node = head;
  for (size_t level = CODEMAP_LEVELS, steps = 0; level > 0 && steps < STEPS_MOST; steps++) {
    uint64_t next =
        memory_u64(memory, node + offsetof(struct codemap_node, next) + (level - 1) * WORD);
    uint64_t start = next ? memory_u64(memory, next) : 0;
    if (start && start <= address)
      node = next;
    else
      level--;
  }
  return node;
}

bool codemap_read(struct memory *memory, uint64_t node, struct block *block) {
  uint64_t address = memory_u64(memory, node + offsetof(struct codemap_node, data));
  struct codemap_data data;
  if (address <= node || address - node > sizeof(struct codemap_node) ||
      !memory_read(memory, address, &data, sizeof data) || !data.size ||
      data.words % (sizeof(struct block_activation) / WORD))
    return false;
  *block = (struct block){memory_u64(memory, node), data.size,
                          (uint32_t)(data.words / (sizeof(struct block_activation) / WORD)),
                          .activations = data.activations};
  if (data.words) block->root = memory_u64(memory, data.activations);
  block->identity = hash_bytes(node, block, offsetof(struct block, identity));
  return true;
}

bool codemap_find(struct memory *memory, uint64_t address, struct block *block) {
  uint64_t head = pypy.codemap;
  return head && codemap_read(memory, codemap_seek(memory, head, address), block) &&
         address - block->start < block->size;
}

size_t codemap_numbers(struct memory *memory, const struct block *block, uint64_t address,
                       uint64_t numbers[INLINED_MAX]) {
  uint64_t offset = address - block->start;
  size_t count = 0;
  struct block_activation at;
  for (uint64_t i = 0; i < block->activation_count && count < INLINED_MAX;) {
    if (!memory_read(memory, block->activations + i * sizeof at, &at, sizeof at) ||
        at.start > offset)
      break;
    uint64_t after = at.skip / (sizeof at / WORD);
    if (at.stop > offset && at.number) numbers[count++] = at.number;
    i = at.stop > offset || after <= i ? i + 1 : after;
  }
  return count;
}
