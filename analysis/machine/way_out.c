/* The stack pointer is a multiple of 16 at a call, and so 8 off one at a function's start and at
 * its return. That tells a prolog from other pushes. It also gives away a path that has run past a
 * call which never returns, and on into the next function. */
#include "analysis/machine/way_out.h"

#include "analysis/machine/instruction.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"

enum { WORD = 8, ALIGNMENT = 16, LONGEST_INSTRUCTION = 15, LONGEST_CALL = 7, WINDOW = 512 };
enum { STEPS_MOST = 4096, FRAMELESS_STEPS_MOST = 16, BRANCHES_MOST = 128, LOOK_BACK = 4096 };

struct code_window {
  const struct code_reader *code;
  uint64_t start;
  size_t size;
  char bytes[WINDOW];
};

/* What the frame pointer holds: with BASE_UNKNOWN, what it held at first. */
struct pointer_value {
  enum { VALUE_SAVED_AT, VALUE_POINTS_TO, VALUE_LOST } kind;
  struct stack_place place;
};

/* One way through the code. Places are relative to the registers where it began. */
struct path {
  uint64_t pc;
  struct stack_place sp, pushed_at; /* the latter, of the frame pointer */
  struct pointer_value fp, pushed;
  bool has_called, has_pushed, has_popped; /* the last, since the last jump or call */
  int32_t sp_at_call;                      /* of the first */
};

static struct instruction step(struct code_window *window, uint64_t pc,
                               struct stack_effect *effect) {
  if (pc < window->start || pc - window->start + LONGEST_INSTRUCTION > window->size) {
    window->start = pc;
    window->size = WINDOW;
    while (window->size &&
           !window->code->read(window->code->context, pc, window->bytes, window->size))
      window->size /= 2;
  }
  size_t offset = pc - window->start;
  return instruction_decode_effect(window->bytes + offset, window->size - offset, pc, effect);
}

static struct stack_place moved(struct stack_place place, int32_t distance) {
  return (struct stack_place){place.base, (int32_t)((uint32_t)place.offset + (uint32_t)distance)};
}

static struct stack_place pointed_to(struct pointer_value fp) {
  if (fp.kind == VALUE_POINTS_TO) return fp.place;
  return (struct stack_place){fp.kind == VALUE_SAVED_AT && !fp.place.base ? BASE_FP : BASE_UNKNOWN,
                              0};
}

static bool is_pushed_at_sp(const struct path *path) {
  return path->pushed_at.base == path->sp.base && path->pushed_at.offset == path->sp.offset;
}

static void apply(struct path *path, struct stack_effect effect) {
  if (effect.sp == SP_FROM_FP) path->sp = pointed_to(path->fp);
  if (effect.sp == SP_LOST) path->sp.base = BASE_UNKNOWN;
  if (effect.fp == FP_POPPED)
    path->fp =
        is_pushed_at_sp(path) ? path->pushed : (struct pointer_value){VALUE_SAVED_AT, path->sp};
  path->sp = moved(path->sp, effect.growth);
  path->has_pushed |= effect.growth < 0;
  path->has_popped |= effect.growth > 0;
  if (effect.fp == FP_FROM_SP) path->fp = (struct pointer_value){VALUE_POINTS_TO, path->sp};
  if (effect.fp == FP_LOST) path->fp.kind = VALUE_LOST;
  if (effect.fp != FP_PUSHED) return;
  path->pushed = path->fp;
  path->pushed_at = path->sp;
}

static struct way_out return_from(const struct path *path) {
  struct way_out way = {path->sp, .is_doubtful = path->fp.kind != VALUE_SAVED_AT};
  if (path->fp.kind == VALUE_SAVED_AT) way.frame_pointer = path->fp.place;
  return way;
}

/* A jump through a pointer is a tail call or a switch. */
static bool returns(const struct path *path, const struct instruction *instruction) {
  return instruction->flow == FLOW_RETURN ||
         (instruction->flow == FLOW_JUMP && !instruction->target &&
          (path->has_popped || !instruction->is_computed_jump));
}

/* As at a function's start. */
static bool is_aligned(const struct path *path) {
  return !path->has_called || path->sp.base != BASE_SP ||
         ((uint32_t)path->sp.offset - (uint32_t)path->sp_at_call) % ALIGNMENT == WORD;
}

struct way_search {
  struct code_window window;
  struct map visited;
  struct path branches[BRANCHES_MOST];
  size_t branch_count;
  struct way_out
      unaligned; /* a compiler leaves the stack so for calls of its own simple functions */
};

/* A path that has run past a call which never returns must not bar the way of a right one. */
static uint64_t key_of(const struct path *path) {
  return hash_word(hash_word(0, path->pc), (uint32_t)path->sp.offset);
}

/* Follows one path to its end, and notes the branches off it. */
static struct way_out follow(struct way_search *search, struct path path) {
  for (bool is_straight = !search->visited.count; search->visited.count < STEPS_MOST &&
                                                  !map_get(&search->visited, key_of(&path)) &&
                                                  map_put(&search->visited, key_of(&path), true);) {
    struct stack_effect effect;
    struct instruction instruction = step(&search->window, path.pc, &effect);
    if (!instruction.valid || instruction.flow == FLOW_TRAP)
      return (struct way_out){.is_outermost = is_straight && effect.halts};
    if (returns(&path, &instruction)) {
      if (is_aligned(&path)) return return_from(&path);
      if (!path.has_pushed) search->unaligned = return_from(&path);
      break;
    }
    apply(&path, effect);
    path.pc = instruction.flow == FLOW_JUMP ? instruction.target : path.pc + instruction.size;
    if (instruction.flow == FLOW_NEXT) continue;
    is_straight = path.has_popped = false;
    bool has_met_prolog = path.has_called && path.sp.offset < path.sp_at_call && is_aligned(&path);
    if (instruction.flow == FLOW_CALL && path.sp.base == BASE_SP && has_met_prolog) break;
    if (instruction.flow == FLOW_CALL && !path.has_called) path.sp_at_call = path.sp.offset;
    path.has_called |= instruction.flow == FLOW_CALL;
    if (instruction.flow != FLOW_BRANCH || search->branch_count == BRANCHES_MOST) continue;
    search->branches[search->branch_count] = path;
    search->branches[search->branch_count++].pc = instruction.target;
  }
  return (struct way_out){0};
}

struct way_out way_out_ahead(const struct code_reader *code, uint64_t pc, bool is_interrupted) {
  struct way_search search = {.window.code = code, .branch_count = 1};
  search.branches[0] = (struct path){pc, {BASE_SP, 0}, .has_called = !is_interrupted};
  struct way_out way = {0};
  while (search.branch_count && !way.return_address.base && !way.is_outermost)
    way = follow(&search, search.branches[--search.branch_count]);
  map_free(&search.visited);
  search.unaligned.is_doubtful = true;
  return way.return_address.base || way.is_outermost ? way : search.unaligned;
}

/* Decoding that begins inside an instruction falls into step after a few. */
struct way_out way_out_behind(const struct code_reader *code, uint64_t pc) {
  struct code_window window = {.code = code};
  struct way_out way = {0};
  for (uint64_t at = pc > LOOK_BACK ? pc - LOOK_BACK : 0; at < pc;) {
    struct path block = {.sp = {BASE_SP, 0}};
    struct instruction instruction;
    do {
      struct stack_effect effect;
      instruction = step(&window, at, &effect);
      if (instruction.flow == FLOW_NEXT) apply(&block, effect);
      at += instruction.size;
    } while (at < pc && instruction.valid && instruction.flow == FLOW_NEXT);
    if (block.sp.base != BASE_SP || block.sp.offset % ALIGNMENT != -WORD) continue;
    way.return_address = (struct stack_place){BASE_SP, -block.sp.offset};
    way.frame_pointer = moved(block.pushed_at, way.return_address.offset);
  }
  return way;
}

struct way_out way_out_frameless(const struct code_reader *code, uint64_t pc) {
  struct code_window window = {.code = code};
  struct path path = {.pc = pc, .sp = {BASE_SP, 0}};
  for (size_t i = 0; i < FRAMELESS_STEPS_MOST && path.sp.base == BASE_SP; i++) {
    struct stack_effect effect;
    struct instruction instruction = step(&window, path.pc, &effect);
    if (effect.fp == FP_FROM_SP) { /* a prolog: undo its push */
      apply(&path, (struct stack_effect){.fp = FP_POPPED, .growth = WORD});
      return return_from(&path);
    }
    if (instruction.flow == FLOW_RETURN) return return_from(&path);
    if (!instruction.valid || (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH))
      break;
    apply(&path, effect);
    path.pc += instruction.size;
  }
  return (struct way_out){0};
}

bool way_out_follows_call(const struct code_reader *code, uint64_t address) {
  char bytes[LONGEST_CALL];
  return code->read(code->context, address - sizeof bytes, bytes, sizeof bytes) &&
         instruction_ends_call(bytes, sizeof bytes);
}
