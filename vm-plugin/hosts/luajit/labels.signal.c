#include "vm-plugin/hosts/luajit/labels.h"

enum { CHAIN_MAX = 64 };

static uint32_t rotate(uint32_t word, unsigned by) { return word << by | word >> (32 - by); }

/* Where the VM hashes otherwise, a new entry is not found again, and the profile gets a note. */
static uint32_t key_hash(uint64_t key) {
  uint32_t high = (uint32_t)(key >> 32), low = (uint32_t)key ^ high;
  high = rotate(high, 14);
  low -= high;
  return (rotate(high, 5) ^ low) - rotate(low, 13);
}

uint64_t labels_entry(struct memory *memory, const struct state *state, uint64_t thread) {
  uint64_t address = state->label_table, key = thread | value_tag(TYPE_THREAD);
  struct lj_table table;
  if (!address || !vm_read(memory, address, &table, sizeof table)) return 0;
  address = table.nodes + (key_hash(key) & table.node_mask) * sizeof(struct lj_node);
  struct lj_node node;
  for (int i = 0; i < CHAIN_MAX && address && vm_read(memory, address, &node, sizeof node); i++) {
    /* The key of a collected coroutine stays, with a value that is no number. */
    if (node.key == key) return (int64_t)node.value >= 0 ? address : 0;
    address = node.next;
  }
  return 0;
}

uint64_t labels_of(struct memory *memory, const struct state *state, uint64_t thread) {
  if (thread == state->main_thread) return state->main_labels;
  uint64_t entry = labels_entry(memory, state, thread);
  double set = 0;
  if (entry) vm_read(memory, entry, &set, sizeof set);
  return set > 0 && set < UINT32_MAX ? (uint64_t)set : 0;
}
