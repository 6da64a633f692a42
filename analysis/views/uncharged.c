#include "analysis/views/uncharged.h"

#include "analysis/machine/control_flow.h"
#include "analysis/views/database.h"

#include <stdlib.h>

/* A tally that is yet to be charged, a region or a span. */
struct code_item {
  uint32_t code, offset;
  uint32_t number;       /* the tally, or the region's kind */
  struct text positions; /* of a span */
};

DEFINE_ORDER(compare_items, struct code_item, RISING(code), RISING(offset), RISING(number));

/* Sorted. */
struct code_items {
  struct code_item *all;
  size_t count;
};

struct charging {
  struct model *model;
  struct pool pool;
  bool *is_wanted;     /* by code */
  struct buffer found; /* items that are not sorted yet */
  struct code_items tallies, regions, spans;
  struct buffer frames, callers, stack_frames; /* the model's arrays, as they grow */
};

/* ---- Reading ---- */

static struct code_items take_found(struct charging *charging) {
  size_t count = ITEM_COUNT(charging->found, struct code_item), sorted = 1;
  struct code_item *all = pool_adopt(&charging->pool, &charging->found);
  if (!all) return (struct code_items){0};
  while (sorted < count && compare_items(&all[sorted - 1], &all[sorted]) <= 0) sorted++;
  if (sorted < count) qsort(all, count, sizeof *all, compare_items);
  return (struct code_items){all, count};
}

/* The index of the first item after that offset of that code. */
static size_t items_past(struct code_items items, uint32_t code, uint32_t offset) {
  return PARTITION_POINT(i, items.count,
                         pair(items.all[i].code, items.all[i].offset) <= pair(code, offset));
}

static struct code_items items_of(struct code_items items, uint32_t code) {
  size_t first = items_past(items, code - 1, UINT32_MAX);
  size_t count = items_past(items, code, UINT32_MAX) - first;
  return (struct code_items){count ? items.all + first : NULL, count};
}

static void find_tallies(struct charging *charging) {
  struct model *model = charging->model;
  for (uint32_t i = 1; i < model->tally_ids.count; i++) {
    const struct model_frame *frame = model_first_frame(model, i);
    struct model_tally *tally = &model->tallies[i];
    if (tally->is_charged || !frame->code) continue;
    tally->landed = (uint32_t)minimum(frame->offset, UINT32_MAX);
    tally->is_uncertain = tally->category != CATEGORY_SYSTEM;
    charging->is_wanted[frame->code] = true;
    buffer_add(&charging->found, &(struct code_item){frame->code, tally->landed, .number = i},
               sizeof(struct code_item));
  }
  charging->tallies = take_found(charging);
}

static void read_item(void *context, sqlite3_value **fields) {
  struct charging *charging = context;
  struct code_item item = {field_index(fields[0], &charging->model->code_ids),
                           (uint32_t)minimum(field_number(fields[1]), UINT32_MAX),
                           (uint32_t)field_number(fields[2]), field_bytes(fields[3])};
  if (!charging->is_wanted[item.code]) return;
  item.positions.data = pool_string(&charging->pool, item.positions);
  if (!charging->pool.failed) buffer_add(&charging->found, &item, sizeof item);
}

static struct code_items read_items(struct charging *charging, const char *sql) {
  model_scan(charging->model, sql, read_item, charging);
  return take_found(charging);
}

/* ---- New frames and stacks ---- */

static uint32_t frame_count(const struct charging *charging) {
  return (uint32_t)ITEM_COUNT(charging->frames, struct model_frame);
}

/* Appends the frames at the code and offset of `frame`, innermost first. */
static void add_frames(struct charging *charging, struct model_frame frame) {
  const struct model *model = charging->model;
  size_t past = items_past(charging->spans, frame.code, (uint32_t)frame.offset);
  const struct code_item *span = past ? &charging->spans.all[past - 1] : NULL;
  struct cursor positions =
      cursor_of(span && span->code == frame.code ? span->positions : text_of(""));
  struct source_range place, outer;
  if (!span_next_position(model, &positions, &place)) place = (struct source_range){0};
  for (size_t depth = 1;; depth++, place = outer) {
    frame.function = place.function ? place.function : model->codes[frame.code].function;
    frame.line = frame.function ? place.line : 0;
    frame.last_line = frame.function ? place.last_line : 0;
    frame.inlined = depth < SAMPLE_MAX_FRAMES && span_next_position(model, &positions, &outer);
    buffer_add(&charging->frames, &frame, sizeof frame);
    if (!frame.inlined) return;
  }
}

/* The stack outside the frames of its innermost address. */
static uint32_t caller_of_address(const struct model *model, uint32_t stack) {
  for (size_t depth = 1; depth < SAMPLE_MAX_FRAMES && model_stack_frame(model, stack)->inlined;
       depth++)
    stack = model->callers[stack];
  return model->callers[stack];
}

/* Gives a tally the frames from `first` on in place of those where it landed. */
static void add_stack(struct charging *charging, struct model_tally *tally, uint32_t first) {
  uint32_t stack = caller_of_address(charging->model, tally->stack);
  for (uint32_t frame = frame_count(charging); frame-- > first;) {
    buffer_add(&charging->callers, &stack, sizeof stack);
    buffer_add(&charging->stack_frames, &frame, sizeof frame);
    stack = (uint32_t)ITEM_COUNT(charging->callers, uint32_t) - 1;
  }
  tally->stack = stack;
}

static void charge_tallies(struct charging *charging, struct code_items tallies,
                           const struct control_flow *flow) {
  struct model *model = charging->model;
  struct model_frame latest = {0}; /* whose frames were added last, from `first` on */
  uint32_t first = 0;
  for (size_t i = 0; i < tallies.count && !model->status; i++) {
    struct model_tally *tally = &model->tallies[tallies.all[i].number];
    struct model_frame frame = *model_stack_frame(model, tally->stack);
    struct charge charge =
        control_flow_charge(flow, tally->landed, tally->category == CATEGORY_SYSTEM);
    tally->is_uncertain = charge.is_uncertain;
    if (charge.offset == tally->landed) continue;
    frame.offset = charge.offset;
    if (!first || frame.offset != latest.offset || frame.machinery != latest.machinery) {
      first = frame_count(charging);
      add_frames(charging, latest = frame);
    }
    add_stack(charging, tally, first);
    if (ITEM_COUNT(charging->callers, uint32_t) > MODEL_MAX_ROWS)
      model_damaged(model, "a table is too large");
  }
}

static void charge_code(struct charging *charging) {
  struct model *model = charging->model;
  struct control_flow flow = {0};
  struct buffer regions = {0};
  struct table_reading versions = reading_begin(
      model, "SELECT code, address, bytes, max(time) FROM code_version GROUP BY code", NULL);
  while (reading_next(&versions)) {
    uint32_t code = field_index(versions.fields[0], &model->code_ids);
    if (!charging->is_wanted[code] || charging->pool.failed) continue;
    charging->is_wanted[code] = false;
    struct code_items own = items_of(charging->regions, code);
    regions.size = 0;
    for (size_t i = 0; i < own.count; i++)
      buffer_add(&regions, &(struct flow_region){own.all[i].offset, own.all[i].number},
                 sizeof(struct flow_region));
    struct flow_code stored = {field_bytes(versions.fields[2]), field_number(versions.fields[1]),
                               ITEMS(regions, struct flow_region),
                               .region_count = ITEM_COUNT(regions, struct flow_region),
                               .lacks_tables = model->codes[code].library != 0};
    stored.bytes.size = minimum(stored.bytes.size, RECORD_MAX_SIZE);
    charging->pool.failed |= regions.failed || !control_flow_read(&flow, &stored);
    charge_tallies(charging, items_of(charging->tallies, code), &flow);
  }
  buffer_free(&regions);
  buffer_free(&flow.ways);
}

/* ---- Back into the model ---- */

static void extend_ids(struct model *model, struct ids *ids, uint32_t count) {
  int64_t *of = POOL_ARRAY(&model->pool, int64_t, count);
  if (ids->of[ids->count - 1] > INT64_MAX - count) model_damaged(model, "an id is too large");
  if (!model_ok(model)) return;
  memcpy(of, ids->of, ids->count * sizeof *of);
  for (uint32_t i = ids->count; i < count; i++) of[i] = of[i - 1] + 1;
  *ids = (struct ids){of, count, ids->dense};
}

static void check_depths(struct charging *charging) {
  struct model *model = charging->model;
  uint32_t *depths = POOL_ARRAY(&charging->pool, uint32_t, model->stack_ids.count);
  for (uint32_t i = 1; depths && i < model->stack_ids.count; i++) {
    depths[i] = depths[model->callers[i]] + 1;
    if (depths[i] > MODEL_MAX_DEPTH) model_damaged(model, "a stack is too deep to be true");
  }
}

static void rewrite(struct charging *charging) {
  struct model *model = charging->model;
  size_t stacks_size = model->stack_ids.count * sizeof(uint32_t);
  buffer_add(&charging->frames, model->frames, model->frame_ids.count * sizeof *model->frames);
  buffer_add(&charging->callers, model->callers, stacks_size);
  buffer_add(&charging->stack_frames, model->stack_frames, stacks_size);
  charging->regions = read_items(charging, "SELECT scan(code, offset, kind, NULL) FROM region");
  charging->spans = read_items(charging, "SELECT scan(code, offset, 0, positions) FROM span");
  charge_code(charging);
  model->pool.failed |= charging->frames.failed || charging->callers.failed;
  extend_ids(model, &model->frame_ids, frame_count(charging));
  extend_ids(model, &model->stack_ids, (uint32_t)ITEM_COUNT(charging->callers, uint32_t));
  model->frames = pool_adopt(&model->pool, &charging->frames);
  model->callers = pool_adopt(&model->pool, &charging->callers);
  model->stack_frames = pool_adopt(&model->pool, &charging->stack_frames);
  if (model_ok(model)) check_depths(charging);
}

void uncharged_tallies_charge(struct model *model) {
  struct charging charging = {.model = model};
  charging.is_wanted = POOL_ARRAY(&charging.pool, bool, model->code_ids.count);
  if (charging.is_wanted) find_tallies(&charging);
  if (charging.tallies.count) rewrite(&charging);
  model->pool.failed |= charging.pool.failed;
  pool_free(&charging.pool);
}
