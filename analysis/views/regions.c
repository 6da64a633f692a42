#include "analysis/views/regions.h"

#include "analysis/views/database.h"
#include "analysis/views/lookup.h"

enum {
  MAX_GAP = 4,                /* compilers move a few other instructions into a prolog or epilog */
  LOOP_SEARCH_STEPS = 1 << 22 /* bounds the search for loops in huge or senseless code */
};

uint32_t prolog_size(struct text bytes) {
  size_t size = bytes.size < PROLOG_MAX_SIZE ? bytes.size : PROLOG_MAX_SIZE;
  uint32_t end = 0;
  for (uint32_t offset = 0, gap = 0; offset < size && gap <= MAX_GAP; gap++) {
    struct instruction decoded = instruction_decode(bytes.data + offset, size - offset, 0);
    if (!decoded.valid || decoded.flow != FLOW_NEXT) break;
    offset += decoded.size;
    if (!decoded.sets_up) continue;
    end = offset;
    gap = 0;
  }
  return end;
}

static const char *kind_name(uint64_t kind) {
  static const char *const names[] = {"body", "prolog", "body", "loop", "exit"};
  return names[kind <= VMSCOPE_REGION_EXIT ? kind : 0];
}

/* Starts a region, ending the one before. An empty one is replaced. */
static void begin_region(struct disassembly *code, uint32_t first, uint32_t kind,
                         const char *name) {
  if (first >= code->count) return;
  struct listed_region *last = code->region_count ? &code->regions[code->region_count - 1] : NULL;
  if (last && first < last->first) return;
  if (last && first == last->first)
    code->region_count--;
  else if (last)
    last->end = first;
  code->regions[code->region_count++] = (struct listed_region){name, kind, first, code->count, {0}};
}

/* Whether running forward from `head` can reach the branch at `last` that leads back to it. If not,
 * that branch only returns from a cold path that the compiler moved out of the way. */
static bool is_loop(const struct disassembly *code, uint32_t head, uint32_t last, bool *reached) {
  memset(reached + head, 0, last - head + 1);
  reached[head] = true;
  for (uint32_t i = head; i < last; i++) {
    const struct listed_instruction *instruction = &code->instructions[i];
    enum flow flow = instruction->decoded.flow;
    if (!reached[i]) continue;
    if (flow == FLOW_NEXT || flow == FLOW_CALL || flow == FLOW_BRANCH) reached[i + 1] = true;
    if (instruction->target > i && instruction->target <= last + 1)
      reached[instruction->target - 1] = true;
  }
  return reached[last];
}

/* For each instruction, the last one of the loop that begins there, plus one; else 0. */
static const uint32_t *find_loops(struct view *view, const struct disassembly *code) {
  uint32_t *ends = POOL_ARRAY(&view->pool, uint32_t, code->count);
  bool *reached = POOL_ARRAY(&view->pool, bool, code->count);
  if (!view_ok(view)) return NULL;
  for (uint32_t i = 0, steps = 0; i < code->count && steps < LOOP_SEARCH_STEPS; i++) {
    const struct listed_instruction *branch = &code->instructions[i];
    if (!branch->target || branch->target > i + 1 || branch->decoded.flow == FLOW_CALL) continue;
    uint32_t head = branch->target - 1;
    if (is_loop(code, head, i, reached)) ends[head] = i + 1;
    steps += i - head;
  }
  return ends;
}

/* Where the instructions that undo the frame begin, before the one at `last` leaves the code. */
static uint32_t epilog_start(const struct disassembly *code, uint32_t last) {
  uint32_t start = last;
  for (uint32_t i = last; i > 0 && start - i <= MAX_GAP && !code->instructions[i].label; i--) {
    const struct instruction *before = &code->instructions[i - 1].decoded;
    if (before->flow != FLOW_NEXT) break;
    if (before->tears_down) start = i - 1;
  }
  return start;
}

/* An epilog ends in a return, or in a jump to other code once the frame is undone. */
static const bool *find_epilogs(struct view *view, const struct disassembly *code) {
  bool *in_epilog = POOL_ARRAY(&view->pool, bool, code->count);
  for (uint32_t i = 0; in_epilog && i < code->count; i++) {
    enum flow flow = code->instructions[i].decoded.flow;
    if (flow != FLOW_RETURN && (flow != FLOW_JUMP || code->instructions[i].target)) continue;
    uint32_t start = epilog_start(code, i);
    if (flow == FLOW_RETURN || start < i) memset(in_epilog + start, true, i - start + 1);
  }
  return in_epilog;
}

/* By instruction; found when they are first needed. */
struct control_flow {
  const uint32_t *loop_ends;
  const bool *in_epilog;
};

/* Divides the instructions from `first` up to `end`. */
static void derive_regions(struct view *view, struct disassembly *code,
                           struct control_flow *control, uint32_t first, uint32_t end) {
  if (!control->loop_ends)
    *control = (struct control_flow){find_loops(view, code), find_epilogs(view, code)};
  if (!view_ok(view) || !control->loop_ends || !control->in_epilog) return;
  const uint32_t *loop_ends = control->loop_ends;
  const bool *in_epilog = control->in_epilog;
  uint32_t prolog_end = first ? 0 : prolog_size(code->bytes);
  uint32_t outer_end = 0;
  uint32_t inner_end = 0;
  const char *previous = NULL;
  for (uint32_t i = first; i < end; i++) {
    bool new_loop = loop_ends[i] && i >= outer_end;
    if (loop_ends[i] > outer_end)
      outer_end = loop_ends[i];
    else if (loop_ends[i] > inner_end)
      inner_end = loop_ends[i];
    uint32_t kind = code->instructions[i].offset < prolog_end ? VMSCOPE_REGION_PROLOG
                    : in_epilog[i]                            ? VMSCOPE_REGION_EXIT
                    : i < outer_end                           ? VMSCOPE_REGION_LOOP
                                                              : VMSCOPE_REGION_BODY;
    const char *name = kind == VMSCOPE_REGION_EXIT                    ? "epilog"
                       : kind == VMSCOPE_REGION_LOOP && i < inner_end ? "inner loop"
                                                                      : kind_name(kind);
    if (!previous || strcmp(name, previous) != 0 || (new_loop && kind == VMSCOPE_REGION_LOOP))
      begin_region(code, i, kind, name);
    previous = name;
  }
}

/* Regions are derived where the host says REGION_UNDIVIDED, and everywhere if it reported none. */
static void read_regions(struct view *view, struct disassembly *code) {
  struct table_reading reading =
      READING(view->model, "SELECT offset, kind, name FROM region WHERE code = ?1 ORDER BY offset",
              view->model->code_ids.of[code->code]);
  struct control_flow control = {0};
  uint32_t undivided = 0; /* where the stretch that is yet to be divided begins; else `count` */
  for (bool is_first = true; reading_next(&reading); is_first = false) {
    uint32_t first = disassembly_find(code, field_number(reading.fields[0]));
    uint64_t kind = field_number(reading.fields[1]);
    const char *name = field_string(reading.fields[2], &view->pool);
    if (!is_first && undivided < first) derive_regions(view, code, &control, undivided, first);
    undivided = kind == REGION_UNDIVIDED ? first : code->count;
    if (!kind || kind > VMSCOPE_REGION_EXIT) kind = VMSCOPE_REGION_BODY;
    begin_region(code, first, (uint32_t)kind, name ? name : kind_name(kind));
  }
  if (undivided < code->count) derive_regions(view, code, &control, undivided, code->count);
}

bool disassembly_find_regions(struct view *view, struct disassembly *disassembly) {
  disassembly->regions = POOL_ARRAY(&view->pool, struct listed_region, disassembly->count);
  if (!view_ok(view)) return false;
  begin_region(disassembly, 0, VMSCOPE_REGION_BODY, kind_name(VMSCOPE_REGION_BODY));
  read_regions(view, disassembly);
  for (uint32_t i = 0; i < disassembly->region_count; i++) {
    struct listed_region *region = &disassembly->regions[i];
    for (uint32_t at = region->first; at < region->end; at++)
      amount_add(&region->self, disassembly->instructions[at].self);
  }
  return view_ok(view);
}

void show_regions(struct view *view) {
  static const struct column columns[] = {
      {"self_percent", "percent"},    {"self", "count"}, {"offset", "offset"}, {"size", "count"},
      {"instruction_count", "count"}, {"name", "text"},  {"role", "hidden"},   {"key", "hidden"}};
  uint32_t code = lookup_code(view);
  struct disassembly disassembly;
  if (!code || !disassemble(view, code, &disassembly) ||
      !disassembly_find_regions(view, &disassembly))
    return;
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "Regions of %s", disassembly_title(view, &disassembly)));
  for (uint32_t i = 0; i < disassembly.region_count && view_take_row(view); i++) {
    const struct listed_region *region = &disassembly.regions[i];
    const struct listed_instruction *last = &disassembly.instructions[region->end - 1];
    uint32_t offset = disassembly.instructions[region->first].offset;
    view_add_share(view, region->self, disassembly.self.weight);
    rows_add_integer(view->rows, offset);
    rows_add_integer(view->rows, last->offset + last->decoded.size - offset);
    rows_add_integer(view->rows, region->end - region->first);
    rows_add_string(view->rows, region->name);
    rows_add_string(view->rows, kind_name(region->kind));
    view_add_key(view, pool_format(&view->pool, "instructions?at=%u&code=", offset),
                 view->model->code_ids.of[code]);
  }
  if (!disassembly.count) rows_add_note(view->rows, "The profile does not have this code's bytes.");
}
