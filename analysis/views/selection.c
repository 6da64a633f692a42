#include "analysis/views/selection.h"

#include "analysis/profile/format.h"
#include "analysis/views/database.h"
#include "protocol/base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { MAX_CHOICES = 12, SAMPLES_AT_A_TIME = 512 };
static const double MAX_SECONDS = 9e9; /* in nanoseconds, just within 63 bits */

bool choices_add(struct choices *choices) {
  if (choices->count++ >= MAX_CHOICES) return false;
  if (choices->text.size) buffer_add_string(&choices->text, ", ");
  return true;
}

const char *choices_end(struct choices *choices, struct pool *pool) {
  if (!choices->count) buffer_add_string(&choices->text, "none");
  if (choices->count > MAX_CHOICES)
    buffer_format(&choices->text, " and %zu more", choices->count - MAX_CHOICES);
  const char *text = pool_string(pool, text_of(buffer_string(&choices->text)));
  buffer_free(&choices->text);
  return text;
}

int64_t parse_id(const char *text, bool marked) {
  if (marked && *text++ != '#') return 0;
  size_t digits = strspn(text, "0123456789");
  return digits && !text[digits] ? strtoll(text, NULL, 10) : 0;
}

static void describe(struct view *view, const char *filter, const char *value) {
  struct buffer *description = &view->selection.description;
  buffer_format(description, "%s%s %s", description->size ? ", " : "", filter, value);
}

/* ---- Each filter gives an array of what it lets through, or NULL ---- */

/* Threads and processes are chosen alike: by the system's number, by name, or by "#" and an id. */
struct task_name {
  const char *name;
  int64_t number;
};

static struct task_name thread_at(const struct model *model, uint32_t index) {
  return (struct task_name){model->threads[index].name, model->threads[index].tid};
}

static struct task_name process_at(const struct model *model, uint32_t index) {
  return (struct task_name){model->processes[index].name, model->processes[index].pid};
}

static const bool *choose_tasks(struct view *view, const char *filter, const struct ids *ids,
                                struct task_name (*task_at)(const struct model *, uint32_t)) {
  const char *wanted = query_get(&view->query, filter);
  bool *chosen = wanted ? POOL_ARRAY(&view->pool, bool, ids->count) : NULL;
  if (!chosen) return NULL;
  int64_t number = parse_id(wanted, false);
  uint32_t marked = ids_find(ids, parse_id(wanted, true));
  struct choices choices = {0};
  bool found = false;
  for (uint32_t i = 1; i < ids->count; i++) {
    struct task_name task = task_at(view->model, i);
    chosen[i] = i == marked || (number && task.number == number) || strcmp(task.name, wanted) == 0;
    found |= chosen[i];
    if (choices_add(&choices))
      buffer_format(&choices.text, "%" PRId64 " (%s)", task.number, task.name);
  }
  const char *others = choices_end(&choices, &view->pool);
  if (!found)
    view_fail(view, VMSCOPE_NOT_FOUND, "no %s '%s'; the profile has: %s", filter, wanted, others);
  struct task_name task = task_at(view->model, marked);
  describe(view, filter,
           marked ? pool_format(&view->pool, "%" PRId64 " %s", task.number, task.name) : wanted);
  return chosen;
}

static uint32_t choose_category(struct view *view) {
  const char *wanted = query_get(&view->query, "category");
  if (!wanted) return CATEGORY_NONE;
  describe(view, "category", wanted);
  for (uint32_t category = CATEGORY_JIT; category < CATEGORY_COUNT; category++)
    if (strcmp(category_name(category), wanted) == 0) return category;
  struct choices choices = {0};
  for (uint32_t category = CATEGORY_JIT; category < CATEGORY_COUNT; category++)
    if (choices_add(&choices)) buffer_add_string(&choices.text, category_name(category));
  const char *others = choices_end(&choices, &view->pool);
  view_fail(view, VMSCOPE_INVALID, "no category '%s'; the categories are: %s", wanted, others);
  return CATEGORY_NONE;
}

static void fail_on_label(struct view *view, const char *wanted) {
  struct choices choices = {0};
  struct table_reading reading =
      reading_begin(view->model, "SELECT DISTINCT key || '=' || value FROM label ORDER BY 1", NULL);
  while (reading_next(&reading)) {
    struct text label = field_bytes(reading.fields[0]);
    if (choices_add(&choices)) buffer_add(&choices.text, label.data, label.size);
  }
  const char *others = choices_end(&choices, &view->pool);
  if (strchr(wanted, '='))
    view_fail(view, VMSCOPE_NOT_FOUND, "no label '%s'; the profile has: %s", wanted, others);
  else
    view_fail(view, VMSCOPE_INVALID, "a label is KEY=VALUE, not '%s'; the profile has: %s", wanted,
              others);
}

/* The sets that have every label asked for. */
static const bool *choose_label_sets(struct view *view) {
  const struct model *model = view->model;
  bool *chosen = NULL;
  for (size_t i = 0; i < view->query.count; i++) {
    if (strcmp(view->query.parameters[i].name, "label") != 0) continue;
    const char *wanted = view->query.parameters[i].value;
    bool *narrower = POOL_ARRAY(&view->pool, bool, model->label_set_ids.count);
    if (!narrower) return NULL;
    bool found = false;
    for (uint32_t label = 0; label < model->label_count; label++) {
      if (strcmp(model->labels[label].name, wanted) != 0) continue;
      narrower[model->labels[label].set] = !chosen || chosen[model->labels[label].set];
      found = true;
    }
    if (!found) fail_on_label(view, wanted);
    describe(view, "label", wanted);
    chosen = narrower;
  }
  return chosen;
}

static const bool *choose_stacks(struct view *view) {
  struct model *model = view->model;
  const char *wanted = query_get(&view->query, "name");
  if (!wanted || !model_load_stacks(model)) return NULL;
  bool *functions = POOL_ARRAY(&view->pool, bool, model->function_count);
  bool *codes = POOL_ARRAY(&view->pool, bool, model->code_ids.count);
  bool *stacks = POOL_ARRAY(&view->pool, bool, model->stack_ids.count);
  if (!view_ok(view)) return NULL;
  bool found = false;
  for (uint32_t i = 0; i < model->function_count; i++)
    found |= functions[i] =
        strstr(model->functions[i].name, wanted) != NULL && (i || *wanted == '(');
  for (uint32_t i = 1; i < model->code_ids.count; i++)
    found |= codes[i] = strstr(model->codes[i].name, wanted) != NULL;
  for (uint32_t i = 1; i < model->stack_ids.count; i++) {
    const struct model_frame *frame = model_stack_frame(model, i);
    stacks[i] = stacks[model->callers[i]] || functions[frame->function] || codes[frame->code];
  }
  if (!found)
    view_fail(
        view, VMSCOPE_NOT_FOUND,
        "no function or code has '%s' in its name; the views 'functions' and 'code' list them",
        wanted);
  describe(view, "name", wanted);
  return stacks;
}

static void choose_time(struct view *view, const char *filter, uint64_t *time) {
  double seconds = -1;
  if (!view_number(view, filter, 0, MAX_SECONDS, &seconds) || seconds < 0) return;
  uint64_t moment = view->model->origin + (uint64_t)llround(seconds * SECOND);
  *time = moment > INT64_MAX ? INT64_MAX : moment;
  view->selection.timed = true;
  describe(view, filter, pool_format(&view->pool, "%.6g s", seconds));
}

static void choose_tallies(struct view *view) {
  const struct model *model = view->model;
  struct selection *selection = &view->selection;
  selection->processes = choose_tasks(view, "process", &model->process_ids, process_at);
  const bool *threads = choose_tasks(view, "thread", &model->thread_ids, thread_at);
  const bool *label_sets = choose_label_sets(view);
  uint32_t category = choose_category(view);
  const bool *stacks = choose_stacks(view);
  if (!selection->description.size) return;
  bool *chosen = POOL_ARRAY(&view->pool, bool, model->tally_ids.count);
  if (!view_ok(view)) return;
  for (uint32_t i = 1; i < model->tally_ids.count; i++) {
    struct model_tally tally = model->tallies[i];
    chosen[i] =
        (!selection->processes || selection->processes[model->threads[tally.thread].process]) &&
        (!threads || threads[tally.thread]) && (!label_sets || label_sets[tally.labels]) &&
        (!category || tally.category == category) && (!stacks || stacks[tally.stack]);
  }
  selection->tallies = chosen;
}

/* ---- Samples ---- */

struct sample_reader {
  struct view *view;
  samples_visitor *visit;
  void *context;
  uint64_t weight; /* of all that were passed on */
};

static void read_batch(struct sample_reader *reader, uint64_t time, struct text packed) {
  struct model *model = reader->view->model;
  const struct selection selection = reader->view->selection;
  struct selected_sample samples[SAMPLES_AT_A_TIME];
  struct cursor cursor = cursor_over(packed.data, packed.size);
  struct packed_sample sample = {.time = time};
  while (cursor.left) {
    size_t count = 0;
    while (cursor.left && count < SAMPLES_AT_A_TIME) {
      uint32_t tally =
          batch_unpack(&cursor, &sample) ? ids_find(&model->tally_ids, (int64_t)sample.tally) : 0;
      if (!tally || sample.weight > INT64_MAX - reader->weight) {
        model_damaged(model, "a batch of samples makes no sense");
        return;
      }
      if (sample.time < selection.from || sample.time >= selection.to) continue;
      if (selection.tallies && !selection.tallies[tally]) continue;
      reader->weight += sample.weight;
      samples[count++] = (struct selected_sample){sample.time, sample.weight, tally};
    }
    reader->visit(reader->context, samples, count);
  }
}

bool selection_read_samples(struct view *view, const uint64_t *before, samples_visitor *visit,
                            void *context) {
  struct sample_reader reader = {view, visit, context, 0};
  /* Each blob is fetched by a query of its own, so that SQLite's sorter does not copy them all. */
  struct table_reading batches =
      READING(view->model,
              "SELECT id, first_time FROM batch"
              " WHERE last_time >= ?1 AND first_time < ?2 ORDER BY 2, 1",
              (int64_t)view->selection.from, (int64_t)view->selection.to);
  while (reading_next(&batches) && field_number(batches.fields[1]) < *before) {
    struct table_reading batch = READING(view->model, "SELECT samples FROM batch WHERE id = ?1",
                                         sqlite3_value_int64(batches.fields[0]));
    if (reading_next(&batch))
      read_batch(&reader, field_number(batches.fields[1]), field_bytes(batch.fields[0]));
    reading_end(&batch);
  }
  reading_end(&batches);
  return view_ok(view);
}

static void add_to_amounts(void *context, const struct selected_sample *samples, size_t count) {
  struct amount *amounts = context;
  for (size_t i = 0; i < count; i++)
    amount_add(&amounts[samples[i].tally], (struct amount){1, samples[i].weight});
}

static void add_up(struct view *view) {
  const struct model *model = view->model;
  struct selection *selection = &view->selection;
  selection->amounts = model->amounts;
  selection->whole = model->whole;
  if (!selection->timed && !selection->tallies) return;
  struct amount *amounts = POOL_ARRAY(&view->pool, struct amount, model->tally_ids.count);
  if (!amounts) return;
  if (selection->timed) selection_read_samples(view, &selection->to, add_to_amounts, amounts);
  selection->amounts = amounts;
  selection->whole = (struct amount){0};
  for (uint32_t i = 1; i < model->tally_ids.count; i++) {
    if (!selection->timed && selection->tallies[i]) amounts[i] = model->amounts[i];
    amount_add(&selection->whole, amounts[i]);
  }
}

bool selection_make(struct view *view) {
  struct selection *selection = &view->selection;
  view->rows_left = selection->to = INT64_MAX;
  view_integer(view, "limit", 0, INT64_MAX, &view->rows_left);
  choose_tallies(view);
  choose_time(view, "from", &selection->from);
  choose_time(view, "to", &selection->to);
  if (selection->from > selection->to)
    view_fail(view, VMSCOPE_INVALID, "from (%s) lies after to (%s)",
              query_get(&view->query, "from"), query_get(&view->query, "to"));
  if (view_ok(view)) add_up(view);
  selection_append_filters(&view->query, "", &view->filters);
  return view_ok(view);
}
