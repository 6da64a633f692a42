/* Follows code without running it, along any path that reaches a return, and keeps account of what
 * that does to the stack. Every path of a sound function gives the same answer. */
#include "protocol/base/containers.h"
#include "vm-plugin/machine/machine.h"
#include "vm-plugin/machine/x86_64_decode.h"

enum {
  STEPS_MOST = 1500,
  STEPS_MOST_AFTER_CALL = 12000, /* where the answer is worth keeping */
  FORKS_MOST = 48,
  WINDOW = 128,
  PROLOG_REACH = 64,
  SEEN_BITS = 16384,
  WORD = 8,
  FRAME_MOST = 1 << 24,
  REX_W = 8
};

/* The preserved registers, as instructions and as DWARF number them. */
enum { PRESERVED_FP = 1 };
static const uint8_t preserved[PRESERVED_COUNT] = {3, DECODED_RBP, 12, 13, 14, 15};
static const uint8_t preserved_names[PRESERVED_COUNT] = {3, REGISTER_FP, 12, 13, 14, 15};

struct path {
  uint64_t pc;
  struct frame_place sp, fp; /* what the two registers hold here */
  struct frame_place pushed[PRESERVED_COUNT], restored[PRESERVED_COUNT];
  int32_t lowest_return; /* from the first stack pointer: above that of every call so far */
  bool has_left_frame;
};

struct search {
  struct memory *memory;
  uint64_t window_start, window_end;
  uint8_t window[WINDOW + DECODE_REACH];
  uint8_t seen[SEEN_BITS / 8]; /* the targets of jumps, hashed */
  struct path forks[FORKS_MOST];
  size_t fork_count;
};

enum outcome { GOES_ON, RETURNS, DEAD_END };

/* The page after the code may not be readable. Zeros stand for it. */
static const uint8_t *fetch(struct search *search, uint64_t pc) {
  if (pc < search->window_start || pc >= search->window_end) {
    size_t first = minimum(MEMORY_PAGE - pc % MEMORY_PAGE, sizeof search->window);
    memory_read(search->memory, pc, search->window, first);
    if (first < sizeof search->window)
      memory_read(search->memory, pc + first, search->window + first,
                  sizeof search->window - first);
    search->window_start = pc;
    search->window_end = pc + WINDOW;
  }
  return search->window + (pc - search->window_start);
}

static bool is_new_target(struct search *search, uint64_t target) {
  unsigned bit = hash_word(0, target) % SEEN_BITS;
  bool is_new = !(search->seen[bit / 8] >> bit % 8 & 1);
  search->seen[bit / 8] |= 1 << bit % 8;
  return is_new;
}

static enum outcome jump(struct search *search, struct path *path, uint64_t target) {
  path->pc = target;
  return is_new_target(search, target) ? GOES_ON : DEAD_END;
}

/* Calls that never return tend to lie out of line, so the branch is taken only later. It may take
 * the place of the oldest that waits. */
static void branch(struct search *search, const struct path *path, uint64_t target) {
  if (!is_new_target(search, target)) return;
  struct path *other = &search->forks[search->fork_count++ % FORKS_MOST];
  *other = *path;
  other->pc = target;
}

/* A call that never returns may be followed by the next function. The return of that would come
 * with the stack pointer as it was at the call. */
static void call(struct path *path) {
  if (path->sp.base == REGISTER_SP && path->sp.offset >= path->lowest_return)
    path->lowest_return = path->sp.offset + WORD;
}

static struct frame_place moved(struct frame_place place, int64_t distance) {
  int64_t offset = place.offset + distance;
  return offset > -FRAME_MOST && offset < FRAME_MOST ? (struct frame_place){offset, place.base}
                                                     : (struct frame_place){0};
}

static struct frame_place value_of(const struct path *path, unsigned name) {
  return name == DECODED_RSP ? path->sp : name == DECODED_RBP ? path->fp : (struct frame_place){0};
}

static void set(struct path *path, unsigned name, struct frame_place value) {
  if (name == DECODED_RSP) path->sp = value;
  if (name == DECODED_RBP) path->fp = value;
}

static void push(struct path *path, unsigned name) {
  path->sp = moved(path->sp, -WORD);
  for (size_t i = 0; i < PRESERVED_COUNT; i++)
    if (preserved[i] == name) path->pushed[i] = path->sp;
}

/* What was pushed on this path is not on the stack yet, but still in its register. */
static void load(struct path *path, unsigned name, struct frame_place from) {
  set(path, name, (struct frame_place){0});
  for (size_t i = 0; i < PRESERVED_COUNT && from.base; i++) {
    if (preserved[i] != name) continue;
    struct frame_place *pushed = &path->pushed[i];
    bool is_unsaved =
        (from.base == REGISTER_SP && from.offset < 0) ||
        (pushed->base && (pushed->base != from.base || pushed->offset == from.offset));
    path->restored[i] = is_unsaved ? (struct frame_place){0} : from;
    if (!is_unsaved) continue;
    *pushed = (struct frame_place){0};
    set(path, name, (struct frame_place){0, REGISTER_FP});
  }
}

static void pop(struct path *path, unsigned name) {
  struct frame_place from = path->sp;
  path->sp = moved(from, WORD);
  load(path, name, from);
  path->has_left_frame = name == DECODED_RBP;
}

/* The general register that an instruction of one opcode byte may write, or DECODED_NONE. */
static unsigned target_of(const struct decoded *decoded) {
  unsigned opcode = decoded->opcode, extension = decoded->reg & 7;
  if (opcode < 0x38 && opcode % 8 == 1) return decoded->direct;
  if (opcode < 0x38 && opcode % 8 == 3) return decoded->reg;
  if (opcode >= 0xb8 && opcode <= 0xbf) return decoded->reg;
  switch (opcode) {
  case 0x63:
  case 0x69:
  case 0x6b:
  case 0x8b:
  case 0x8d: return decoded->reg;
  case 0x81:
  case 0x83: return extension == 7 ? DECODED_NONE : decoded->direct;
  case 0x87: return decoded->reg == DECODED_RSP ? DECODED_RSP : decoded->direct;
  case 0x89:
  case 0xc1:
  case 0xc7: return decoded->direct;
  default: return DECODED_NONE;
  }
}

static void compute(struct path *path, const struct decoded *decoded) {
  unsigned target = target_of(decoded), extension = decoded->reg & 7;
  struct frame_place value = {0};
  struct frame_place address = moved(value_of(path, decoded->base), decoded->displacement);
  switch (decoded->rex & REX_W ? decoded->opcode : 0) {
  case 0x81:
  case 0x83:
    if (extension == 0) value = moved(value_of(path, target), decoded->immediate);
    if (extension == 5) value = moved(value_of(path, target), -(int64_t)decoded->immediate);
    break;
  case 0x89: value = value_of(path, decoded->reg); break;
  case 0x8b:
    load(path, target, address);
    if (address.base) return;
    value = value_of(path, decoded->direct);
    break;
  case 0x8d: value = address; break;
  default: break;
  }
  set(path, target, value);
}

/* A computed jump may be a switch as well as a tail call. Compilers give the second a REX.W that it
 * does not need, or have just left the frame. */
static enum outcome jump_indirectly(struct search *search, struct path *path,
                                    const struct decoded *decoded) {
  if (path->has_left_frame || decoded->rex & REX_W) return RETURNS;
  if (decoded->base != DECODED_RIP) return DEAD_END;
  uint64_t slot = path->pc + (uint64_t)(int64_t)decoded->displacement;
  return jump(search, path, memory_u64(search->memory, slot));
}

static enum outcome follow_group(struct search *search, struct path *path,
                                 const struct decoded *decoded) {
  switch (decoded->reg & 7) {
  case 0:
  case 1: set(path, decoded->direct, (struct frame_place){0}); return GOES_ON;
  case 2: call(path); return GOES_ON;
  case 4: return jump_indirectly(search, path, decoded);
  case 6: push(path, DECODED_NONE); return GOES_ON;
  default: return DEAD_END;
  }
}

static enum outcome follow(struct search *search, struct path *path,
                           const struct decoded *decoded) {
  unsigned opcode = decoded->opcode;
  uint64_t target = path->pc + (uint64_t)(int64_t)decoded->immediate;
  if (opcode >> 4 == (decoded->map ? 8 : 7) && decoded->map <= 1) branch(search, path, target);
  if (decoded->map) return GOES_ON;
  if (opcode >> 3 == 0x50 >> 3) push(path, decoded->reg);
  if (opcode >> 3 == 0x58 >> 3) pop(path, decoded->reg);
  switch (opcode) {
  case 0x68:
  case 0x6a:
  case 0x9c: push(path, DECODED_NONE); break;
  case 0x8f:
  case 0x9d: pop(path, decoded->direct); break;
  case 0xc2:
  case 0xc3: return RETURNS;
  case 0xc9:
    path->sp = path->fp;
    pop(path, DECODED_RBP);
    break;
  case 0xe8: call(path); break;
  case 0xe9:
  case 0xeb: return jump(search, path, target);
  case 0xff: return follow_group(search, path, decoded);
  default: compute(path, decoded);
  }
  return GOES_ON;
}

static enum outcome step(struct search *search, struct path *path) {
  const uint8_t *code = fetch(search, path->pc);
  struct decoded decoded;
  if (!(code[0] | code[1]) || !decode_instruction(code, &decoded)) return DEAD_END;
  path->pc += decoded.size;
  return follow(search, path, &decoded);
}

/* An address that the path has pushed itself is jumped to, and not returned to. */
static bool is_at_return_address(const struct path *path) {
  return path->sp.base == REGISTER_FP ||
         (path->sp.base == REGISTER_SP && path->sp.offset >= path->lowest_return);
}

bool machine_follow_to_return(struct memory *memory, uint64_t pc, bool is_after_call,
                              struct frame_layout *layout) {
  struct search search;
  search.memory = memory;
  search.window_start = search.window_end = search.fork_count = 0;
  memset(search.seen, 0, sizeof search.seen);
  struct path path = {
      pc, {0, REGISTER_SP}, {0, REGISTER_FP}, .lowest_return = is_after_call ? WORD : 0};
  for (size_t steps = 0; steps < (is_after_call ? STEPS_MOST_AFTER_CALL : STEPS_MOST); steps++) {
    enum outcome outcome = step(&search, &path);
    if (outcome == RETURNS && is_at_return_address(&path)) {
      layout->return_address = path.sp;
      for (size_t i = 0; i < PRESERVED_COUNT; i++)
        layout->saved[i] = (struct saved_place){preserved_names[i], path.restored[i]};
      return true;
    }
    if (outcome == GOES_ON) continue;
    if (!search.fork_count) break;
    path = search.forks[--search.fork_count % FORKS_MOST];
  }
  return false;
}

bool machine_makes_frame(struct text code) {
  uint8_t bytes[PROLOG_REACH + DECODE_REACH] = {0};
  size_t size = minimum(code.size, PROLOG_REACH);
  if (size) memcpy(bytes, code.data, size);
  struct path path = {0, {0, REGISTER_SP}, .fp = {0, REGISTER_FP}};
  struct decoded decoded;
  for (size_t at = 0; at < size && decode_instruction(bytes + at, &decoded); at += decoded.size) {
    if (decoded.map) continue;
    if (decoded.opcode == 0xc3) break;
    if (decoded.opcode >> 3 == 0x50 >> 3) push(&path, decoded.reg);
    compute(&path, &decoded);
    const struct frame_place *saved = &path.pushed[PRESERVED_FP];
    if (path.fp.base != REGISTER_FP)
      return path.fp.base && path.fp.offset == -WORD && saved->base && saved->offset == -WORD;
  }
  return false;
}

bool machine_is_at_far_jump(struct memory *memory, uint64_t pc) {
  uint8_t code[2];
  return memory_read(memory, pc, code, sizeof code) && code[0] == 0xff && code[1] == 0x25;
}
