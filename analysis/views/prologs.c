/* All code, ranked by the time spent in its prolog. */
#include "analysis/views/code.h"
#include "analysis/views/database.h"
#include "analysis/views/regions.h"

struct prolog_range {
  uint64_t offset, end;
  uint32_t next; /* of the same code; 0 ends the list */
};

struct prolog_scan {
  const struct model *model;
  struct buffer ranges; /* the first is unused */
  uint32_t *first;      /* by code */
  bool *known;          /* by code: whether its prolog is known, or is not needed */
  uint32_t open_code;   /* whose latest range ends at its next region */
};

static void add_range(struct prolog_scan *scan, uint32_t code, uint64_t offset, uint64_t end) {
  struct prolog_range range = {offset, end, scan->first[code]};
  scan->first[code] = (uint32_t)(scan->ranges.size / sizeof range);
  buffer_add(&scan->ranges, &range, sizeof range);
}

/* The table's rows lie in order of code and offset. */
static void read_region(void *context, sqlite3_value **fields) {
  struct prolog_scan *scan = context;
  uint32_t code = field_index(fields[0], &scan->model->code_ids);
  if (!code || scan->ranges.failed) return;
  if (code == scan->open_code)
    ((struct prolog_range *)scan->ranges.data)[scan->first[code]].end = field_number(fields[1]);
  scan->known[code] = true;
  scan->open_code = field_number(fields[2]) == VMSCOPE_REGION_PROLOG ? code : 0;
  if (scan->open_code) add_range(scan, code, field_number(fields[1]), UINT64_MAX);
}

static void read_start(void *context, sqlite3_value **fields) {
  struct prolog_scan *scan = context;
  uint32_t code = field_index(fields[0], &scan->model->code_ids);
  if (scan->known[code]) return;
  scan->known[code] = true;
  add_range(scan, code, 0, prolog_size(field_bytes(fields[1])));
}

/* Decodes the start of the code that has no regions, if it was sampled near enough to its start. */
static void derive_prologs(struct view *view, struct prolog_scan *scan) {
  struct model *model = view->model;
  bool *near = POOL_ARRAY(&view->pool, bool, model->code_ids.count);
  if (!near) return;
  for (uint32_t i = 1; i < model->frame_ids.count; i++)
    near[model->frames[i].code] |= model->frames[i].offset < PROLOG_MAX_SIZE;
  bool any = false;
  scan->known[0] = true;
  for (uint32_t i = 1; i < model->code_ids.count; i++) {
    scan->known[i] |= !near[i];
    any |= !scan->known[i];
  }
  if (any) model_scan(model, "SELECT scan(code, bytes) FROM code_version", read_start, scan);
}

static bool find_frames_in_prologs(struct view *view) {
  struct model *model = view->model;
  if (model->in_prolog || !model_load_stacks(model)) return model->in_prolog;
  bool *in_prolog = POOL_ARRAY(&model->pool, bool, model->frame_ids.count);
  struct prolog_scan scan = {model,
                             .first = POOL_ARRAY(&view->pool, uint32_t, model->code_ids.count),
                             .known = POOL_ARRAY(&view->pool, bool, model->code_ids.count)};
  if (!view_ok(view)) return false;
  buffer_extend(&scan.ranges, sizeof(struct prolog_range));
  model_scan(model, "SELECT scan(code, offset, kind) FROM region", read_region, &scan);
  derive_prologs(view, &scan);
  const struct prolog_range *ranges = pool_adopt(&view->pool, &scan.ranges);
  if (!view_ok(view)) return false;
  for (uint32_t i = 1; i < model->frame_ids.count; i++) {
    const struct model_frame *frame = &model->frames[i];
    uint32_t at = scan.first[frame->code];
    while (at && ranges[at].offset > frame->offset) at = ranges[at].next;
    in_prolog[i] = at && frame->offset < ranges[at].end;
  }
  model->in_prolog = in_prolog;
  return true;
}

static uint32_t code_if_in_prolog(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  uint32_t frame = model->stack_frames[model->tallies[tally].stack];
  return model->in_prolog[frame] ? model->frames[frame].code : NO_KEY;
}

void show_prologs(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "hidden"), {"of_code_percent", "percent"}, CODE_COLUMNS};
  static const uint64_t start = 0;
  if (!find_frames_in_prologs(view)) return;
  struct ranking prologs = {.key_count = view->model->code_ids.count,
                            .self_key = code_if_in_prolog};
  struct ranking codes = {.key_count = view->model->code_ids.count, .self_key = code_of_tally};
  if (!ranking_count(view, &prologs) || !ranking_count(view, &codes)) return;
  uint64_t sum = 0;
  for (uint32_t i = 0; i < prologs.count; i++) sum += prologs.ranks[i].self.weight;
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "Prologs: %.1f%% of the time", view_percent(view, sum)));
  for (const struct rank *const *rank = ranking_rows(&prologs, BY_SELF); *rank; rank++) {
    uint64_t whole = ranking_find(&codes, (*rank)->key)->self.weight;
    code_add_rank_cells(view, *rank, (*rank)->key);
    rows_add_double(view->rows, percent_of((*rank)->self.weight, whole));
    code_add_cells(view, (*rank)->key, &start);
  }
}
