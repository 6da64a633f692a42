#include "analysis/diff/side.h"

#include "analysis/views/call_tree.h"
#include "analysis/views/events.h"
#include "analysis/views/inlined.h"
#include "analysis/views/line_index.h"
#include "analysis/views/source_text.h"
#include "protocol/base/hash.h"

struct copying {
  struct side *side;
  bool with_lines;
  struct source_texts texts;
  struct map hashes; /* a source's id -> the hashes of its lines */
};

static const char *keep(struct side *side, const char *string) {
  return string ? pool_string(&side->pool, text_of(string)) : NULL;
}

/* Blanks do not count, so a line is still itself when it is indented anew. */
static uint64_t hash_line(struct text line) {
  uint64_t hash = 0;
  for (size_t i = 0; i < line.size; i++)
    if (line.data[i] != ' ' && line.data[i] != '\t') hash = hash_word(hash, (uint8_t)line.data[i]);
  return hash | 1;
}

static void copy_texts(struct copying *copying, uint32_t index, struct side_function *function) {
  struct pool *pool = &copying->side->pool;
  uint64_t source = (uint64_t)copying->texts.view->model->functions[index].source;
  uint32_t count = source_texts_count(&copying->texts, index);
  if (!count) return;
  uint64_t *hashes = map_get_pointer(&copying->hashes, source);
  if (!hashes && (hashes = POOL_ARRAY(pool, uint64_t, count))) {
    for (uint32_t i = 0; i < count; i++)
      hashes[i] = hash_line(source_texts_line(&copying->texts, index, i + 1));
    pool->failed |= !map_put_pointer(&copying->hashes, source, hashes);
  }
  function->texts = hashes;
  function->text_count = hashes ? count : 0;
}

static void copy_functions(struct view *view, struct copying *copying) {
  const struct model *model = view->model;
  struct side *side = copying->side;
  struct ranking ranking;
  if (!rank_functions(view, &ranking)) return;
  const uint64_t *uncertain = inlined_uncertain_weights(view);
  const char *const *obstacles = aborts_obstacles(view);
  side->functions = POOL_ARRAY(&side->pool, struct side_function, model->function_count);
  if (!uncertain || !obstacles || !side->functions) return;
  side->function_count = model->function_count;
  for (uint32_t i = 0; i < model->function_count; i++) {
    const struct model_function *known = &model->functions[i];
    const struct rank *rank = ranking_find(&ranking, i);
    const char *library = known->library ? model->libraries[known->library].name : NULL;
    bool has_lines = known->source || (known->file && !library);
    struct side_function *function = &side->functions[i];
    *function = (struct side_function){
        .name = keep(side, known->name),
        .where = keep(side, has_lines ? view_place(view, i, known->line, 0) : library),
        .file = keep(side, known->file),
        .line = known->line,
        .last_line = known->last_line,
        .self = rank->self,
        .total = rank->total,
        .compiled = rank->self.samples ? rank->by_category[CATEGORY_JIT] : 0,
        .interpreted = rank->self.samples ? rank->by_category[CATEGORY_INTERPRETER] : 0,
        .may_be_inlined = uncertain[i] > 0,
        .obstacle = keep(side, obstacles[i])};
    function->home = has_lines && known->file ? function->file : keep(side, library ? library : "");
    copy_texts(copying, i, function);
  }
}

static void copy_lines(struct view *view, struct copying *copying) {
  struct side *side = copying->side;
  struct ranking ranking;
  if (!side->functions || !rank_lines(view, 0, &ranking)) return;
  side->lines = POOL_ARRAY(&side->pool, struct side_line, ranking.count);
  for (uint32_t i = 0; side->lines && i < ranking.count; i++) {
    const struct rank *rank = &ranking.ranks[i];
    const struct source_place *place = &view->model->line_index->places[rank->key];
    if (!rank->self.samples) continue;
    side->lines[side->line_count++] = (struct side_line){
        place->line ? &side->functions[place->function] : NULL,
        place->line,
        place->last_line > place->line ? place->last_line : place->line,
        keep(side, view_place(view, place->function, 0, 0)),
        keep(side, source_texts_trimmed(&copying->texts, place->function, place->line)),
        rank->self};
  }
}

static void copy_side(struct view *view, void *context) {
  static const struct column columns[] = {{"name", "text"}};
  struct copying *copying = context;
  struct side *side = copying->side;
  const struct model *model = view->model;
  copying->texts.view = view;
  side->whole = view->selection.whole;
  side->filters = keep(side, buffer_string(&view->selection.description));
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    amount_add(&side->categories[model->tallies[i].category], view->selection.amounts[i]);
  for (uint32_t i = 1; i < model->process_ids.count; i++)
    side->is_wall |= model->processes[i].totals.mode == MODE_WALL;
  copy_functions(view, copying);
  if (copying->with_lines) copy_lines(view, copying);
  view->pool.failed |= side->pool.failed;
  VIEW_BEGIN(view, columns, "");
}

vmscope_status side_read(struct side *side, int64_t profile, const char *filters, bool with_lines) {
  struct copying copying = {.side = side, .with_lines = with_lines};
  vmscope_status status = view_with_filters(profile, filters, copy_side, &copying, &side->notes);
  source_texts_free(&copying.texts);
  map_free(&copying.hashes);
  return status;
}

void side_free(struct side *side) {
  pool_free(&side->pool);
  vmscope_rows_free(side->notes);
}
