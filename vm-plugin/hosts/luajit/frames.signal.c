#include "vm-plugin/hosts/luajit/frames.h"

/* ---- Functions and Lua frames ---- */

bool function_read(struct memory *memory, uint64_t object, struct vm_function *function) {
  struct lj_closure closure;
  if (object % SLOT || !closure_read(memory, object, &closure)) return false;
  if (closure.type != TYPE_FUNCTION && closure.type != TYPE_PROTOTYPE) return false;
  bool is_closure = closure.type == TYPE_FUNCTION;
  function->builtin = is_closure ? closure.builtin : BUILTIN_LUA;
  function->address = 0;
  if (function->builtin != BUILTIN_LUA) return true;
  function->address = is_closure ? closure.bytecode - SIZE_OF(prototype) : object;
  return prototype_read(memory, function->address, &function->prototype) &&
         function->prototype.type == TYPE_PROTOTYPE;
}

uint32_t function_line(struct memory *memory, const struct vm_function *function, uint64_t pc) {
  const struct lj_prototype *prototype = &function->prototype;
  if (!function_holds(function, pc) || !prototype->lines || prototype->first_line < 0) return 0;
  uint64_t index = (pc - function_bytecode(function)) / sizeof(uint32_t);
  uint32_t offset = 0; /* the header is on the first line, and has no entry */
  if (index && prototype->line_count <= UINT8_MAX)
    vm_read(memory, prototype->lines + index - 1, &offset, sizeof(uint8_t));
  else if (index && prototype->line_count <= UINT16_MAX)
    vm_read(memory, prototype->lines + 2 * (index - 1), &offset, sizeof(uint16_t));
  else if (index)
    offset = vm_u32(memory, prototype->lines + 4 * (index - 1));
  return (uint32_t)prototype->first_line + offset;
}

bool frame_function(struct memory *memory, uint64_t base, struct vm_function *function) {
  uint64_t value = frame_value(memory, base);
  return value_is(value, TYPE_FUNCTION) && function_read(memory, value_object(value), function);
}

enum frame_exit frame_leave(struct memory *memory, struct lua_frame *frame, uint64_t stack) {
  uint64_t base = frame->base;
  uint64_t link = frame->link ? frame->link : vm_item(memory, base, FRAME_LINK);
  uint64_t distance = link & ~(uint64_t)LINK_KIND, pc = 0;
  enum frame_exit exit = EXIT_TO_LUA;
  if (link % 4 == 0) {
    /* The call that it returns to names the slot of the function called. */
    pc = link - sizeof(uint32_t);
    uint32_t call = vm_u32(memory, pc);
    if (bytecode_op(call) < OP_CALLM || bytecode_op(call) > OP_ITERC + 1) return EXIT_BROKEN;
    distance = (bytecode_a(call) + frame_header_slots()) * SLOT;
  } else if (link % 4 == LINK_C) {
    exit = EXIT_TO_C;
  } else if ((link & LINK_KIND) == LINK_VARARG) {
    exit = EXIT_TO_TWIN;
  } else if ((link & LINK_KIND) == LINK_CONTINUATION) {
    if (vm_item(memory, base, CONTINUATION) == CONTINUATION_OF_CALLBACK)
      exit = EXIT_TO_C;
    else
      pc = vm_item(memory, base, CONTINUATION_PC) - sizeof(uint32_t);
  }
  if (distance == 0 || base < stack || distance > base - stack) return EXIT_BROKEN;
  *frame = (struct lua_frame){base - distance, 0, pc};
  return exit;
}

/* ---- C frames ---- */

struct state states[STATES_MAX];
_Atomic size_t states_used;

/* How far from a prolog or epilog a whole frame may be that its thread does not point to. */
enum { AFTER_PROLOG = 96, BEFORE_EPILOG = 32 };

static bool read_thread(struct memory *memory, uint64_t address, struct c_frame *frame) {
  frame->thread_address = address;
  if (address % SLOT || !thread_read(memory, address, &frame->thread) ||
      frame->thread.type != TYPE_THREAD)
    return false;
  frame->state = state_find(frame->thread.global);
  return frame->state != NULL;
}

static uint64_t innermost(const struct c_frame *frame) {
  return frame->thread.c_frame & ~(uint64_t)C_FRAME_FLAGS;
}

bool c_frame_at(struct memory *memory, uint64_t address, struct c_frame *frame) {
  frame->address = address;
  return read_thread(memory, vm_reference(memory, address + OFFSET_OF(c_frame, thread)), frame);
}

uint64_t c_frame_previous(struct memory *memory, uint64_t address) {
  return memory_u64(memory, address + OFFSET_OF(c_frame, previous)) & ~(uint64_t)C_FRAME_FLAGS;
}

/* While a trace is running, whatever looks like such a frame is stale data. */
bool c_frame_is_abandoned(struct memory *memory, uint64_t address) {
  struct c_frame frame;
  return c_frame_at(memory, address, &frame) && innermost(&frame) &&
         innermost(&frame) == c_frame_previous(memory, address) &&
         !global_trace_base(memory, frame.thread.global);
}

bool c_frame_of_state(struct memory *memory, struct state *state, uint64_t low, uint64_t high,
                      struct c_frame *frame) {
  if (!state ||
      !read_thread(memory, vm_reference(memory, state->global + layout.running_thread), frame))
    return false;
  frame->address = innermost(frame);
  return frame->address >= low && frame->address <= high;
}

bool c_frame_search(struct memory *memory, uint64_t low, uint64_t high, struct c_frame *frame) {
  for (uint64_t address = (low + 15) & ~(uint64_t)15; address <= high; address += 16)
    if (c_frame_at(memory, address, frame) && innermost(frame) == address) return true;
  return false;
}

uint64_t c_frame_incomplete(uint64_t pc, uint64_t stack_pointer) {
  /* By the offset in PROLOG_CODE and EPILOG_CODE: the bytes between the stack pointer and the
   * return address. */
  static const uint8_t pushed[sizeof PROLOG_CODE - 1] = {0, 8, 16, 0, 24, 0, 32};
  static const uint8_t left[sizeof EPILOG_CODE] = {C_FRAME_RETURN_AT, 0, 0, 0, 32, 0, 24, 0, 16, 8};
  for (const uint64_t *prolog = layout.prologs; *prolog; prolog++) {
    if (pc - *prolog < sizeof pushed)
      return stack_pointer + pushed[pc - *prolog] - C_FRAME_RETURN_AT;
  }
  for (const uint64_t *epilog = layout.epilogs; *epilog; epilog++) {
    if (pc - *epilog < sizeof left) return stack_pointer + left[pc - *epilog] - C_FRAME_RETURN_AT;
    if (*epilog - pc < BEFORE_EPILOG) return stack_pointer;
  }
  for (const uint64_t *prolog = layout.prologs; *prolog; prolog++)
    if (pc - *prolog < AFTER_PROLOG) return stack_pointer;
  return 0;
}

/* The VM puts its thread where the function of such a frame would be. */
static bool is_marker(struct memory *memory, uint64_t value) {
  return layout.is_narrow ? object_type(memory, value_object(value)) == TYPE_THREAD
                          : value_is(value, TYPE_THREAD);
}

/* Whether the frame links to a caller whose function holds the return address. */
static bool has_valid_caller(struct memory *memory, struct lua_frame frame, uint64_t stack) {
  enum frame_exit exit = frame_leave(memory, &frame, stack);
  if (exit == EXIT_BROKEN) return false;
  if (exit == EXIT_TO_C && frame_is_bottom(&frame, stack)) return true;
  struct vm_function caller;
  if (!frame_function(memory, frame.base, &caller))
    return is_marker(memory, frame_value(memory, frame.base));
  return !frame.pc || function_holds(&caller, frame.pc);
}

/* The ways in which a base and rbx can belong together, from the surest to the least. */
enum fit { FIT_RUNNING, FIT_LINK_IN_REGISTER, FIT_FRAME_ALONE, FIT_COUNT };

static bool fits(struct memory *memory, enum fit fit, uint64_t stack, uint64_t rbx,
                 struct lua_frame *top) {
  struct vm_function function;
  bool has_function = frame_function(memory, top->base, &function);
  switch (fit) {
  case FIT_RUNNING: /* rbx is one past the bytecode, or at the header; a hot call sets its bit 0 */
    top->pc = (rbx & ~(uint64_t)1) - sizeof(uint32_t);
    if (has_function && rbx == function_bytecode(&function)) top->pc = rbx;
    return has_function && function_holds(&function, top->pc) &&
           has_valid_caller(memory, *top, stack);
  case FIT_LINK_IN_REGISTER: /* in a call, a built-in, or a return that has overwritten the link */
    top->link = rbx;
    return rbx && has_valid_caller(memory, *top, stack);
  default: return has_function && has_valid_caller(memory, *top, stack);
  }
}

/* A return first puts its caller's PC into rbx, and under recursion that could pass for its own. */
static bool is_returning(struct walk *walk, uint64_t base) {
  uint64_t offset = walk->registers.value[REGISTER_PC] - layout.interpreter_start;
  return walk->is_interrupted && offset >= layout.returns_start && offset < layout.returns_end &&
         walk->registers.value[REGISTER_RBX] == vm_item(&walk->memory, base, FRAME_LINK);
}

bool c_frame_top(struct walk *walk, const struct c_frame *c_frame, uint64_t trace_base,
                 struct lua_frame *top) {
  const uint64_t *value = walk->registers.value;
  const struct lj_thread *thread = &c_frame->thread;
  /* Around a call that cannot fail, such as to pow, the base is only kept in rbp. */
  uint64_t bases[] = {walk->is_interrupted ? value[REGISTER_RDX] : 0, value[REGISTER_FP],
                      trace_base, thread->base};
  for (size_t i = 0; i < sizeof bases / sizeof *bases; i++) {
    if (bases[i] % SLOT || bases[i] < thread->stack || bases[i] > thread->stack_end + MEMORY_PAGE)
      continue;
    enum fit surest = is_returning(walk, bases[i]) ? FIT_LINK_IN_REGISTER : FIT_RUNNING;
    for (enum fit fit = surest; fit < FIT_COUNT; fit++) {
      *top = (struct lua_frame){.base = bases[i]};
      if (fits(&walk->memory, fit, thread->stack, value[REGISTER_RBX], top)) return true;
    }
  }
  *top = (struct lua_frame){.base = thread->base};
  return frame_is_bottom(top, thread->stack);
}

/* ---- Labels ---- */

enum { CHAIN_MAX = 64, NARROW_HASH_BIAS = 0x04c11db7 };

static uint32_t rotate(uint32_t word, unsigned by) { return word << by | word >> (32 - by); }

/* Where the VM hashes otherwise, a new entry is not found again, and the profile gets a note. */
uint32_t key_hash(uint64_t key) {
  uint32_t high = (uint32_t)(key >> 32), low = (uint32_t)key ^ high;
  high = rotate(high, 14);
  low -= high;
  return (rotate(high, 5) ^ low) - rotate(low, 13);
}

uint64_t labels_entry(struct memory *memory, const struct state *state, uint64_t thread) {
  uint64_t address = state->label_table, key = thread | value_tag(TYPE_THREAD);
  struct lj_table table;
  if (!address || !table_read(memory, address, &table)) return 0;
  uint32_t hash = key_hash(layout.is_narrow ? (thread - NARROW_HASH_BIAS) << 32 | thread : key);
  address = table.nodes + (hash & table.node_mask) * sizeof(struct lj_node);
  struct lj_node node;
  for (int i = 0; i < CHAIN_MAX && address && node_read(memory, address, &node); i++) {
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
