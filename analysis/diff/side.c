#include "analysis/diff/side.h"

#include "analysis/views/call_tree.h"
#include "analysis/views/events.h"
#include "analysis/views/info.h"
#include "analysis/views/inlined.h"
#include "analysis/views/line_index.h"
#include "analysis/views/source_text.h"
#include "analysis/views/views.h"

struct side_reader {
  struct side *side;
  bool with_lines;
  struct map hashes; /* a source's id -> the hashes of its lines */
};

static const char *copy_string(struct side *side, const char *string) {
  return string ? pool_string(&side->pool, text_of(string)) : NULL;
}

/* Blanks do not count, so a line still matches after it was indented differently. */
static uint64_t hash_line(struct text line) {
  uint64_t hash = 0;
  for (size_t i = 0; i < line.size; i++)
    if (line.data[i] != ' ' && line.data[i] != '\t') hash = hash_word(hash, (uint8_t)line.data[i]);
  return hash | 1;
}

static void copy_texts(struct view *view, struct side_reader *reader, uint32_t index,
                       struct side_function *function) {
  struct pool *pool = &reader->side->pool;
  uint64_t source = (uint64_t)view->model->functions[index].source;
  uint32_t count = source_line_count(view, index);
  if (!count) return;
  uint64_t *hashes = map_get_pointer(&reader->hashes, source);
  if (!hashes && (hashes = POOL_ARRAY(pool, uint64_t, count))) {
    for (uint32_t i = 0; i < count; i++) hashes[i] = hash_line(source_line(view, index, i + 1));
    pool_put(pool, &reader->hashes, source, (uintptr_t)hashes);
  }
  function->texts = hashes;
  function->text_count = hashes ? count : 0;
}

static void copy_functions(struct view *view, struct side_reader *reader) {
  const struct model *model = view->model;
  struct side *side = reader->side;
  struct ranking ranking;
  if (!rank_functions(view, &ranking)) return;
  const uint64_t *uncertain = inlined_uncertain_weights(view, NULL);
  const char *const *reasons = abort_reasons_by_function(view);
  side->functions = POOL_ARRAY(&side->pool, struct side_function, model->function_count);
  if (!uncertain || !reasons || !side->functions) return;
  side->function_count = model->function_count;
  for (uint32_t i = 0; i < model->function_count; i++) {
    const struct model_function *known = &model->functions[i];
    const struct rank *rank = ranking_find(&ranking, i);
    const char *library = known->library ? model->libraries[known->library].name : NULL;
    struct side_function *function = &side->functions[i];
    *function = (struct side_function){
        .name = copy_string(side, known->name),
        .where = copy_string(side, view_where(view, i)),
        .file = copy_string(side, known->file),
        .line = known->line,
        .last_line = known->last_line,
        .self = rank->self,
        .total = rank->total,
        .compiled = rank->self.samples ? rank->by_category[CATEGORY_JIT] : 0,
        .interpreted = rank->self.samples ? rank->by_category[CATEGORY_INTERPRETER] : 0,
        .may_be_inlined = uncertain[i] > 0,
        .abort_reason = copy_string(side, reasons[i])};
    function->home = function_has_lines(known) && known->file
                         ? function->file
                         : copy_string(side, library ? library : "");
    copy_texts(view, reader, i, function);
  }
}

static void copy_lines(struct view *view, struct side_reader *reader) {
  struct side *side = reader->side;
  struct ranking ranking;
  if (!side->functions || !rank_lines(view, 0, &ranking)) return;
  side->lines = POOL_ARRAY(&side->pool, struct side_line, ranking.count);
  for (uint32_t i = 0; side->lines && i < ranking.count; i++) {
    const struct rank *rank = &ranking.ranks[i];
    const struct source_range *place = &view->model->line_index->places[rank->key];
    if (!rank->self.samples) continue;
    side->lines[side->line_count++] = (struct side_line){
        place->line ? &side->functions[place->function] : NULL,
        place->line,
        place->last_line > place->line ? place->last_line : place->line,
        copy_string(side, view_place(view, place->function, 0, 0)),
        copy_string(side, source_line_trimmed(view, place->function, place->line)),
        rank->self};
  }
}

static void copy_side(struct view *view, void *context) {
  static const struct column columns[] = {{"name", "text"}};
  struct side_reader *reader = context;
  struct side *side = reader->side;
  const struct model *model = view->model;
  side->whole = view->selection.whole;
  side->filters = copy_string(side, buffer_string(&view->selection.description));
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    amount_add(&side->categories[model->tallies[i].category], view->selection.amounts[i]);
  for (uint32_t i = 1; i < model->process_ids.count; i++)
    side->is_wall |= model->processes[i].totals.mode == MODE_WALL;
  copy_functions(view, reader);
  if (reader->with_lines) copy_lines(view, reader);
  view->pool.failed |= side->pool.failed;
  VIEW_BEGIN(view, columns, "");
  view_add_common_notes(view);
}

vmscope_status side_read(struct side *side, int64_t profile, const struct query *query,
                         bool with_lines) {
  struct side_reader reader = {.side = side, .with_lines = with_lines};
  vmscope_status status = view_run(profile, query, copy_side, &reader, &side->notes);
  map_free(&reader.hashes);
  return status;
}

void side_free(struct side *side) {
  pool_free(&side->pool);
  vmscope_rows_free(side->notes);
}
