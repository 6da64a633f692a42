#include "vm-plugin/stack/walk.h"

#include "protocol/base/hash.h"
#include "vm-plugin/machine/machine.h"

enum { STUB_GAP = 64 << 10, SEARCHED_FRAME_MOST = 512 };

static _Atomic bool is_trusted;
static _Atomic uint64_t stubs_start, stubs_end;

void frame_pointers_trust(void) { is_trusted = true; }
bool frame_pointers_are_trusted(void) { return is_trusted; }

void frame_pointers_add_stub(uint64_t address, size_t size) {
  if (!stubs_end) stubs_start = stubs_end = address;
  if (address >= stubs_end && address - stubs_end < STUB_GAP) stubs_end = address + size;
}

static bool is_stub(uint64_t pc) { return pc >= stubs_start && pc < stubs_end; }

/* A VM's stubs may run before we have heard of them. */
bool frame_pointers_may_be_stub(uint64_t pc) { return is_stub(pc) || (is_trusted && !stubs_end); }

static enum chain_step return_to(struct walk *walk, uint64_t slot, struct frame_link link) {
  walk->registers = (struct registers){0};
  walk->registers.value[REGISTER_PC] = link.return_address;
  walk->registers.value[REGISTER_FP] = link.caller;
  walk->registers.value[REGISTER_SP] = slot + sizeof link.return_address;
  walk->is_interrupted = false;
  walk->is_in_chain = true;
  return CHAIN_GOES_ON;
}

/* Reading the code before each would cost a system call for each page of it. */
bool walk_is_return_address(struct walk *walk, uint64_t address) {
  uint64_t *known = &walk->returns[hash_word(0, address) % WALK_RETURNS];
  if (*known != address && machine_is_return_address(&walk->memory, address)) *known = address;
  return address && *known == address;
}

enum chain_step frame_pointers_leave(struct walk *walk) {
  struct memory *memory = &walk->memory;
  const uint64_t *value = walk->registers.value;
  uint64_t pc = value[REGISTER_PC], sp = value[REGISTER_SP], fp = value[REGISTER_FP];
  uint64_t slot = walk->is_interrupted ? machine_frameless_return(memory, pc, sp, is_stub(pc)) : 0;
  struct frame_link link = {fp, slot ? memory_u64(memory, slot) : 0};
  if (slot) return link.return_address ? return_to(walk, slot, link) : CHAIN_BROKEN;

  /* A VM may run native code on another stack than its own, so the chain may begin anywhere. */
  if (walk->is_in_chain && fp < sp) return fp ? CHAIN_BROKEN : CHAIN_ENDS;
  if (fp % sizeof fp || !memory_read(memory, fp, &link, sizeof link)) return CHAIN_BROKEN;
  if (walk_is_return_address(walk, link.return_address))
    return return_to(walk, fp + offsetof(struct frame_link, return_address), link);
  /* The outermost frame of a stack that the VM made was not called. */
  return !link.caller && memory_u8(memory, link.return_address) ? CHAIN_ENDS : CHAIN_BROKEN;
}

bool frame_pointers_leave_if_nearest(struct walk *walk) {
  uint64_t sp = walk->registers.value[REGISTER_SP], fp = walk->registers.value[REGISTER_FP];
  struct frame_link link;
  if (fp % sizeof fp || fp - sp > SEARCHED_FRAME_MOST ||
      !memory_read(&walk->memory, fp, &link, sizeof link) || !memory_begin_guessing(&walk->memory))
    return false;
  bool is_nearest = walk_is_return_address(walk, link.return_address);
  for (uint64_t slot = sp; slot < fp && is_nearest; slot += sizeof slot)
    is_nearest = !walk_is_return_address(walk, memory_u64(&walk->memory, slot));
  memory_end_guessing(&walk->memory);
  if (is_nearest) return_to(walk, fp + offsetof(struct frame_link, return_address), link);
  return is_nearest;
}
