/* All code, ranked by the time spent in its prolog. */
#include "analysis/views/code.h"
#include "analysis/views/database.h"
#include "analysis/views/disassembly.h"

struct prolog_index {
  const bool *in_prolog; /* by frame */
};

struct stretch {
  uint64_t offset, end;
  uint32_t next; /* of the same code; 0 ends the list */
};

struct prolog_scan {
  const struct model *model;
  struct buffer stretches; /* the first is unused */
  uint32_t *first;         /* by code */
  bool *known;             /* by code: whether its prolog needs no more looking for */
  uint32_t open_code;      /* whose latest stretch ends at its next region */
};

static void add_stretch(struct prolog_scan *scan, uint32_t code, uint64_t offset, uint64_t end) {
  struct stretch stretch = {offset, end, scan->first[code]};
  scan->first[code] = (uint32_t)(scan->stretches.size / sizeof stretch);
  buffer_add(&scan->stretches, &stretch, sizeof stretch);
}

/* The table's rows lie in order of code and offset. */
static void read_region(void *context, sqlite3_value **cells) {
  struct prolog_scan *scan = context;
  uint32_t code = cell_index(cells[0], &scan->model->code_ids);
  if (!code || scan->stretches.failed) return;
  if (code == scan->open_code)
    ((struct stretch *)scan->stretches.data)[scan->first[code]].end = cell_count(cells[1]);
  scan->known[code] = true;
  scan->open_code = cell_count(cells[2]) == VMSCOPE_REGION_PROLOG ? code : 0;
  if (scan->open_code) add_stretch(scan, code, cell_count(cells[1]), UINT64_MAX);
}

static void read_start(void *context, sqlite3_value **cells) {
  struct prolog_scan *scan = context;
  uint32_t code = cell_index(cells[0], &scan->model->code_ids);
  if (scan->known[code]) return;
  scan->known[code] = true;
  add_stretch(scan, code, 0, prolog_size(cell_bytes(cells[1])));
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

static const struct prolog_index *index_of(struct view *view) {
  struct model *model = view->model;
  if (model->prolog_index || !model_load_stacks(model)) return model->prolog_index;
  struct prolog_index *index = POOL_ARRAY(&model->pool, struct prolog_index, 1);
  bool *in_prolog = POOL_ARRAY(&model->pool, bool, model->frame_ids.count);
  struct prolog_scan scan = {model,
                             .first = POOL_ARRAY(&view->pool, uint32_t, model->code_ids.count),
                             .known = POOL_ARRAY(&view->pool, bool, model->code_ids.count)};
  if (!view_ok(view)) return NULL;
  buffer_extend(&scan.stretches, sizeof(struct stretch));
  model_scan(model, "SELECT scan(code, offset, kind) FROM region", read_region, &scan);
  derive_prologs(view, &scan);
  const struct stretch *stretches = pool_adopt(&view->pool, &scan.stretches);
  if (!view_ok(view)) return NULL;
  for (uint32_t i = 1; i < model->frame_ids.count; i++) {
    const struct model_frame *frame = &model->frames[i];
    uint32_t at = scan.first[frame->code];
    while (at && stretches[at].offset > frame->offset) at = stretches[at].next;
    in_prolog[i] = at && frame->offset < stretches[at].end;
  }
  index->in_prolog = in_prolog;
  return model->prolog_index = index;
}

static uint32_t code_if_in_prolog(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  uint32_t frame = model->stack_frames[model->tallies[tally].stack];
  return model->prolog_index->in_prolog[frame] ? model->frames[frame].code : NO_KEY;
}

void show_prologs(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "hidden"), {"of_code_percent", "percent"}, CODE_COLUMNS};
  static const uint64_t start = 0;
  if (!index_of(view)) return;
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
