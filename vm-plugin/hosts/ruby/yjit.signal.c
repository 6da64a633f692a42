#include "vm-plugin/hosts/ruby/yjit.h"

#include "vm-plugin/kit/instructions.h"

/* Of rb_control_frame_t, from Ruby 3.3 on. What is read there must be an address in YJIT's code. */
enum { CONTROL_FRAME_SIZE = 56, JIT_RETURN_AT = 48 };

enum {
  REGISTER_R12 = 12,
  REGISTER_CONTROL_FRAME = 13,
  SAVED_COUNT = 3,  /* rbx, r12 and r13 lie under the return address */
  PUSHED_MOST = 32, /* with the registers that are kept across a call */
  LEAVING_SIZE = 32 /* the first stubs return to the interpreter */
};

#define STORE_CONTROL_FRAME "\x4d\x89\x6c\x24\x10" /* mov [r12+16], r13 */
#define JUMP_TO_CALLER "\x41\xff\x65\xf8"          /* jmp [r13-8] */
#define PUSH_CONTROL_FRAME "\x49\x83\xed\x38"      /* sub r13, 56 */

struct yjit yjit;
struct activities ruby_activities;

static bool is_yjits(uint64_t address) { return address >= yjit.start && address < yjit.end; }

/* The last instructions of a return run with the caller's control frame, and those of a call with
 * the callee's. Returns how far the method's own is from r13. */
static int64_t distance_to_own_frame(struct memory *memory, uint64_t pc) {
  enum { BEFORE = 9, AHEAD = 20, STORE_SIZE = 5, JUMP = 0xe9 };
  uint8_t bytes[BEFORE + AHEAD], *here = bytes + BEFORE;
  if (!memory_read(memory, pc - BEFORE, bytes, sizeof bytes)) return 0;
  if (BEGINS(here - 4, PUSH_CONTROL_FRAME) ||
      (BEGINS(bytes, PUSH_CONTROL_FRAME STORE_CONTROL_FRAME) && *here == JUMP))
    return CONTROL_FRAME_SIZE;
  for (const uint8_t *at = here; at + STORE_SIZE <= bytes + sizeof bytes; at++) {
    if (BEGINS(at, JUMP_TO_CALLER)) return -CONTROL_FRAME_SIZE;
    if (at > here && BEGINS(at, STORE_CONTROL_FRAME)) break;
  }
  return 0;
}

static bool add_caller(struct walk *walk, uint64_t address) {
  if (yjit_is_stub(address)) {
    const uint32_t *call = yjit_call_of(address);
    if (!call || !*call) return walk_add_cut(walk);
    address = yjit.start + *call;
  }
  return walk_add(walk, (struct frame){address, .kind = FRAME_ADDRESS});
}
static void add_callers(struct walk *walk) {
  const uint64_t *value = walk->registers.value;
  uint64_t frame = value[REGISTER_CONTROL_FRAME];
  if (walk->is_interrupted) frame += distance_to_own_frame(&walk->memory, value[REGISTER_PC]);
  for (bool has_room = true, may_be_entering = walk->is_interrupted; has_room;
       frame += CONTROL_FRAME_SIZE, may_be_entering = false) {
    uint64_t address = memory_u64(&walk->memory, frame + JIT_RETURN_AT);
    if (address - (yjit.start + YJIT_HALF) < LEAVING_SIZE) return;
    if (!is_yjits(address)) {
      if (!may_be_entering) walk_add_cut(walk);
      return;
    }
    has_room = add_caller(walk, address);
  }
}

/* The frame has only registers that were pushed, so the first address in Ruby that follows a call
 * is its return address. */
bool ruby_visit(struct walk *walk, bool is_in_library) {
  uint64_t *value = walk->registers.value, sp = value[REGISTER_SP];
  if (is_in_library) activities_apply(&ruby_activities, walk);
  if (is_in_library || !is_yjits(value[REGISTER_PC]) || yjit.is_unfamiliar) return false;
  for (uint64_t pushed = 0; pushed < PUSHED_MOST; pushed++) {
    uint64_t slot = sp + pushed * sizeof sp, address = memory_u64(&walk->memory, slot);
    if (address < yjit.ruby_start || address >= yjit.ruby_end ||
        !walk_is_return_address(walk, address))
      continue;
    bool is_set_up = pushed >= SAVED_COUNT;
    if (is_set_up) add_callers(walk);
    value[REGISTER_CONTROL_FRAME] = is_set_up ? memory_u64(&walk->memory, slot - sizeof sp) : 0;
    value[REGISTER_R12] = value[REGISTER_RBX] = 0;
    value[REGISTER_PC] = address;
    value[REGISTER_SP] = slot + sizeof sp;
    walk->is_interrupted = false;
    walk_add_return(walk, address);
    return true;
  }
  return false;
}
