#include "analysis/views/disassembly.h"

#include "analysis/views/database.h"
#include "analysis/views/ranking.h"

#include <inttypes.h>

/* What is known about an offset before decoding. */
enum { STARTS_SPAN = 1, WAS_SAMPLED = 2, STARTS_REGION = 4, STARTS_DATA = 8, IS_TARGET = 16 };

enum { DATA_PER_ROW = 8, MAX_TRAP_DATA = 24, LEAST_MISSING = 8 };

static void read_bytes(struct view *view, struct disassembly *result) {
  struct buffer latest = {0};
  bool found = false;
  struct table_reading versions = READING(
      view->model, "SELECT time, address, bytes FROM code_version WHERE code = ?1 ORDER BY time",
      view->model->code_ids.of[result->code]);
  while (reading_next(&versions)) {
    struct text bytes = field_bytes(versions.fields[2]);
    if (bytes.size > RECORD_MAX_SIZE) bytes.size = RECORD_MAX_SIZE;
    bool patched = found && !text_equals(bytes, buffer_text(&latest));
    if (found && field_number(versions.fields[0]) >= view->selection.to) {
      result->patched_later |= patched;
      continue;
    }
    found = true;
    result->patches += patched;
    result->address = field_number(versions.fields[1]);
    latest.size = 0;
    buffer_add(&latest, bytes.data, bytes.size);
  }
  result->bytes.size = latest.size;
  result->bytes.data = pool_adopt(&view->pool, &latest);
}

static struct text copy_field(struct view *view, sqlite3_value *field) {
  struct text text = field_bytes(field);
  return (struct text){pool_string(&view->pool, text), text.size};
}

static void read_spans(struct view *view, struct disassembly *result) {
  struct buffer spans = {0};
  struct table_reading reading = READING(
      view->model, "SELECT offset, positions, steps, ir FROM span WHERE code = ?1 ORDER BY offset",
      view->model->code_ids.of[result->code]);
  while (reading_next(&reading)) {
    struct listed_span span = {field_number(reading.fields[0]), copy_field(view, reading.fields[1]),
                               copy_field(view, reading.fields[2]),
                               copy_field(view, reading.fields[3])};
    buffer_add(&spans, &span, sizeof span);
  }
  result->span_count = (uint32_t)(spans.size / sizeof(struct listed_span));
  result->spans = pool_adopt(&view->pool, &spans);
}

/* Returns whether the host has said that the code holds data. */
static bool mark_regions(struct view *view, const struct disassembly *result, uint8_t *anchors) {
  struct table_reading reading =
      READING(view->model, "SELECT offset, kind FROM region WHERE code = ?1",
              view->model->code_ids.of[result->code]);
  bool has_data = false;
  while (reading_next(&reading)) {
    uint64_t offset = field_number(reading.fields[0]);
    bool is_data = field_number(reading.fields[1]) == REGION_DATA;
    if (offset < result->bytes.size) anchors[offset] |= is_data ? STARTS_DATA : STARTS_REGION;
    has_data |= is_data;
  }
  return has_data;
}

static uint8_t *find_anchors(struct view *view, const struct disassembly *result,
                             const uint32_t *tallies, size_t tally_count) {
  uint8_t *anchors = POOL_ARRAY(&view->pool, uint8_t, result->bytes.size);
  if (!view_ok(view)) return NULL;
  for (uint32_t i = 0; i < result->span_count; i++)
    if (result->spans[i].offset < result->bytes.size)
      anchors[result->spans[i].offset] = STARTS_SPAN;
  for (size_t i = 0; i < tally_count; i++) {
    uint64_t charged = model_first_frame(view->model, tallies[i])->offset;
    uint32_t landed = view->model->tallies[tallies[i]].landed;
    if (charged < result->bytes.size) anchors[charged] |= WAS_SAMPLED;
    if (landed < result->bytes.size) anchors[landed] |= WAS_SAMPLED;
  }
  return anchors;
}

/* Data among the instructions would throw the decoder out of step, so no instruction may run over
 * a sampled offset. A span's start is weaker evidence, since a JIT may have shortened the code
 * after noting it. It counts only where data could lie: after a jump, a return or a trap. */
static struct instruction decode_at(const struct disassembly *result, const uint8_t *anchors,
                                    uint32_t offset, bool maybe_data) {
  uint64_t address = result->address + offset;
  struct instruction decoded =
      instruction_decode(result->bytes.data + offset, result->bytes.size - offset, address);
  unsigned barriers = WAS_SAMPLED | STARTS_DATA | (maybe_data ? STARTS_SPAN : 0);
  for (uint32_t i = 1; i < decoded.size; i++)
    if (anchors[offset + i] & barriers) return (struct instruction){.address = address, .size = 1};
  return decoded;
}

/* Where data ends: at the next offset with one of the `marks`, within `most` bytes. */
static uint32_t end_of_data(const struct disassembly *result, const uint8_t *anchors,
                            uint32_t offset, unsigned marks, uint32_t most) {
  for (; most && offset < result->bytes.size && !(anchors[offset] & marks); most--) offset++;
  return offset;
}

static bool is_padding(struct text bytes, size_t offset) {
  while (offset < bytes.size && !bytes.data[offset]) offset++;
  return offset == bytes.size;
}

/* In announced code, a few such bytes are more likely data. */
static uint32_t end_of_missing(const struct view *view, const struct disassembly *result,
                               uint32_t offset) {
  const struct model_code *code = &view->model->codes[result->code];
  uint32_t end = offset;
  while (end < result->bytes.size && (uint8_t)result->bytes.data[end] == BYTE_NOT_COPIED) end++;
  return code->is_unknown || (!code->library && end - offset >= LEAST_MISSING) ? end : offset;
}

static void decode(struct view *view, struct disassembly *result, uint8_t *anchors) {
  struct buffer instructions = {0};
  bool maybe_data = true, has_data = mark_regions(view, result, anchors);
  for (uint32_t offset = 0, data_end = 0, missing_end = 0; offset < result->bytes.size;) {
    if (anchors[offset] & (STARTS_SPAN | WAS_SAMPLED)) maybe_data = false;
    if (anchors[offset] & STARTS_DATA)
      data_end = end_of_data(result, anchors, offset + 1, STARTS_REGION | STARTS_DATA, UINT32_MAX);
    struct instruction decoded = {.address = result->address + offset};
    if (offset >= missing_end && offset >= data_end)
      missing_end = end_of_missing(view, result, offset);
    if (offset < missing_end)
      decoded.size = end_of_data(result, anchors, offset + 1, WAS_SAMPLED,
                                 minimum(missing_end - offset, UINT8_MAX) - 1) -
                     offset;
    else if (offset < data_end)
      decoded.size = data_end - offset < DATA_PER_ROW ? data_end - offset : DATA_PER_ROW;
    else
      decoded = decode_at(result, anchors, offset, maybe_data);
    maybe_data |= !decoded.valid || decoded.flow == FLOW_JUMP || decoded.flow == FLOW_RETURN ||
                  decoded.flow == FLOW_TRAP;
    if (decoded.target && decoded.target - result->address < result->bytes.size)
      anchors[decoded.target - result->address] |= IS_TARGET;
    struct listed_instruction instruction = {decoded, offset, .is_missing = offset < missing_end};
    buffer_add(&instructions, &instruction, sizeof instruction);
    offset += decoded.size;
    if (has_data && decoded.flow == FLOW_TRAP)
      data_end = end_of_data(result, anchors, offset, UINT8_MAX, MAX_TRAP_DATA);
    if (has_data && (decoded.flow == FLOW_JUMP || decoded.flow == FLOW_RETURN) &&
        is_padding(result->bytes, offset))
      data_end = (uint32_t)result->bytes.size;
  }
  result->count = (uint32_t)(instructions.size / sizeof(struct listed_instruction));
  result->instructions = pool_adopt(&view->pool, &instructions);
}

uint32_t disassembly_find(const struct disassembly *disassembly, uint64_t offset) {
  if (offset >= disassembly->bytes.size) return disassembly->count;
  size_t past =
      PARTITION_POINT(i, disassembly->count, disassembly->instructions[i].offset <= offset);
  return past ? (uint32_t)past - 1 : 0;
}

static void place_labels(struct disassembly *result) {
  struct listed_instruction *instructions = result->instructions;
  for (uint32_t i = 0; i < result->count; i++) {
    const struct instruction *decoded = &instructions[i].decoded;
    if (!decoded->target || (decoded->flow == FLOW_CALL && decoded->target == result->address))
      continue;
    uint32_t target = disassembly_find(result, decoded->target - result->address);
    if (target == result->count || instructions[target].is_missing ||
        instructions[target].decoded.address != decoded->target)
      continue;
    instructions[i].target = target + 1;
    instructions[target].label = 1;
  }
  for (uint32_t i = 0, count = 0; i < result->count; i++)
    if (instructions[i].label) instructions[i].label = ++count;
}

static uint32_t instruction_of_stack(const struct ranking *ranking, uint32_t stack) {
  const struct model_frame *frame = model_stack_frame(ranking->model, stack);
  if (frame->code != ranking->subject) return NO_KEY;
  return disassembly_find(ranking->context, frame->offset);
}

static bool count_samples(struct view *view, struct disassembly *result) {
  struct ranking ranking = {.key_count = result->count + 1,
                            .forest = forest_of_stacks(view->model),
                            .node_key = instruction_of_stack,
                            .subject = result->code,
                            .context = result};
  if (!ranking_count(view, &ranking)) return false;
  for (const struct rank *rank = ranking.ranks; rank < ranking.ranks + ranking.count; rank++) {
    amount_add(&result->self, rank->self);
    if (rank->key == result->count) {
      result->beyond_bytes = rank->self.samples;
      continue;
    }
    result->instructions[rank->key].self = rank->self;
    result->instructions[rank->key].in_calls = rank->total.samples - rank->self.samples;
  }
  return true;
}

static void count_landings(const struct view *view, struct disassembly *result,
                           const uint32_t *tallies, size_t tally_count) {
  for (size_t i = 0; i < tally_count; i++) {
    const struct model_tally *tally = &view->model->tallies[tallies[i]];
    uint32_t at = disassembly_find(result, tally->landed);
    if (at == result->count) continue;
    uint64_t samples = view->selection.amounts[tallies[i]].samples;
    result->instructions[at].landed += samples;
    if (tally->is_uncertain) result->instructions[at].uncertain += samples;
  }
}

/* The bytes do not say where an indirect call leads, nor a call to generated code that has moved.
 */
static bool may_need_callee(const struct view *view, const struct disassembly *code, uint32_t at) {
  const struct listed_instruction *instruction = &code->instructions[at];
  return instruction->in_calls && instruction->decoded.flow == FLOW_CALL &&
         (!instruction->decoded.target || !view->model->codes[code->code].library);
}

/* For each stack, the one that its innermost frame in this code called; else 0. */
static const uint32_t *find_called_stacks(struct view *view, uint32_t code) {
  const struct model *model = view->model;
  uint32_t *called = POOL_ARRAY(&view->pool, uint32_t, model->stack_ids.count);
  for (uint32_t stack = 1; called && stack < model->stack_ids.count; stack++) {
    uint32_t caller = model->callers[stack];
    if (model_stack_frame(model, stack)->code == code) continue;
    called[stack] = model_stack_frame(model, caller)->code == code ? stack : called[caller];
  }
  return called;
}

/* Finds where the samples say that such calls lead. */
static void find_callees(struct view *view, struct disassembly *result) {
  const struct model *model = view->model;
  const uint32_t *called = find_called_stacks(view, result->code);
  uint64_t *most = POOL_ARRAY(&view->pool, uint64_t, result->count);
  struct map samples = {0}; /* an instruction and a callee -> their samples */
  for (uint32_t tally = 1; called && most && tally < model->tally_ids.count; tally++) {
    uint32_t stack = called[model->tallies[tally].stack];
    uint64_t count = view->selection.amounts[tally].samples;
    if (!stack || !count) continue;
    uint32_t callee = model_stack_frame(model, stack)->code;
    uint32_t at = disassembly_find(result, model_stack_frame(model, model->callers[stack])->offset);
    if (!callee || at == result->count || !may_need_callee(view, result, at)) continue;
    count += map_get(&samples, pair(at, callee));
    pool_put(&view->pool, &samples, pair(at, callee), count);
    if (count <= most[at]) continue;
    most[at] = count;
    result->instructions[at].callee = callee;
  }
  map_free(&samples);
}

bool disassembly_read(struct view *view, uint32_t code, const uint32_t *tallies, size_t tally_count,
                      struct disassembly *result) {
  *result = (struct disassembly){.code = code};
  read_bytes(view, result);
  read_spans(view, result);
  uint8_t *anchors = find_anchors(view, result, tallies, tally_count);
  if (!anchors) return false;
  decode(view, result, anchors);
  if (!view_ok(view)) return false;
  place_labels(result);
  count_landings(view, result, tallies, tally_count);
  return true;
}

/* All samples count here, so that a filter does not change how the bytes are read. */
static const uint32_t *tallies_in(struct view *view, uint32_t code, size_t *count) {
  struct buffer tallies = {0};
  for (uint32_t tally = 1; tally < view->model->tally_ids.count; tally++)
    if (model_first_frame(view->model, tally)->code == code)
      buffer_add(&tallies, &tally, sizeof tally);
  *count = ITEM_COUNT(tallies, uint32_t);
  return pool_adopt(&view->pool, &tallies);
}

bool disassemble(struct view *view, uint32_t code, struct disassembly *result) {
  *result = (struct disassembly){.code = code};
  if (!model_load_stacks(view->model)) return false;
  size_t count;
  const uint32_t *tallies = tallies_in(view, code, &count);
  if (!disassembly_read(view, code, tallies, count, result) || !count_samples(view, result))
    return false;
  bool needs_callees = false;
  for (uint32_t i = 0; i < result->count; i++) needs_callees |= may_need_callee(view, result, i);
  if (needs_callees) find_callees(view, result);
  return disassembly_find_regions(view, result);
}

const char *disassembly_title(struct view *view, const struct disassembly *disassembly) {
  const struct model_code *code = &view->model->codes[disassembly->code];
  const char *library = code->library ? view->model->libraries[code->library].name : "";
  bool named = strncmp(code->name, library, strlen(library)) == 0;
  return pool_format(&view->pool, "%s%s%s: %.1f%% of the time, %" PRIu64 " sample%s", code->name,
                     named ? "" : " in ", named ? "" : library,
                     view_percent(view, disassembly->self.weight), disassembly->self.samples,
                     disassembly->self.samples == 1 ? "" : "s");
}

/* ---- Regions ---- */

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

const char *region_kind_name(uint64_t kind) {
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
struct code_shape {
  const uint32_t *loop_ends;
  const bool *in_epilog;
};

/* Divides the instructions from `first` up to `end`. */
static void derive_regions(struct view *view, struct disassembly *code, struct code_shape *shape,
                           uint32_t first, uint32_t end) {
  if (!shape->loop_ends)
    *shape = (struct code_shape){find_loops(view, code), find_epilogs(view, code)};
  if (!view_ok(view) || !shape->loop_ends || !shape->in_epilog) return;
  const uint32_t *loop_ends = shape->loop_ends;
  const bool *in_epilog = shape->in_epilog;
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
                                                                      : region_kind_name(kind);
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
  struct code_shape shape = {0};
  uint32_t undivided = 0; /* where the stretch that is yet to be divided begins; else `count` */
  for (bool is_first = true; reading_next(&reading); is_first = false) {
    uint32_t first = disassembly_find(code, field_number(reading.fields[0]));
    uint64_t kind = field_number(reading.fields[1]);
    const char *name = field_string(reading.fields[2], &view->pool);
    if (!is_first && undivided < first) derive_regions(view, code, &shape, undivided, first);
    undivided = kind == REGION_UNDIVIDED ? first : code->count;
    if (!kind || kind > VMSCOPE_REGION_EXIT) kind = VMSCOPE_REGION_BODY;
    begin_region(code, first, (uint32_t)kind, name ? name : region_kind_name(kind));
  }
  if (undivided < code->count) derive_regions(view, code, &shape, undivided, code->count);
}

bool disassembly_find_regions(struct view *view, struct disassembly *disassembly) {
  disassembly->regions = POOL_ARRAY(&view->pool, struct listed_region, disassembly->count);
  if (!view_ok(view)) return false;
  begin_region(disassembly, 0, VMSCOPE_REGION_BODY, region_kind_name(VMSCOPE_REGION_BODY));
  read_regions(view, disassembly);
  for (uint32_t i = 0; i < disassembly->region_count; i++) {
    struct listed_region *region = &disassembly->regions[i];
    for (uint32_t at = region->first; at < region->end; at++)
      amount_add(&region->self, disassembly->instructions[at].self);
  }
  return view_ok(view);
}
