#include "analysis/views/line_index.h"

#include "analysis/views/info.h"

#include <stdio.h>

static const double NOTABLE_RANGE_PERCENT = 5;

static void number_places(struct model *model, struct source_range *places, uint32_t *count,
                          uint32_t *place_of_frame) {
  struct map known = {0};
  uint32_t latest = 0; /* avoids most look-ups, since the frames of one line are adjacent */
  for (uint32_t i = 1; i < model->frame_ids.count; i++) {
    const struct model_frame *frame = &model->frames[i];
    if (!frame->line) continue;
    struct source_range place = {frame->function, frame->line, frame->last_line};
    uint64_t key = hash_word(pair(place.function, place.line), 0) + place.last_line;
    while (memcmp(&places[latest], &place, sizeof place) != 0) {
      latest = (uint32_t)map_get(&known, key++); /* a collision moves on to the next key */
      if (latest) continue;
      places[latest = (*count)++] = place;
      pool_put(&model->pool, &known, key - 1, latest);
    }
    place_of_frame[i] = latest;
  }
  map_free(&known);
}

const struct line_index *line_index_of(struct model *model) {
  if (model->line_index || !model_load_stacks(model)) return model->line_index;
  struct pool *pool = &model->pool;
  struct line_index *index = POOL_ARRAY(pool, struct line_index, 1);
  struct source_range *places = POOL_ARRAY(pool, struct source_range, model->frame_ids.count);
  uint32_t *place_of_frame = POOL_ARRAY(pool, uint32_t, model->frame_ids.count);
  uint32_t *charged = POOL_ARRAY(pool, uint32_t, model->stack_ids.count);
  bool *editable =
      POOL_ARRAY(pool, bool, model->stack_ids.count); /* `charged` is a line of the user's */
  if (!model_ok(model)) return NULL;
  *index = (struct line_index){places, 1, place_of_frame, charged};
  number_places(model, places, &index->count, place_of_frame);
  for (uint32_t stack = 1; stack < model->stack_ids.count; stack++) {
    const struct model_frame *frame = model_stack_frame(model, stack);
    const struct model_function *function = &model->functions[frame->function];
    uint32_t caller = model->callers[stack];
    bool own = frame->line && !frame->machinery && (function->source || !function->library);
    editable[stack] = own || editable[caller];
    charged[stack] = own || (frame->line && !editable[caller])
                         ? place_of_frame[model->stack_frames[stack]]
                         : charged[caller];
  }
  if (model_ok(model)) model->line_index = index;
  return model->line_index;
}

static uint32_t if_in_subject(const struct ranking *ranking, uint32_t place) {
  uint32_t function = ranking->subject;
  return !function || ranking->model->line_index->places[place].function == function ? place
                                                                                     : NO_KEY;
}

static uint32_t place_of_tally(const struct ranking *ranking, uint32_t tally) {
  return if_in_subject(ranking, line_index_charged(ranking->model, tally));
}

static uint32_t place_of_stack(const struct ranking *ranking, uint32_t stack) {
  const struct model *model = ranking->model;
  const struct model_frame *frame = model_stack_frame(model, stack);
  if (!frame->line || frame->machinery) return NO_KEY;
  return if_in_subject(ranking, model->line_index->place_of_frame[model->stack_frames[stack]]);
}

bool rank_lines(struct view *view, uint32_t function, struct ranking *ranking) {
  const struct line_index *index = line_index_of(view->model);
  if (!index) return false;
  *ranking = (struct ranking){.key_count = index->count,
                              .self_key = place_of_tally,
                              .forest = forest_of_stacks(view->model),
                              .node_key = place_of_stack,
                              .subject = function};
  return ranking_count(view, ranking);
}

void note_ranges(const struct ranking *ranking) {
  uint64_t all = 0;
  uint64_t ranged = 0;
  for (uint32_t i = 0; i < ranking->count; i++) {
    const struct source_range *place = &ranking->model->line_index->places[ranking->ranks[i].key];
    all += ranking->ranks[i].self.weight;
    if (place->last_line > place->line) ranged += ranking->ranks[i].self.weight;
  }
  if (percent_of(ranged, all) >= NOTABLE_RANGE_PERCENT)
    rows_add_note(ranking->view->rows,
                  "For %.0f%% of this time the JIT tells only a range of lines.%s",
                  percent_of(ranged, all), view_exact_lines_advice(ranking->view));
}

void add_line_key(struct view *view, const struct rank *rank) {
  const struct source_range *place = &view->model->line_index->places[rank->key];
  char start[64];
  (void)snprintf(start, sizeof start, "code-at?line=%u&last_line=%u&function=", place->line,
                 place->last_line);
  view_add_key(view, start, rank->self.samples ? view_function_id(view, place->function) : 0);
}
