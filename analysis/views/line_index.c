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

/* ---- The place that a stack is charged to ---- */

/* What a stack hands down to the frames that it calls. */
struct inheritance {
  uint32_t place;      /* the line that has their time, unless they have a better one; or 0 */
  uint32_t worked_for; /* the innermost frame that is not machinery; 0 after a cut */
  bool is_editable;    /* `place` is a line of the user's */
};

/* By library: whether it is a program's own file, which is the first that a process reports. */
static const bool *find_programs(struct model *model) {
  bool *is_program = POOL_ARRAY(&model->pool, bool, model->library_ids.count);
  struct table_reading reading =
      reading_begin(model, "SELECT library, min(rowid) FROM mapping GROUP BY process", NULL);
  while (reading_next(&reading))
    if (is_program) is_program[field_index(reading.fields[0], &model->library_ids)] = true;
  return is_program;
}

static bool is_import_stub(const char *name) {
  const char *at = strrchr(name, '@');
  return at && strcmp(at, "@plt") == 0;
}

/* Whether a frame that has no line is a built-in, a helper or a library's function to the line
 * above it. If not, it is more of the program, and that line is only a distant caller's. */
static bool serves_line(const struct model *model, const bool *is_program,
                        const struct model_frame *frame, struct inheritance above,
                        const struct source_range *line) {
  const struct model_function *function = &model->functions[frame->function];
  uint32_t home = model->functions[line->function].library;
  if (frame->machinery) return above.worked_for;
  if (!frame->function || frame->function == model->cut) return false;
  if (!function->library) return !home && (!function->file || model->codes[frame->code].is_runtime);
  if (!home || is_import_stub(function->name)) return true;
  if (function->library == home || is_program[function->library]) return false;
  return above.is_editable || is_program[home];
}

/* A guest function that has a file is the user's, also where it has no line. */
static bool is_lineless_guest(const struct model *model, const struct model_frame *frame) {
  const struct model_function *function = &model->functions[frame->function];
  return !frame->line && !frame->machinery && function->file && !function->library &&
         !model->codes[frame->code].is_runtime;
}

/* `place` is the frame's own. */
static struct inheritance inherit(const struct model *model, const struct line_index *index,
                                  const bool *is_program, struct inheritance above, uint32_t at,
                                  uint32_t place) {
  const struct model_frame *frame = &model->frames[at];
  const struct model_function *function = &model->functions[frame->function];
  bool is_editable = place && !frame->machinery && (function->source || !function->library) &&
                     !model->libraries[function->library].is_profiler;
  bool is_hidden = frame->machinery && above.worked_for;
  uint32_t worked_for = frame->function == model->cut ? 0 : at;
  if (frame->machinery) worked_for = above.worked_for;
  if (is_editable || (place && !above.is_editable && !is_hidden))
    return (struct inheritance){place, worked_for, is_editable};
  if (place ||
      (above.place && serves_line(model, is_program, frame, above, &index->places[above.place])))
    return (struct inheritance){above.place, worked_for, above.is_editable};
  return (struct inheritance){.worked_for = worked_for};
}

/* `known` has these places by function. */
static uint32_t lineless_place(struct source_range *places, uint32_t *count, uint32_t *known,
                               uint32_t function) {
  if (function && !known[function])
    places[known[function] = (*count)++] = (struct source_range){.function = function};
  return known[function];
}

const struct line_index *line_index_of(struct model *model) {
  if (model->line_index || !model_load_stacks(model)) return model->line_index;
  struct pool *pool = &model->pool, scratch = {0};
  struct line_index *index = POOL_ARRAY(pool, struct line_index, 1);
  struct source_range *places =
      POOL_ARRAY(pool, struct source_range, (size_t)model->frame_ids.count + model->function_count);
  uint32_t *place_of_frame = POOL_ARRAY(pool, uint32_t, model->frame_ids.count);
  uint32_t *charged = POOL_ARRAY(pool, uint32_t, model->stack_ids.count);
  uint32_t *lineless = POOL_ARRAY(&scratch, uint32_t, model->function_count); /* places */
  struct inheritance *handed = POOL_ARRAY(&scratch, struct inheritance, model->stack_ids.count);
  const bool *is_program = find_programs(model);
  pool->failed |= scratch.failed;
  if (model_ok(model)) {
    *index = (struct line_index){places, 1, place_of_frame, charged};
    number_places(model, places, &index->count, place_of_frame);
  }
  for (uint32_t stack = 1; stack < model->stack_ids.count && model_ok(model); stack++) {
    uint32_t frame = model->stack_frames[stack];
    struct inheritance *own = &handed[stack];
    uint32_t place =
        is_lineless_guest(model, &model->frames[frame])
            ? lineless_place(places, &index->count, lineless, model->frames[frame].function)
            : place_of_frame[frame];
    *own = inherit(model, index, is_program, handed[model->callers[stack]], frame, place);
    uint32_t function = model->frames[own->worked_for ? own->worked_for : frame].function;
    charged[stack] =
        own->place ? own->place : lineless_place(places, &index->count, lineless, function);
  }
  pool_free(&scratch);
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

/* A name in brackets, such as <string>, or a URL without a path, such as data:1f3a, stands for no
 * file that could be looked for. */
static bool can_be_file(const char *name) {
  const char *rest = name + strspn(name, "abcdefghijklmnopqrstuvwxyz");
  return !strchr("<([", *name) && (rest[0] != ':' || rest[1] == '/');
}

void source_note_missing(struct view *view, uint32_t function) {
  const struct model_function *known = &view->model->functions[function];
  bool is_path = known->file && can_be_file(known->file);
  rows_add_note(view->rows, "The source of %s is not in the profile.%s",
                known->file ? known->file : known->name,
                is_path ? " Give its folder with --source-path DIR." : "");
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
