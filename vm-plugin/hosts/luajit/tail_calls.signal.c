#include "vm-plugin/hosts/luajit/tail_calls.h"

enum {
  CANDIDATES_MAX = 64, /* slots of a table that is searched for a callee */
  BUILTIN_ARGUMENTS = 3,
  LEFTOVER_SLOTS = 64
};

/* Whether calling some value can have led to the built-in. */
enum verdict { CANNOT, CAN, NOT_KNOWN };

struct tail_search {
  struct evaluator *evaluator;
  uint64_t builtin; /* as a value */
  uint64_t callers[TAIL_CALLS_MAX];
  size_t depth;
};

static enum verdict follow_site(struct tail_search *search, const struct call_site *site,
                                struct tail_calls *found);

/* Goes through the tail calls of a Lua function. One whose callee is not known may be the one, but
 * may have led through another function, whose time a single line must not get. */
static enum verdict follow_function(struct tail_search *search, struct call_site *site,
                                    struct lua_value callee, struct tail_calls *found) {
  struct evaluator *evaluator = search->evaluator;
  struct tail_call own = {.closure = site->closure};
  size_t fitting = 0;
  bool may_be_indirect = false;
  for (site->index = 1; site->index < site->function.prototype.bytecode_count; site->index++) {
    uint32_t bytecode = site_bytecode(evaluator, site, site->index);
    /* If functions put one another into the variable, it no longer holds the one that ran. */
    if (!evaluator->fuel || site_overwrites(evaluator, site, bytecode, callee)) return NOT_KNOWN;
    if (bytecode_op(bytecode) != OP_CALLT && bytecode_op(bytecode) != OP_CALLMT) continue;
    struct tail_calls inner = {0};
    enum verdict verdict = follow_site(search, site, &inner);
    if (verdict == CANNOT) continue;
    may_be_indirect |= verdict == NOT_KNOWN || inner.count;
    *found = verdict == CAN && !fitting ? inner : (struct tail_calls){0};
    uint64_t pc = function_bytecode(&site->function) + site->index * sizeof(uint32_t);
    uint32_t line = function_line(evaluator->memory, &site->function, pc);
    if (!fitting++ || line < own.line) own.line = line;
    if (line > own.last_line) own.last_line = line;
  }
  if (!fitting) return CANNOT;
  if (!found->count) found->is_unknown = may_be_indirect && own.line == own.last_line;
  found->frames[found->count++] = own;
  return CAN;
}

/* `caller` is the call that passed the arguments, or NULL. */
static enum verdict follow(struct tail_search *search, struct lua_value callee,
                           const struct call_site *caller, struct tail_calls *found) {
  struct evaluator *evaluator = search->evaluator;
  if (callee.value != search->builtin) {
    if (caller && is_builtin_named(evaluator->memory, callee.value, "tostring")) {
      uint64_t object = site_argument(evaluator, caller, 0).value;
      callee = metamethod_of(evaluator, object, layout.tostring_metamethod);
    } else if (!value_is(callee.value, TYPE_FUNCTION)) {
      callee = metamethod_of(evaluator, callee.value, metamethod_of_opcode(OP_CALLT));
      caller = NULL;
    }
  }
  if (callee.value == search->builtin) {
    found->key = callee.is_key_computed ? 0 : callee.key;
    return CAN;
  }
  struct call_site site = {.closure = value_object(callee.value), .caller = caller};
  if (!value_is(callee.value, TYPE_FUNCTION)) return callee.value ? CANNOT : NOT_KNOWN;
  if (!function_read(evaluator->memory, site.closure, &site.function)) return NOT_KNOWN;
  if (site.function.builtin != BUILTIN_LUA) return CANNOT;
  /* A function that comes back to itself ends in one of its other tail calls. */
  for (size_t i = 0; i < search->depth; i++)
    if (search->callers[i] == site.closure) return CANNOT;
  if (search->depth == TAIL_CALLS_MAX) return NOT_KNOWN;
  search->callers[search->depth++] = site.closure;
  enum verdict verdict = follow_function(search, &site, callee, found);
  search->depth--;
  return verdict;
}

/* One of `count` values that lie `stride` bytes apart was called. The verdict is CAN only if just
 * one function among these, and those of earlier calls, can. */
static void follow_each(struct tail_search *search, uint64_t place, size_t count, size_t stride,
                        enum verdict *verdict, struct tail_calls *found) {
  for (; count > 0 && *verdict != NOT_KNOWN; count--, place += stride) {
    struct lua_value callee = {vm_value(search->evaluator->memory, place), .place = place};
    if (!value_is(callee.value, TYPE_FUNCTION)) continue;
    struct tail_calls own = {0};
    enum verdict next = follow(search, callee, NULL, &own);
    if (next == CANNOT) continue;
    bool is_same = own.count == found->count &&
                   memcmp(own.frames, found->frames, own.count * sizeof *own.frames) == 0;
    *verdict = *verdict == CANNOT || is_same ? next : NOT_KNOWN;
    *found = own;
  }
}

/* As in `handlers[type(x)](x)`, where the key is not known. */
static enum verdict follow_table(struct tail_search *search, uint64_t address,
                                 struct tail_calls *found) {
  struct lj_table table;
  if (!table_read(search->evaluator->memory, address, &table) || table.metatable ||
      table.array_size > CANDIDATES_MAX || table.node_mask >= CANDIDATES_MAX)
    return NOT_KNOWN;
  enum verdict verdict = CANNOT;
  follow_each(search, table.array, table.array_size, SLOT, &verdict, found);
  follow_each(search, table.nodes, table.node_mask + 1, sizeof(struct lj_node), &verdict, found);
  return verdict;
}

static enum verdict follow_site(struct tail_search *search, const struct call_site *site,
                                struct tail_calls *found) {
  struct evaluator *evaluator = search->evaluator;
  evaluator->is_assumed = false;
  struct lua_value callee = site_callee(evaluator, site);
  if (!callee.value) return follow_table(search, site_callee_table(evaluator, site), found);
  if (!evaluator->is_assumed || callee.value == search->builtin)
    return follow(search, callee, site, found);
  /* Only another built-in, as the method of that name, says that this was not the call. */
  struct vm_function method;
  bool is_read = function_read(evaluator->memory, value_object(callee.value), &method);
  return is_read && method.builtin != BUILTIN_LUA ? CANNOT : NOT_KNOWN;
}

/* Moves `frame` to its caller's, and gives that as a site. Its `index` is 0 unless it is Lua. */
static struct call_site leave(struct memory *memory, struct lua_frame *frame, uint64_t stack) {
  struct call_site site = {0};
  if (frame_leave(memory, frame, stack) == EXIT_BROKEN ||
      !frame_function(memory, frame->base, &site.function))
    return site;
  site.base = frame->base;
  site.closure = value_object(frame_value(memory, frame->base));
  if (function_holds(&site.function, frame->pc))
    site.index = (uint32_t)((frame->pc - function_bytecode(&site.function)) / sizeof(uint32_t));
  return site;
}

/* The caller is a built-in. pcall has given its argument's slot to the callee's frame; others, such
 * as gsub and sort, still have theirs. */
static enum verdict follow_builtin(struct tail_search *search, const struct call_site *builtin,
                                   struct lua_frame frame, uint64_t stack,
                                   struct tail_calls *found) {
  struct evaluator *evaluator = search->evaluator;
  uint64_t value = builtin->closure | value_tag(TYPE_FUNCTION);
  if (is_builtin_named(evaluator->memory, value, "pcall") ||
      is_builtin_named(evaluator->memory, value, "xpcall")) {
    struct call_site site = leave(evaluator->memory, &frame, stack);
    if (!site.index || site_callee(evaluator, &site).value != value) return NOT_KNOWN;
    return follow(search, site_argument(evaluator, &site, 0), NULL, found) == CAN ? CAN : NOT_KNOWN;
  }
  enum verdict verdict = CANNOT;
  follow_each(search, builtin->base, BUILTIN_ARGUMENTS, SLOT, &verdict, found);
  return verdict;
}

/* A tail call moves the function and its arguments down, and leaves the originals behind, until
 * something overwrites them. */
static bool has_leftover(struct memory *memory, uint64_t base, uint64_t function) {
  for (uint64_t place = base; place < base + LEFTOVER_SLOTS * SLOT; place += SLOT)
    if (vm_value(memory, place) == function) return true;
  return false;
}

/* A built-in that returns another, as ipairs does, leaves that in its frame for a moment. But the
 * FFI's metamethods go on to those of a metatype, in a tail call. */
static bool is_result_of_builtin(struct evaluator *evaluator, const struct call_site *site) {
  struct text name = text_of(builtin_name(evaluator->memory, site_callee(evaluator, site).value));
  return name.size && !text_has_prefix(name, "ffi.meta.");
}

struct tail_calls tail_calls_find(struct evaluator *evaluator, struct lua_frame frame,
                                  const struct lj_thread *thread) {
  static const struct tail_calls UNKNOWN_CALLER = {.is_unknown = true};
  struct memory *memory = evaluator->memory;
  uint64_t base = frame.base;
  struct tail_search search = {evaluator, frame_value(memory, base), .depth = 0};
  evaluator->receiver = vm_value(memory, base);
  evaluator->is_assumed = false;
  struct tail_calls found = {0};
  struct call_site site = leave(memory, &frame, thread->stack);
  enum verdict verdict = CANNOT;
  if (site.index)
    verdict = follow_site(&search, &site, &found);
  else if (site.closure && site.function.builtin > BUILTIN_C)
    verdict = follow_builtin(&search, &site, frame, thread->stack, &found);
  else if (thread->c_frame & C_FRAME_RESUMED) /* nothing keeps a coroutine's first function */
    verdict = NOT_KNOWN;
  if (verdict == NOT_KNOWN) return UNKNOWN_CALLER;
  if (verdict == CAN && (found.count || !evaluator->is_assumed)) return found;
  /* What the call would call now is not what it did. */
  if (verdict == CANNOT && site.index)
    return is_result_of_builtin(evaluator, &site) ? found : UNKNOWN_CALLER;
  /* The VM calls the same event handlers and finalizers at every depth, which leaves copies too. */
  if (!site.index && memory_u8(memory, evaluator->global + layout.hooks) & HOOK_IS_RUNNING)
    return found;
  /* C code called it, or it is the method that the call names: only the stack can object. */
  return has_leftover(memory, base, search.builtin) ? UNKNOWN_CALLER : found;
}
