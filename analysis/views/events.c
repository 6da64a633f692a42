/* What happened beside the samples: what the JIT gave up on, its events, and libraries' lives. */
#include "analysis/views/database.h"
#include "analysis/views/ranking.h"
#include "analysis/views/selection.h"
#include "analysis/views/views.h"

#include <stdlib.h>

struct jit_event {
  uint64_t time, kind;
  uint32_t process;
  uint32_t begins, begins_line; /* a function and a line */
  uint32_t function, line;
  struct text reason; /* until the next is read */
};

static bool has_name(const struct view *view, uint32_t function, const char *part) {
  return function && strstr(view->model->functions[function].name, part);
}

static struct table_reading read_events(struct view *view) {
  model_load_names(view->model);
  return reading_begin(view->model,
                       "SELECT time, kind, process, begins_function, begins_line, function, line,"
                       " reason FROM event ORDER BY time",
                       NULL);
}

/* The next event that passes the filters of process, time and name. */
static bool next_event(struct view *view, struct table_reading *reading, struct jit_event *event) {
  const struct model *model = view->model;
  const char *name = query_get(&view->query, "name");
  while (reading_next(reading)) {
    sqlite3_value **fields = reading->fields;
    *event = (struct jit_event){field_number(fields[0]),
                                field_number(fields[1]),
                                field_index(fields[2], &model->process_ids),
                                field_index(fields[3], &model->function_ids),
                                field_line(fields[4]),
                                field_index(fields[5], &model->function_ids),
                                field_line(fields[6]),
                                field_bytes(fields[7])};
    if (selection_has_event(&view->selection, event->process, event->time) &&
        (!name || has_name(view, event->begins, name) || has_name(view, event->function, name)))
      return true;
  }
  return false;
}

static void add_place(struct view *view, uint32_t function, uint32_t line) {
  rows_add_string(view->rows, function ? view_place(view, function, line, 0) : NULL);
}

void show_events(struct view *view) {
  static const struct column columns[] = {
      {"time", "seconds"}, {"process", "number"}, {"name", "text"}, {"begins", "text"},
      {"stopped", "text"}, {"reason", "text"},    {"key", "hidden"}};
  static const char *const names[] = {"unknown", "flush", "abort", "blacklist"};
  VIEW_BEGIN(view, columns, "Events");
  struct table_reading reading = read_events(view);
  for (struct jit_event event; next_event(view, &reading, &event) && view_take_row(view);) {
    view_add_time(view, event.time);
    view_add_known(view, (uint64_t)view->model->processes[event.process].pid);
    rows_add_string(view->rows, names[event.kind <= EVENT_BLACKLIST ? event.kind : 0]);
    add_place(view, event.begins, event.begins_line);
    add_place(view, event.function, event.line);
    rows_add_string(view->rows, event.reason.size ? pool_string(&view->pool, event.reason) : NULL);
    view_add_key(view, "source?function=", view_function_id(view, event.begins));
  }
  reading_end(&reading);
}

/* ---- Aborts ---- */

struct abort_group {
  struct jit_event event; /* the latest; its reason is in the view's pool */
  uint64_t count;
  uint32_t number; /* in order of first appearance */
  const struct rank *interpreted;
};

struct aborts {
  struct buffer groups;
  struct map numbers;     /* the hash of what a group shares -> its number plus one */
  struct map blacklisted; /* a function and line -> 1 */
  struct map compiled;    /* a function and line -> when code that begins there was last made */
};

static void add_abort(struct view *view, struct aborts *aborts, struct jit_event event) {
  uint64_t hash = hash_word(hash_word(0, pair(event.begins, event.begins_line)),
                            pair(event.function, event.line));
  hash = hash_bytes(hash, event.reason.data, event.reason.size);
  uint64_t number = map_get(&aborts->numbers, hash);
  if (!number) {
    struct abort_group group = {event, .number = (uint32_t)aborts->numbers.count};
    group.event.reason.data = pool_string(&view->pool, event.reason);
    buffer_add(&aborts->groups, &group, sizeof group);
    number = group.number + 1;
    view->pool.failed |= aborts->groups.failed || !map_put(&aborts->numbers, hash, number);
  }
  if (view->pool.failed || !aborts->groups.data) return;
  struct abort_group *group = (struct abort_group *)aborts->groups.data + number - 1;
  group->count++;
  group->event.time = event.time;
}

static void gather_aborts(struct view *view, struct aborts *aborts) {
  const struct model *model = view->model;
  struct table_reading reading = read_events(view);
  for (struct jit_event event; next_event(view, &reading, &event);)
    if (event.kind == EVENT_ABORT)
      add_abort(view, aborts, event);
    else if (event.kind == EVENT_BLACKLIST)
      pool_put(&view->pool, &aborts->blacklisted, pair(event.begins, event.begins_line), 1);
  for (uint32_t i = 1; aborts->groups.size && i < model->code_ids.count; i++) {
    const struct model_code *code = &model->codes[i];
    uint64_t begins = pair(code->function, code->line);
    if (model_is_generated(model, i) && code->function &&
        code->born > map_get(&aborts->compiled, begins))
      pool_put(&view->pool, &aborts->compiled, begins, code->born);
  }
}

static void free_aborts(struct aborts *aborts) {
  buffer_free(&aborts->groups);
  map_free(&aborts->numbers);
  map_free(&aborts->blacklisted);
  map_free(&aborts->compiled);
}

static bool was_compiled_after(const struct aborts *aborts, const struct jit_event *event) {
  return map_get(&aborts->compiled, pair(event->begins, event->begins_line)) > event->time;
}

const char *const *abort_reasons_by_function(struct view *view) {
  struct aborts aborts = {0};
  gather_aborts(view, &aborts);
  const char **reasons = POOL_ARRAY(&view->pool, const char *, view->model->function_count);
  uint64_t *counts = POOL_ARRAY(&view->pool, uint64_t, view->model->function_count);
  for (EACH_ITEM(struct abort_group, group, aborts.groups)) {
    if (!view_ok(view)) break;
    const struct jit_event *event = &group->event;
    if (group->count <= counts[event->begins] || was_compiled_after(&aborts, event)) continue;
    counts[event->begins] = group->count;
    reasons[event->begins] =
        pool_format(&view->pool, "%s: %s", view_place(view, event->function, event->line, 0),
                    event->reason.data);
  }
  free_aborts(&aborts);
  return view_ok(view) ? reasons : NULL;
}

static uint32_t function_if_interpreted(const struct ranking *ranking, uint32_t tally) {
  if (ranking->model->tallies[tally].category != CATEGORY_INTERPRETER) return NO_KEY;
  uint32_t function = call_tree_function(ranking->model, tally);
  return function ? function : NO_KEY;
}

DEFINE_ORDER(compare_groups, struct abort_group, FALLING(interpreted->self.weight), FALLING(count),
             RISING(number));

static void add_abort_row(struct view *view, const struct aborts *aborts,
                          const struct abort_group *group) {
  const struct jit_event *event = &group->event;
  const struct model_function *function = &view->model->functions[event->begins];
  bool blacklisted = map_get(&aborts->blacklisted, pair(event->begins, event->begins_line));
  bool compiled = was_compiled_after(aborts, event);
  view_add_share(view, group->interpreted->self, view->selection.whole);
  rows_add_integer(view->rows, (int64_t)group->count);
  rows_add_string(view->rows, compiled ? "compiled" : blacklisted ? "blacklisted" : "interpreted");
  rows_add_string(view->rows, view_place(view, event->begins, event->begins_line, 0));
  add_place(view, event->function, event->line);
  rows_add_text(view->rows, event->reason);
  rows_add_string(view->rows, function->name);
  rows_add_string(view->rows, function->file);
  view_add_known(view, event->begins_line);
  rows_add_string(view->rows, view->model->functions[event->function].file);
  view_add_known(view, event->line);
  rows_add_integer(view->rows, blacklisted);
  rows_add_integer(view->rows, compiled);
  view_add_key(view, "source?function=", view_function_id(view, event->begins));
}

void show_aborts(struct view *view) {
  static const struct column columns[] = {
      {"self_percent", "percent"}, {"self", "hidden"},         {"count", "count"},
      {"outcome", "text"},         {"name", "text"},           {"stopped", "text"},
      {"reason", "text"},          {"function", "hidden"},     {"file", "hidden"},
      {"line", "hidden"},          {"stopped_file", "hidden"}, {"stopped_line", "hidden"},
      {"blacklisted", "hidden"},   {"compiled", "hidden"},     {"key", "hidden"}};
  if (!call_tree_of(view->model)) return;
  struct ranking interpreted = {.key_count = view->model->function_count,
                                .self_key = function_if_interpreted};
  if (!ranking_count(view, &interpreted)) return;
  struct aborts aborts = {0};
  gather_aborts(view, &aborts);
  size_t count = aborts.groups.size / sizeof(struct abort_group);
  struct abort_group *groups = pool_adopt(&view->pool, &aborts.groups);
  if (view_ok(view)) {
    for (size_t i = 0; i < count; i++)
      groups[i].interpreted = ranking_find(&interpreted, groups[i].event.begins);
    qsort(groups, count, sizeof *groups, compare_groups);
    VIEW_BEGIN(view, columns, "What the JIT gave up on");
    for (size_t i = 0; i < count && view_take_row(view); i++)
      add_abort_row(view, &aborts, &groups[i]);
    rows_add_note(view->rows, "%s",
                  count ? "The share is the interpreter's time in the whole function where the"
                          " attempt began, so rows of one function repeat it."
                        : "The JIT reported no failed attempt to compile.");
  }
  free_aborts(&aborts);
}

/* ---- Mappings ---- */

void show_mappings(struct view *view) {
  static const struct column columns[] = {
      {"process", "number"}, {"address", "address"},  {"size", "count"},
      {"loaded", "seconds"}, {"unloaded", "seconds"}, {"name", "text"},
      {"path", "hidden"},    {"problem", "hidden"},   {"key", "hidden"}};
  struct model *model = view->model;
  const struct selection *selection = &view->selection;
  if (!model_load_names(model)) return;
  VIEW_BEGIN(view, columns, "Loaded libraries");
  struct table_reading reading =
      READING(model,
              "SELECT process, library, address, size, loaded, unloaded FROM mapping"
              " WHERE ifnull(unloaded, ?1) >= ?1 AND ifnull(loaded, 0) < ?2 ORDER BY process, "
              "address, loaded",
              (int64_t)selection->from, (int64_t)selection->to);
  while (reading_next(&reading)) {
    uint32_t process = field_index(reading.fields[0], &model->process_ids);
    uint32_t library = field_index(reading.fields[1], &model->library_ids);
    if ((selection->processes && !selection->processes[process]) || !view_take_row(view)) continue;
    view_add_known(view, (uint64_t)model->processes[process].pid);
    rows_add_integer(view->rows, sqlite3_value_int64(reading.fields[2]));
    view_add_known(view, field_number(reading.fields[3]));
    view_add_time(view, field_number(reading.fields[4]));
    view_add_time(view, field_number(reading.fields[5]));
    rows_add_string(view->rows, model->libraries[library].name);
    rows_add_string(view->rows, model->libraries[library].path);
    rows_add_string(view->rows, model->libraries[library].problem);
    view_add_key(view, "code?library=", model->library_ids.of[library]);
  }
}
