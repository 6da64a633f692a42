/* LuaJIT makes the body by taking the pre-roll's operations in order, replacing their operands with
 * what those have become, and handing them to its optimiser. That is replayed here against the
 * body. Mostly the next operation of the body is just the expected copy, or an equal one exists
 * already. Where the optimiser did something else, every reading is followed, at a cost for what it
 * leaves unexplained. The origins are those of all readings that cost about the least. */
#include "vm-plugin/hosts/luajit/analysis/origins.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

enum {
  COST_UNKNOWN_OPERAND = 1,
  COST_OTHER_OPERAND = 4,
  COST_MISTAKE = 7, /* a copy of what was thought not to change */
  COST_OTHER_OPERATION = 8,
  COST_FOLDED = 1, /* no copy, with a constant or unknown operand to account for that */
  COST_DROPPED = 3,
  COST_LOST_EFFECT = 8,
  COST_MARGIN = 24, /* a reading that falls this far behind is given up */
  COST_SLACK = 4,   /* one that ends no farther behind the cheapest is not ruled out */
};
enum { READINGS_MAX = 32, EFFORT_MAX = 1 << 25, ORIGINS_MAX = 1 << 20 };
/* Values that are no reference. */
enum { UNKNOWN, SOME_CONSTANT };

/* One way to account for the body up to `next`. */
struct reading {
  uint32_t next, cost, node;
  uint16_t *values; /* what each reference of the pre-roll has become, from IR_BIAS on */
};

struct readings {
  struct reading items[READINGS_MAX];
  unsigned count;
};

/* A step from one reading to another, which accounts for `copy` unless that is 0. */
struct edge {
  uint32_t from, to;
  uint16_t copy, original;
  uint32_t cost, total; /* of the step, and of the reading up to and with it */
};

/* The originals that the snapshots allow for a copy. */
struct window {
  uint16_t first, end;
};

struct replay {
  const struct compiled_trace *trace;
  uint32_t loop, end; /* the body lies between these */
  const struct lj_snapshot *loop_snapshot;
  struct window *windows; /* from `loop` on */
  uint32_t original;      /* the one being replayed */
  struct readings before, after;
  struct buffer edges;
  uint32_t node_count;
  size_t effort;
};

/* ---- What the snapshots say ---- */

static void set_windows(struct replay *replay, uint32_t snapshot, bool is_end, uint16_t bound) {
  const struct compiled_trace *trace = replay->trace;
  uint32_t end =
      snapshot + 1 < trace->snapshot_count ? trace->snapshots[snapshot + 1].first_ir : replay->end;
  if (bound == IR_BIAS) bound++;
  for (uint32_t at = trace->snapshots[snapshot].first_ir; at < end && at < replay->end; at++) {
    struct window *window = &replay->windows[at - replay->loop];
    *(is_end ? &window->end : &window->first) = bound;
  }
}

/* The body's snapshots are copies too, so each stems from one with the same place: at the earliest
 * from the next such, and at the latest from the last that leaves room for those after it. */
static void find_windows(struct replay *replay) {
  const struct compiled_trace *trace = replay->trace;
  uint32_t loop = replay->loop_snapshot - trace->snapshots;
  set_windows(replay, loop, false, IR_BIAS + 1);
  for (uint32_t i = loop + 1, at = 0; i < trace->snapshot_count; i++) {
    do at++;
    while (at < loop && trace_snapshot_place(trace, at) != trace_snapshot_place(trace, i));
    set_windows(replay, i, false, at < loop ? trace->snapshots[at].first_ir : IR_BIAS + 1);
  }
  for (uint32_t i = trace->snapshot_count - 1, at = loop; i >= loop && i > 0; i--) {
    set_windows(replay, i, true, at ? trace->snapshots[at].first_ir : replay->loop);
    if (at) at--;
    while (at && trace_snapshot_place(trace, at) != trace_snapshot_place(trace, i)) at--;
  }
}

/* What a stack slot holds at the end of the pre-roll. An entry has the slot in its top byte. */
static uint16_t slot_value(const struct replay *replay, uint32_t slot, uint16_t unchanged) {
  const uint32_t *entries = replay->trace->map + replay->loop_snapshot->map_index;
  for (unsigned i = 0; i < replay->loop_snapshot->entry_count; i++)
    if (entries[i] >> 24 == slot) return (uint16_t)entries[i];
  return unchanged;
}

/* ---- What an original is expected to become ---- */

struct expectation {
  struct lj_ir ir;     /* with its operands replaced */
  uint16_t sources[2]; /* the references that they were, or 0 */
  uint16_t value;      /* what it becomes if it needs no copy, as far as is known */
  bool is_settled;     /* it needs none */
};

static unsigned kind_of(const struct replay *replay, const struct lj_ir *ir) {
  return replay->trace->ir_modes[ir->operation] & IR_KIND;
}

static bool has_effect(const struct replay *replay, const struct lj_ir *ir) {
  unsigned kind = kind_of(replay, ir);
  return kind == IR_KIND_STORE || kind == IR_KIND_ALLOCATION;
}

static bool is_store(const struct lj_ir *ir) {
  return ir->operation >= IR_ASTORE && ir->operation <= IR_XSTORE;
}

static bool is_load(const struct lj_ir *ir) {
  return ir->operation >= IR_ALOAD && ir->operation <= IR_XLOAD;
}

static uint16_t operand_of(const struct lj_ir *ir, int side) { return side ? ir->right : ir->left; }

static bool is_unknown(const struct expectation *expected, int side) {
  return expected->sources[side] && operand_of(&expected->ir, side) <= SOME_CONSTANT;
}

/* A load that gets a known value needs no copy, unless that value is another kind of number. */
static struct expectation expect_loaded(const struct replay *replay, uint16_t value) {
  unsigned type = trace_ir(replay->trace, replay->original)->type & IR_TYPE;
  if ((trace_ir(replay->trace, value)->type & IR_TYPE) != type)
    return (struct expectation){.ir = {value, 0, type, .operation = IR_CONV}};
  return (struct expectation){.ir.operation = IR_NOP, .value = value, .is_settled = true};
}

static struct expectation expect(const struct replay *replay, const struct reading *reading) {
  const struct lj_ir *ir = trace_ir(replay->trace, replay->original);
  if (ir->operation == IR_SLOAD)
    return expect_loaded(replay, slot_value(replay, ir->left, replay->original));
  struct expectation expected = {.ir = *ir};
  uint16_t *operands[2] = {&expected.ir.left, &expected.ir.right};
  for (int side = 0; side < 2; side++) {
    if (*operands[side] <= IR_BIAS || *operands[side] >= replay->original) continue;
    expected.sources[side] = *operands[side];
    *operands[side] = reading->values[*operands[side] - IR_BIAS];
  }
  expected.is_settled = kind_of(replay, ir) == IR_KIND_PURE && expected.ir.left == ir->left &&
                        expected.ir.right == ir->right;
  if (expected.is_settled) expected.value = replay->original;
  return expected;
}

/* What an operation is with its operands swapped, or IR_OPERATION_COUNT. */
static unsigned mirrored(const struct replay *replay, unsigned operation) {
  if (operation <= IR_UGT) return operation ^ (IR_LT ^ IR_GT);
  bool commutes = replay->trace->ir_modes[operation] & IR_COMMUTES || operation == IR_MIN ||
                  operation == IR_MAX;
  return commutes ? operation : IR_OPERATION_COUNT;
}

static unsigned operand_cost(const struct expectation *expected, int side, uint16_t actual) {
  uint16_t operand = operand_of(&expected->ir, side);
  if (is_unknown(expected, side))
    return operand == UNKNOWN || actual < IR_BIAS ? COST_UNKNOWN_OPERAND : COST_OTHER_OPERAND;
  if (actual == operand) return 0;
  switch (expected->ir.operation) {
  case IR_ALEN: return side ? 0 : COST_OTHER_OPERAND;             /* the right one is only a hint */
  case IR_CONV: return side && !operand ? 0 : COST_OTHER_OPERAND; /* of a loaded value */
  case IR_BUFHDR: return 0; /* may be changed later, to append to a string in the making */
  case IR_BUFPUT:           /* a constant may be joined with the next */
    return operand < IR_BIAS && actual < IR_BIAS ? COST_UNKNOWN_OPERAND : COST_OTHER_OPERAND;
  default: return COST_OTHER_OPERAND;
  }
}

/* How far an operation is from the expected one. Its `operands` are given in the expected order. */
struct likeness {
  unsigned cost;
  uint16_t operands[2];
};

static struct likeness compare(const struct replay *replay, const struct expectation *expected,
                               const struct lj_ir *ir) {
  struct likeness best = {.cost = COST_OTHER_OPERATION};
  for (int swap = 0; swap < 2; swap++) {
    if (expected->ir.operation != (swap ? mirrored(replay, ir->operation) : ir->operation))
      continue;
    uint16_t left = operand_of(ir, swap), right = operand_of(ir, !swap);
    unsigned cost = operand_cost(expected, 0, left) + operand_cost(expected, 1, right);
    /* The type of an upvalue's address may be changed later. */
    if ((expected->ir.type ^ ir->type) & IR_TYPE && ir->operation != IR_UREFO)
      cost += COST_OTHER_OPERAND;
    if (cost < best.cost) best = (struct likeness){cost, {left, right}};
  }
  return best;
}

/* The low byte of the right operand is a hash of the upvalue, whichever function holds it. */
static bool is_same_upvalue(const struct lj_ir *one, const struct lj_ir *other) {
  if ((one->operation != IR_UREFO && one->operation != IR_UREFC) ||
      one->operation != other->operation)
    return false;
  if (one->left == other->left) return one->right == other->right;
  return one->left < IR_BIAS && other->left < IR_BIAS && (uint8_t)(one->right ^ other->right) == 0;
}

/* Whether a load or a store goes where the expected load does. */
static bool is_same_place(const struct compiled_trace *trace, const struct lj_ir *load,
                          const struct lj_ir *access) {
  const struct lj_ir *wanted = trace_ir(trace, load->left), *found = trace_ir(trace, access->left);
  if (access->operation == IR_FLOAD)
    return access->left == load->left && access->right == load->right;
  if (access->operation == IR_FSTORE)
    return found->left == load->left && found->right == load->right;
  return access->left == load->left || is_same_upvalue(wanted, found);
}

static uint16_t key_of(const struct compiled_trace *trace, uint16_t address) {
  const struct lj_ir *ir = trace_ir(trace, address);
  return ir->operation == IR_HREFK ? trace_ir(trace, ir->right)->left : ir->right;
}

/* Looks back for an equal operation, or for the store whose value a load would get. */
static uint16_t find_existing(struct replay *replay, const struct expectation *expected,
                              uint32_t end) {
  const struct compiled_trace *trace = replay->trace;
  const struct lj_ir *wanted = &expected->ir;
  if (is_unknown(expected, 0) || is_unknown(expected, 1)) return UNKNOWN;
  for (uint32_t at = end - 1; at > IR_BIAS; at--, replay->effort++) {
    const struct lj_ir *ir = trace_ir(trace, at);
    if (!is_load(wanted)) {
      bool shares_operand = ir->left == wanted->left || ir->right == wanted->left;
      if (is_same_upvalue(wanted, ir) || (shares_operand && !compare(replay, expected, ir).cost))
        return at;
    } else if (ir->operation == wanted->operation) {
      if (is_same_place(trace, wanted, ir)) return at;
    } else if (ir->operation == wanted->operation + (IR_ASTORE - IR_ALOAD)) {
      if (is_same_place(trace, wanted, ir)) return ir->right;
      /* A new key has another address than the same key has once it is there. */
      if (trace_ir(trace, ir->left)->operation == IR_NEWREF &&
          key_of(trace, ir->left) == key_of(trace, wanted->left))
        return UNKNOWN;
    }
  }
  return UNKNOWN;
}

static bool is_constant_operand(const struct expectation *expected, int side) {
  uint16_t operand = operand_of(&expected->ir, side);
  return operand < IR_BIAS && !(expected->sources[side] && operand == UNKNOWN);
}

/* Whether the optimiser can work out its value. */
static bool is_constant(const struct replay *replay, const struct expectation *expected) {
  unsigned operation = expected->ir.operation;
  bool calculates = operation <= IR_MULOV || (operation >= IR_CONV && operation <= IR_STRTO);
  return calculates && !has_effect(replay, &expected->ir) && is_constant_operand(expected, 0) &&
         is_constant_operand(expected, 1);
}

static unsigned cost_of_no_copy(const struct replay *replay, const struct expectation *expected) {
  const struct lj_ir *ir = &expected->ir;
  if (ir->operation == IR_TBAR || ir->operation == IR_OBAR) return 0;
  if (is_store(ir) || ir->operation == IR_BUFSTR) return COST_DROPPED;
  if (has_effect(replay, ir)) return COST_LOST_EFFECT;
  if (expected->value != UNKNOWN) return 0;
  bool is_open =
      (expected->sources[0] && ir->left < IR_BIAS) || (expected->sources[1] && ir->right < IR_BIAS);
  return is_open || kind_of(replay, ir) == IR_KIND_LOAD ? COST_FOLDED : COST_DROPPED;
}

/* ---- Following the readings ---- */

struct step {
  unsigned cost;
  bool takes_next;
  uint16_t value;                   /* what the original becomes */
  uint16_t sources[2], operands[2]; /* what is learnt about earlier ones */
};

static struct reading *find_reading(struct replay *replay, struct readings *readings,
                                    uint32_t next) {
  for (unsigned i = 0; i < readings->count; i++)
    if (readings->items[i].next == next) return &readings->items[i];
  if (readings->count == READINGS_MAX) {
    replay->effort += EFFORT_MAX;
    return NULL;
  }
  struct reading *reading = &readings->items[readings->count++];
  *reading = (struct reading){next, UINT32_MAX, replay->node_count++, reading->values};
  return reading;
}

static uint16_t value_after(const struct replay *replay, const struct reading *from,
                            const struct step *step, uint32_t reference) {
  if (reference == replay->original) return step->value;
  for (int side = 0; side < 2; side++)
    if (reference == step->sources[side]) return step->operands[side];
  return from->values[reference - IR_BIAS];
}

/* Of two readings that have come equally far, the cheaper one's values hold. If they cost the same,
 * only those on which they agree do. */
static void follow(struct replay *replay, const struct reading *from, struct readings *into,
                   struct step step) {
  uint32_t next = from->next + step.takes_next;
  uint32_t total = from->cost + step.cost, count = replay->original - IR_BIAS;
  if (next < replay->end && replay->windows[next - replay->loop].end <= replay->original) return;
  struct reading *to = find_reading(replay, into, next);
  if (!to) return;
  struct edge edge = {from->node,       to->node,  step.takes_next ? from->next : 0,
                      replay->original, step.cost, total};
  buffer_add(&replay->edges, &edge, sizeof edge);
  replay->effort += 64 + count / 16;
  if (total < to->cost) {
    to->cost = total;
    memcpy(to->values, from->values, count * sizeof *to->values);
    to->values[count] = step.value;
    for (int side = 0; side < 2; side++)
      if (step.sources[side]) to->values[step.sources[side] - IR_BIAS] = step.operands[side];
  } else if (total == to->cost) {
    replay->effort += count;
    for (uint32_t i = 1; i <= count; i++)
      if (to->values[i] != value_after(replay, from, &step, IR_BIAS + i)) to->values[i] = UNKNOWN;
  }
}

static bool may_take_next(const struct replay *replay, const struct reading *reading) {
  if (reading->next >= replay->end) return false;
  struct window window = replay->windows[reading->next - replay->loop];
  return replay->original >= window.first && replay->original < window.end;
}

/* The optimiser rewrites calculations, but neither makes effects of them nor anything of effects.
 * Buffers are an exception. */
static bool may_be_rewritten(const struct replay *replay, const struct lj_ir *ir) {
  return !has_effect(replay, ir) || ir->operation == IR_BUFSTR;
}

/* A shift of a masked value becomes a shift and then a mask. */
static bool is_moved_mask(const struct compiled_trace *trace, const struct expectation *expected,
                          uint32_t reference) {
  const struct lj_ir *ir = trace_ir(trace, reference);
  unsigned operation = expected->ir.operation;
  return operation >= IR_BSHL && operation <= IR_BROR && ir->operation == IR_BAND &&
         trace_ir(trace, expected->ir.left)->operation == IR_BAND &&
         trace_ir(trace, ir->left)->operation == operation;
}

/* Follows the readings in which the next operation of the body is made for the original. Returns
 * whether it is just what was expected, which leaves no other reading. */
static bool take_next(struct replay *replay, const struct reading *reading,
                      const struct expectation *expected) {
  if (!may_take_next(replay, reading)) return false;
  const struct lj_ir *next = trace_ir(replay->trace, reading->next);
  if (next->operation == IR_NOP) {
    /* It was a store, or a store's barrier, until a later one made it needless. */
    if (is_store(&expected->ir) || expected->ir.operation == IR_OBAR)
      follow(replay, reading, &replay->after, (struct step){.takes_next = true});
    return false;
  }
  struct likeness likeness = compare(replay, expected, next);
  if (is_moved_mask(replay->trace, expected, reading->next)) likeness.cost = COST_OTHER_OPERAND;
  struct step step = {likeness.cost, .takes_next = true, .value = reading->next};
  if (expected->is_settled) {
    /* Only if an operand has become something else than was thought. */
    if (likeness.cost == COST_OTHER_OPERAND && (expected->sources[0] || expected->sources[1])) {
      step.cost = COST_MISTAKE;
      follow(replay, reading, &replay->after, step);
    }
    return false;
  }
  for (int side = 0; side < 2; side++) {
    if (!is_unknown(expected, side) || likeness.operands[side] == UNKNOWN) continue;
    step.sources[side] = expected->sources[side];
    step.operands[side] = likeness.operands[side];
  }
  bool is_rewrite = may_be_rewritten(replay, &expected->ir) && may_be_rewritten(replay, next);
  if (is_rewrite || next->operation == expected->ir.operation)
    follow(replay, reading, &replay->after, step);
  if (is_rewrite && likeness.cost >= COST_OTHER_OPERAND)
    follow(replay, reading, &replay->before, (struct step){likeness.cost, .takes_next = true});
  return likeness.cost == 0;
}

static void replay_original(struct replay *replay, const struct reading *reading) {
  struct expectation expected = expect(replay, reading);
  if (take_next(replay, reading, &expected)) return;
  if (!expected.is_settled && !has_effect(replay, &expected.ir)) {
    expected.value = find_existing(replay, &expected, reading->next);
    if (is_load(&expected.ir) && expected.ir.operation != IR_FLOAD && expected.value != UNKNOWN) {
      expected = expect_loaded(replay, expected.value);
      if (take_next(replay, reading, &expected)) return;
      if (!expected.is_settled) expected.value = find_existing(replay, &expected, reading->next);
    }
    if (expected.value == UNKNOWN && is_constant(replay, &expected)) expected.value = SOME_CONSTANT;
  }
  follow(replay, reading, &replay->after,
         (struct step){cost_of_no_copy(replay, &expected), .value = expected.value});
}

/* The one that has come least far, from `next` on. */
static const struct reading *least_advanced(const struct readings *readings, uint32_t next) {
  const struct reading *least = NULL;
  for (const struct reading *at = readings->items; at < readings->items + readings->count; at++)
    if (at->next >= next && (!least || at->next < least->next)) least = at;
  return least;
}

/* One original may have made several operations. Each but the last leads to another reading in
 * `before`, which is why those are taken in order. */
static void replay_readings(struct replay *replay) {
  uint32_t cheapest = UINT32_MAX;
  for (unsigned i = 0; i < replay->before.count; i++)
    cheapest = minimum(cheapest, replay->before.items[i].cost);
  for (const struct reading *reading = least_advanced(&replay->before, 0); reading;
       reading = least_advanced(&replay->before, reading->next + 1))
    if (reading->cost - cheapest <= COST_MARGIN) replay_original(replay, reading);
  struct readings spare = replay->before;
  replay->before = replay->after;
  replay->after = spare;
  replay->after.count = 0;
}

DEFINE_ORDER(compare_origins, struct ir_origin, RISING(copy), RISING(original));

/* Goes back over the edges, finding what the rest costs from each reading. */
static void add_cheapest(const struct replay *replay, const struct reading *last,
                         struct buffer *origins) {
  uint32_t *rest = malloc(replay->node_count * sizeof *rest);
  if (!rest) {
    origins->failed = true;
    return;
  }
  memset(rest, UINT8_MAX, replay->node_count * sizeof *rest);
  rest[last->node] = 0;
  struct buffer found = {0};
  for (size_t i = ITEM_COUNT(replay->edges, struct edge); i-- > 0;) {
    const struct edge *edge = &ITEMS(replay->edges, struct edge)[i];
    if (rest[edge->to] == UINT32_MAX) continue;
    rest[edge->from] = minimum(rest[edge->from], rest[edge->to] + edge->cost);
    if (edge->copy && trace_ir(replay->trace, edge->copy)->operation != IR_NOP &&
        edge->total + rest[edge->to] <= last->cost + COST_SLACK)
      buffer_add(&found, &(struct ir_origin){edge->copy, edge->original}, sizeof(struct ir_origin));
  }
  struct ir_origin *items = ITEMS(found, struct ir_origin);
  size_t count = ITEM_COUNT(found, struct ir_origin);
  if (count) qsort(items, count, sizeof *items, compare_origins);
  for (size_t i = 0; i < count; i++)
    if (!i || compare_origins(&items[i - 1], &items[i]))
      buffer_add(origins, &items[i], sizeof *items);
  origins->failed |= found.failed;
  buffer_free(&found);
  free(rest);
}

/* Returns the reading that accounts for the whole body, or NULL. */
static const struct reading *replay_all(struct replay *replay) {
  find_reading(replay, &replay->before, replay->loop + 1)->cost = 0;
  for (replay->original = IR_BIAS + 1; replay->original < replay->loop; replay->original++) {
    replay_readings(replay);
    if (replay->effort > EFFORT_MAX || replay->edges.failed) return NULL;
  }
  return least_advanced(&replay->before, replay->end);
}

static void add_windows(const struct replay *replay, struct buffer *origins) {
  size_t count = 0;
  for (const struct window *at = replay->windows; at < replay->windows + replay->end - replay->loop;
       at++)
    if (at->end > at->first) count += at->end - at->first;
  if (count > ORIGINS_MAX) return;
  for (uint32_t copy = replay->loop + 1; copy < replay->end; copy++) {
    if (trace_ir(replay->trace, copy)->operation == IR_NOP) continue;
    struct window window = replay->windows[copy - replay->loop];
    for (uint32_t original = window.first; original < window.end; original++)
      buffer_add(origins, &(struct ir_origin){copy, original}, sizeof(struct ir_origin));
  }
}

void trace_find_origins(const struct compiled_trace *trace, struct buffer *origins) {
  struct replay replay = {trace, .loop = trace_find(trace, IR_LOOP)};
  for (uint32_t i = 1; i < trace->snapshot_count; i++)
    if (trace->snapshots[i].first_ir == replay.loop) replay.loop_snapshot = &trace->snapshots[i];
  replay.end = minimum(trace_find(trace, IR_PHI), trace_find(trace, IR_RENAME));
  while (trace_ir(trace, replay.end - 1)->operation == IR_NOP && replay.end > replay.loop)
    replay.end--;
  if (!replay.loop_snapshot || replay.end <= replay.loop) return;

  size_t value_count = replay.loop - IR_BIAS;
  uint16_t *values = calloc(2 * READINGS_MAX * value_count, sizeof *values);
  replay.windows = calloc(replay.end - replay.loop, sizeof *replay.windows);
  if (values && replay.windows) {
    for (size_t i = 0; i < READINGS_MAX; i++) {
      replay.before.items[i].values = values + 2 * i * value_count;
      replay.after.items[i].values = values + (2 * i + 1) * value_count;
    }
    find_windows(&replay);
    const struct reading *last = replay_all(&replay);
    if (last)
      add_cheapest(&replay, last, origins);
    else
      add_windows(&replay, origins);
  } else {
    origins->failed = true;
  }
  buffer_free(&replay.edges);
  free(replay.windows);
  free(values);
}
