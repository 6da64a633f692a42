/* Reading the blobs of the table `span`. Needs model_load_names. */
#ifndef ANALYSIS_VIEWS_SPANS_H
#define ANALYSIS_VIEWS_SPANS_H

#include "analysis/views/database.h"
#include "analysis/views/line_index.h"

/* The next of `positions`. False at the end, and where the blob is cut short. */
static inline bool span_next_position(const struct model *model, struct cursor *cursor,
                                      struct source_range *place) {
  if (!cursor->left) return false;
  place->function = ids_find(&model->function_ids, (int64_t)cursor_varint(cursor));
  place->line = as_line(cursor_varint(cursor));
  place->last_line = as_line(cursor_varint(cursor));
  if (place->last_line < place->line || !place->line) place->last_line = place->line;
  return !cursor->failed;
}

/* Likewise the next of `steps`. */
static inline bool span_next_step(const struct model *model, struct cursor *cursor,
                                  struct source_range *place, struct text *bytecode) {
  if (!cursor->left) return false;
  place->function = ids_find(&model->function_ids, (int64_t)cursor_varint(cursor));
  place->line = place->last_line = as_line(cursor_varint(cursor));
  *bytecode = cursor_take(cursor, cursor_varint(cursor));
  return !cursor->failed;
}

static inline struct cursor cursor_of(struct text text) {
  return cursor_over(text.data, text.size);
}

#endif
