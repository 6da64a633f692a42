#include "analysis/views/line_index.h"

#include "analysis/views/database.h"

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

/* ---- The text of lines ---- */

/* A minified file is one huge line, which every row about it would otherwise repeat. */
enum { MAX_TRIMMED_SIZE = 200 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

struct source_lines {
  const struct text *lines;
  uint32_t count;
};

static void split(struct pool *pool, struct text content, struct source_lines *file) {
  const char *at = pool_string(pool, content);
  if (pool->failed) return;
  const char *end = at + content.size;
  if (strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) at += strlen(BYTE_ORDER_MARK);
  struct buffer lines = {0};
  while (at < end) {
    struct text line = {at, 0};
    while (at < end && *at != '\n' && *at != '\r') at++;
    line.size = (size_t)(at - line.data);
    if (at < end) at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    buffer_add(&lines, &line, sizeof line);
  }
  uint32_t count = (uint32_t)(lines.size / sizeof(struct text));
  file->lines = pool_adopt(pool, &lines);
  file->count = file->lines ? count : 0;
}

static struct source_lines file_of(struct model *model, uint32_t function) {
  int64_t source = model->functions[function].source;
  struct source_lines *file =
      source ? map_get_pointer(&model->source_lines, (uint64_t)source) : NULL;
  if (source && !file && model_ok(model) &&
      (file = POOL_ARRAY(&model->pool, struct source_lines, 1))) {
    struct table_reading reading =
        READING(model, "SELECT content FROM source WHERE id = ?1", source);
    if (reading_next(&reading)) split(&model->pool, field_bytes(reading.fields[0]), file);
    reading_end(&reading);
    pool_put(&model->pool, &model->source_lines, (uint64_t)source, (uintptr_t)file);
  }
  return file ? *file : (struct source_lines){0};
}

uint32_t source_line_count(struct view *view, uint32_t function) {
  return file_of(view->model, function).count;
}

struct text source_line(struct view *view, uint32_t function, uint32_t line) {
  struct source_lines file = file_of(view->model, function);
  if (!line || line > file.count) return (struct text){0};
  if (!view->allowed_lines) return file.lines[line - 1];
  const bool *allowed =
      map_get_pointer(view->allowed_lines, (uint64_t)view->model->functions[function].source);
  return allowed && allowed[line] ? file.lines[line - 1] : (struct text){0};
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

const char *source_line_trimmed(struct view *view, uint32_t function, uint32_t line) {
  struct text text = source_line(view, function, line);
  if (!text.data) return NULL;
  for (; text.size && is_blank(*text.data); text.size--) text.data++;
  while (text.size && is_blank(text.data[text.size - 1])) text.size--;
  char trimmed[MAX_TRIMMED_SIZE + sizeof "..."];
  size_t size = text.size < MAX_TRIMMED_SIZE ? text.size : MAX_TRIMMED_SIZE;
  while (size && size < text.size && (text.data[size] & 0xc0) == 0x80)
    size--; /* whole characters */
  for (size_t i = 0; i < size; i++) trimmed[i] = (char)(text.data[i] == '\t' ? ' ' : text.data[i]);
  memcpy(trimmed + size, "...", sizeof "...");
  if (size < text.size) size += strlen("...");
  return pool_string(&view->pool, (struct text){trimmed, size});
}
