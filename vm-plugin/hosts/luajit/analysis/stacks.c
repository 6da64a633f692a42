#include "vm-plugin/hosts/luajit/analysis/stacks.h"

enum { DEPTH_MAX = 256 }; /* a trace has fewer slots than this */

struct inlined_frame {
  const struct inlined_call *call;
  uint32_t line, last_line;
};

/* The frames are those from `outermost` to the end. */
struct inlined_stack {
  struct inlined_frame frames[DEPTH_MAX];
  size_t outermost;
};

static void find_stack(struct inlined_stack *stack, const struct recorded_trace *trace,
                       const struct step *step, struct stack_limits limits) {
  uint32_t root = limits.root > step->root ? limits.root : step->root;
  stack->outermost = DEPTH_MAX;
  uint32_t line = step->line;
  const struct inlined_call *call, *callee = NULL;
  for (int32_t index = step->call; index != NO_CALL && stack->outermost > 0; index = call->caller) {
    call = &trace->calls[index];
    if (call->base < root) break;
    /* What tail-called a built-in stays for the built-in's own time, but not for its callees'. */
    bool is_gone = callee && callee->base == call->base && callee != &trace->calls[step->call];
    if (!is_gone) stack->frames[--stack->outermost] = (struct inlined_frame){call, line, line};
    line = call->caller_line;
    callee = call;
  }
  if (step->index != NO_BYTECODE || limits.has_call || stack->outermost >= DEPTH_MAX - 1) return;
  struct inlined_frame *callers = stack->frames + stack->outermost++;
  memmove(callers + 1, callers, (DEPTH_MAX - stack->outermost) * sizeof *callers);
}

static bool has_lua_function(const struct inlined_frame *frames, size_t from, size_t to) {
  for (size_t i = from; i < to; i++)
    if (!frames[i].call->is_builtin) return true;
  return false;
}

struct position stacks_anywhere_in(const struct inlined_call *call) {
  if (call->last_line <= call->line) return (struct position){.function = call->id};
  return (struct position){call->id, call->line, call->last_line};
}

/* Returns how many frames the two have in common, and widens the last of `ours` to hold both. */
static size_t merge(struct inlined_frame *ours, size_t count, const struct inlined_frame *theirs,
                    size_t their_count) {
  size_t depth = 0;
  while (depth < count && depth < their_count && ours[depth].call->id == theirs[depth].call->id) {
    struct inlined_frame *frame = &ours[depth];
    uint32_t line = theirs[depth++].line;
    if (line < frame->line) frame->line = line;
    if (line > frame->last_line) frame->last_line = line;
    if (frame->line != frame->last_line) break;
  }
  return depth;
}

void stacks_add_common(struct code_writer *writer, const struct recorded_trace *trace,
                       const uint32_t *steps, size_t count, struct stack_limits limits) {
  struct inlined_stack first, other;
  find_stack(&first, trace, &trace->steps[steps[0]], limits);
  struct inlined_frame *common = first.frames + first.outermost;
  size_t depth = DEPTH_MAX - first.outermost;
  bool may_hold_others = false;
  for (size_t i = 1; i < count; i++) {
    find_stack(&other, trace, &trace->steps[steps[i]], limits);
    const struct inlined_frame *frames = other.frames + other.outermost;
    size_t other_depth = DEPTH_MAX - other.outermost;
    size_t shared = merge(common, depth, frames, other_depth);
    may_hold_others |=
        has_lua_function(common, shared, depth) || has_lua_function(frames, shared, other_depth);
    depth = shared;
  }
  while (depth-- > 0) {
    const struct inlined_frame *frame = &common[depth];
    struct position position = {frame->call->id, frame->line, frame->last_line};
    /* One line would claim the time of the functions that were inlined there as its own. */
    if (may_hold_others && frame->line == frame->last_line)
      position = stacks_anywhere_in(frame->call);
    if (!frame->call->is_builtin) may_hold_others = false;
    code_writer_add_frame(writer, position);
  }
}

struct position stacks_position_of(const struct recorded_trace *trace, const struct step *step) {
  const struct inlined_call *call = &trace->calls[step->call];
  uint32_t line = step->line;
  for (; call->is_builtin && call->caller != NO_CALL; call = &trace->calls[call->caller])
    line = call->caller_line;
  return (struct position){call->id, line, line};
}
