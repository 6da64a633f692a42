#include "vm-plugin/hosts/squeak/running.h"

#include "vm-plugin/hosts/squeak/names.h"

enum { C_STACK_REACH = 1 << 20, STACK_PAGE_MOST = 1 << 16, STACK_PAGES_REACH = 1 << 28 };
enum { GENERAL_REGISTERS = 16, SEARCHED_WORDS = 16 };

bool cog_is_c_stack(uint64_t stack_pointer) {
  return stack_pointer && *cog.c_stack_pointer - stack_pointer < C_STACK_REACH;
}

/* Those that run a block are little more than the building of its frame, so the frame at hand may
 * be the block's already. */
static bool runs_block(unsigned primitive) {
  return (primitive >= 201 && primitive <= 209) || primitive == 221 || primitive == 222;
}

/* A primitive makes no frame unless it fails. Its number follows its first bytecode. */
static bool add_primitive(struct walk *walk) {
  struct memory *memory = &walk->memory;
  struct object method = object_read(memory, *cog.new_method);
  uint64_t header = method_header(memory, &method);
  if (!header_has_primitive(header) ||
      runs_block((uint16_t)memory_u32(memory, method.body + header_bytecode_offset(header) + 1)))
    return false;
  uint64_t function = method_function(walk, *cog.new_method, 0);
  if (function) walk_add(walk, (struct frame){.value = function, .kind = FRAME_GUEST});
  return function;
}

static bool add_senders(struct walk *walk, struct activation first, bool has_method) {
  if (senders_add(walk, first)) return true;
  if (has_method && !senders_end_at(&walk->memory, first)) walk_add_cut(walk);
  return has_method;
}

/* ---- In generated code, or in what that has called ---- */

/* The Smalltalk stack, whose pointers Cog saves before it goes over to the C stack. */
struct stack_top {
  uint64_t frame, pointer;
  bool is_saved;
};

/* On the way back, the stack pointer is loaded one instruction before the frame pointer. Pharo
 * loads that of the C stack through rax, and exchanges the two for that time. */
static struct stack_top find_top(const struct registers *registers) {
  uint64_t frame = registers->value[REGISTER_FP], pointer = registers->value[REGISTER_SP];
  struct stack_top saved = {*cog.frame_pointer, *cog.stack_pointer, true};
  uint64_t scratch = registers->value[REGISTER_RAX];
  if (scratch && (scratch == saved.pointer || scratch == *cog.c_stack_pointer) &&
      !cog_is_c_stack(pointer))
    pointer = saved.pointer;
  bool is_loaded =
      pointer && !cog_is_c_stack(pointer) && (!frame || frame - pointer < STACK_PAGE_MOST);
  return is_loaded ? (struct stack_top){frame, pointer, false} : saved;
}

/* Looks on top of the stack for the return address into `framed`, the code of the innermost frame.
 * With `adds_caller`, it adds a method without a frame from which a trampoline was called. One that
 * has only failed its check of the class is not the method that was meant. */
static uint64_t search_stack(struct walk *walk, struct stack_top top,
                             const struct zone_entry *framed, bool adds_caller) {
  for (uint64_t at = top.pointer;
       at < top.pointer + 8 * SEARCHED_WORDS && at < top.frame - FRAME_LEAST_SIZE; at += 8) {
    uint64_t word = memory_u64(&walk->memory, at);
    if (is_return_into(word, framed)) return word;
    struct zone_entry caller;
    if (!adds_caller || !zone_find(word, &caller) || !entry_is_method(&caller) ||
        !is_return_into(word, &caller) || word == caller.start + *cog.miss_offset)
      continue;
    struct frame frame = frame_in_entry(walk, &caller, word, FRAME_RETURN);
    if (frame.kind) walk_add(walk, frame);
    adds_caller = false;
  }
  return 0;
}

/* A prolog holds it in a register while it pushes the arguments, and C code has it in a variable.
 */
static uint64_t search_elsewhere(const struct registers *registers, struct stack_top top,
                                 const struct zone_entry *framed) {
  if (top.is_saved)
    return is_return_into(*cog.instruction_pointer, framed) ? *cog.instruction_pointer : 0;
  for (int i = 0; i < GENERAL_REGISTERS; i++)
    if (is_return_into(registers->value[i], framed)) return registers->value[i];
  return 0;
}

/* Frames are made for the code in them, so a method's own frame holds no address to return to it.
 * If one lies above, then the method has called itself, and the frame is that of the sender.
 * `running` is the method that was interrupted or that called C, or NULL for other code. */
static struct activation find_sender(struct walk *walk, const struct zone_entry *running,
                                     uint64_t address, bool may_have_caller) {
  struct memory *memory = &walk->memory;
  const struct registers *registers = &squeak_walk_of(walk)->registers;
  struct stack_top top = find_top(registers);
  if (!top.frame) return sender_of_page(memory, top.pointer);
  if (running && !top.is_saved && top.frame - top.pointer < FRAME_LEAST_SIZE)
    return sender_of_frame(memory, top.frame); /* its own is being built or left */

  struct zone_entry framed;
  if (!zone_home(frame_method(memory, top.frame), &framed)) framed = (struct zone_entry){0};
  uint64_t found = search_stack(walk, top, &framed, may_have_caller);
  bool may_be_own = running && running->start == framed.start && !top.is_saved;
  if (!found && (!may_be_own || address < framed.start + flags_stack_check(framed.header.flags)))
    found = search_elsewhere(registers, top, &framed);
  if (!found && may_be_own) return sender_of_frame(memory, top.frame);
  return (struct activation){top.frame, 0, found};
}

/* A primitive that may see its code moved is jumped to, and returns to the start of this. */
static bool ends_primitive(uint64_t address) {
  return text_has_prefix(text_of(cog.trampoline_name(address)), "cePrimReturnEnterCogCode");
}

bool cog_add_generated(struct walk *walk, struct frame anchor, enum primitive_stage primitive) {
  struct zone_entry entry;
  bool is_method = false, has_method = false;
  if (zone_is_trampoline(anchor.value)) {
    bool was_called =
        !(anchor.flags & FRAME_RETURN) || cog.trampoline_start(anchor.value) != anchor.value;
    if (was_called) walk_add(walk, anchor);
    if (!primitive && ends_primitive(anchor.value)) primitive = PRIMITIVE_RUNNING;
  } else if (zone_find(frame_instruction(&anchor), &entry)) {
    is_method = entry_is_method(&entry) && primitive != PRIMITIVE_OVER;
    uint16_t flags = is_method ? anchor.flags & ~FRAME_MACHINERY : anchor.flags;
    struct frame frame = frame_in_entry(walk, &entry, anchor.value, flags);
    if (frame.kind != FRAME_CODE) walk_add(walk, (struct frame){0, 0, FRAME_CODE, anchor.flags});
    if (frame.kind == FRAME_CODE || (frame.kind && is_method)) walk_add(walk, frame);
    if (is_method && !frame.kind) return false;
    has_method = is_method;
  } else {
    walk_add(walk, (struct frame){0, 0, FRAME_CODE, anchor.flags});
    return false; /* its time must not go to its sender */
  }
  if (primitive == PRIMITIVE_RUNNING && !is_method) has_method = add_primitive(walk);
  struct activation sender =
      find_sender(walk, is_method ? &entry : NULL, anchor.value, !is_method && !primitive);
  return add_senders(walk, sender, has_method);
}

/* ---- In the interpreter, or in what that has called ----
 *
 * It keeps its frame pointer in a register of the C compiler's choice, and saves it only before it
 * calls what needs it. A register shows itself to be the one by pointing to an interpreted frame
 * while another points into the bytecodes of that frame's method. */

static _Atomic unsigned votes[GENERAL_REGISTERS];
static _Atomic int elected = -1;

uint64_t cog_frame_register(const struct registers *registers) {
  int name = elected;
  return name < 0 ? 0 : registers->value[name];
}

static bool may_be_frame(uint64_t value) {
  return value % 8 == 0 && !cog_is_c_stack(value) &&
         value - *cog.stack_pointer + STACK_PAGES_REACH < 2 * (uint64_t)STACK_PAGES_REACH;
}

static bool is_frame(struct memory *memory, uint64_t value) {
  if (!may_be_frame(value)) return false;
  struct zone_entry entry;
  uint64_t method = frame_method(memory, value), sender = memory_u64(memory, value + FRAME_SENDER);
  return (!sender || sender - value < STACK_PAGE_MOST) &&
         (zone_home(method, &entry) || object_read(memory, method).kind == OBJECT_METHOD);
}

static bool is_being_interpreted(struct memory *memory, const struct registers *registers,
                                 uint64_t frame) {
  if (!is_frame(memory, frame)) return false;
  struct object method = object_read(memory, frame_method(memory, frame));
  for (int i = 0; method.kind == OBJECT_METHOD && i < GENERAL_REGISTERS; i++)
    if (registers->value[i] > method.body && registers->value[i] < method.body + method.size)
      return true;
  return false;
}

static void vote(struct memory *memory, const struct registers *registers) {
  for (int i = 0; i < GENERAL_REGISTERS; i++) {
    if (!is_being_interpreted(memory, registers, registers->value[i])) continue;
    int leader = elected;
    if (++votes[i] > (leader < 0 ? 0 : votes[leader])) elected = i;
  }
}

/* Where the instructions after a call load the register from, if that is the C frame or a variable
 * of the VM; else 0. They are `mov REGISTER, [rbp + offset]`, `[rsp + offset]` or `[rip + offset]`.
 */
static uint64_t reloaded_from(struct memory *memory, const struct registers *registers, int name) {
  static const uint8_t numbers[] = {0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15};
  enum { REACH = 48, LONGEST = 8, LOAD = 0x8b, RSP = 4, RBP = 5, ONLY_RSP = 0x24 };
  uint8_t code[REACH + LONGEST];
  uint64_t start = registers->value[REGISTER_PC];
  memory_read(memory, start, code, sizeof code);
  for (const uint8_t *at = code; at < code + REACH; at++) {
    unsigned mode = at[2] >> 6, base = at[2] & 7;
    if (at[0] != (numbers[name] < 8 ? 0x48 : 0x4c) || at[1] != LOAD ||
        (at[2] >> 3 & 7) != numbers[name] % 8U || mode == 3 ||
        !(base == RBP || (base == RSP && at[3] == ONLY_RSP)))
      continue;
    const uint8_t *number = at + 3 + (base == RSP);
    int32_t offset = mode == 1 ? (int8_t)*number : 0;
    if (mode == 2 || (mode == 0 && base == RBP)) memcpy(&offset, number, sizeof offset);
    uint64_t from = base == RSP ? registers->value[REGISTER_SP]
                    : mode      ? registers->value[REGISTER_FP]
                                : start + (uint64_t)(number + sizeof offset - code);
    return from + (uint64_t)(int64_t)offset;
  }
  return 0;
}

/* A compiler may leave even a register that calls do not preserve, if it knows the callee. */
static uint64_t interpreter_frame(struct walk *walk, bool has_called) {
  const struct squeak_walk *state = squeak_walk_of(walk);
  if (!has_called || elected < 0) vote(&walk->memory, &state->registers);
  int name = elected;
  if (name < 0) return 0;
  if (!has_called || PRESERVED_REGISTERS >> name & 1) return state->registers.value[name];
  uint64_t place = reloaded_from(&walk->memory, &state->registers, name);
  return place ? memory_u64(&walk->memory, place) : state->first_frame_register;
}

bool cog_add_interpreted(struct walk *walk, struct frame anchor, enum primitive_stage primitive) {
  if (anchor.kind) walk_add(walk, anchor);
  bool has_method = primitive == PRIMITIVE_RUNNING && add_primitive(walk);
  uint64_t frame =
      primitive || !anchor.kind ? 0 : interpreter_frame(walk, anchor.flags & FRAME_RETURN);
  if (!is_frame(&walk->memory, frame)) frame = *cog.frame_pointer;
  return add_senders(walk, (struct activation){.frame = frame}, has_method);
}
