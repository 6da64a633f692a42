#include "vm-plugin/stack/walk.h"

#include "protocol/base/hash.h"
#include "vm-plugin/machine/machine.h"

enum { STUB_GAP = 64 << 10 };

static _Atomic bool is_trusted;
static _Atomic uint64_t pieces, framed_pieces, stubs_start, stubs_end;

void frame_pointers_trust(void) { is_trusted = true; }

void frame_pointers_learn(struct text code) {
  pieces++;
  framed_pieces += machine_makes_frame(code);
}

/* Even where all functions keep a frame, thunks and leaves are reported beside them. */
static bool are_kept(void) { return is_trusted || 3 * framed_pieces > pieces; }

void frame_pointers_add_stub(uint64_t address, size_t size) {
  if (!stubs_end) stubs_start = stubs_end = address;
  if (address >= stubs_end && address - stubs_end < STUB_GAP) stubs_end = address + size;
}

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
static bool is_return_address(struct walk *walk, uint64_t address) {
  uint64_t *known = &walk->returns[hash_word(0, address) % WALK_RETURNS];
  if (*known != address && machine_is_return_address(&walk->memory, address)) *known = address;
  return address && *known == address;
}

enum chain_step frame_pointers_leave(struct walk *walk, bool is_in_library) {
  struct memory *memory = &walk->memory;
  const uint64_t *value = walk->registers.value;
  uint64_t pc = value[REGISTER_PC], sp = value[REGISTER_SP], fp = value[REGISTER_FP];
  bool is_in_stub = pc >= stubs_start && pc < stubs_end;
  /* A VM's stubs may lie in its library, and run before we have heard of them. */
  if (!are_kept() || (is_in_library && !is_in_stub && (stubs_end || !is_trusted)))
    return CHAIN_BROKEN;

  uint64_t slot = walk->is_interrupted ? machine_frameless_return(memory, pc, sp, is_in_stub) : 0;
  struct frame_link link = {fp, slot ? memory_u64(memory, slot) : 0};
  if (slot) return link.return_address ? return_to(walk, slot, link) : CHAIN_BROKEN;

  /* A VM may run native code on another stack than its own, so the chain may begin anywhere. */
  if (walk->is_in_chain && fp < sp) return fp ? CHAIN_BROKEN : CHAIN_ENDS;
  if (fp % sizeof fp || !memory_read(memory, fp, &link, sizeof link)) return CHAIN_BROKEN;
  if (is_return_address(walk, link.return_address))
    return return_to(walk, fp + offsetof(struct frame_link, return_address), link);
  /* The outermost frame of a stack that the VM made was not called. */
  return !link.caller && memory_u8(memory, link.return_address) ? CHAIN_ENDS : CHAIN_BROKEN;
}
