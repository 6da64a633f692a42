/* The rankings that need no stacks: categories, threads, processes and labels. */
#include "analysis/views/ranking.h"

#include <inttypes.h>

static uint32_t category_of(const struct ranking *ranking, uint32_t tally) {
  return ranking->model->tallies[tally].category;
}

void show_categories(struct view *view) {
  static const struct column columns[] = {RANK_COLUMNS("hidden", "hidden"), {"key", "hidden"}};
  struct ranking ranking = {.key_count = CATEGORY_COUNT, .self_key = category_of};
  if (!ranking_count(view, &ranking)) return;
  VIEW_BEGIN(view, columns, "Categories");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    const char *name = category_name((*rank)->key);
    rank_add_cells(view, *rank, name, NULL, 0);
    view_add_query(view, view_query(view, "code", "category", name), "category");
  }
}

/* A tid or pid may have been used twice, so the key names the row itself. */
static void add_task_key(struct view *view, const char *filter, int64_t id) {
  if (id)
    view_add_query(view, pool_format(&view->pool, "functions?%s=#%" PRId64, filter, id), filter);
  else
    rows_add_nothing(view->rows);
}

static uint32_t thread_of(const struct ranking *ranking, uint32_t tally) {
  return ranking->model->tallies[tally].thread;
}

void show_threads(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "text"), {"tid", "number"}, {"pid", "number"}, {"key", "hidden"}};
  const struct model *model = view->model;
  struct ranking ranking = {.key_count = model->thread_ids.count, .self_key = thread_of};
  if (!ranking_count(view, &ranking)) return;
  VIEW_BEGIN(view, columns, "Threads");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    const struct model_thread *thread = &model->threads[(*rank)->key];
    rank_add_cells(view, *rank, thread->name, NULL, 0);
    view_add_known(view, (uint64_t)thread->tid);
    view_add_known(view, (uint64_t)model->processes[thread->process].pid);
    add_task_key(view, "thread", model->thread_ids.of[(*rank)->key]);
  }
}

static uint32_t process_of(const struct ranking *ranking, uint32_t tally) {
  return ranking->model->threads[thread_of(ranking, tally)].process;
}

void show_processes(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "hidden"), {"pid", "number"},   {"parent_pid", "number"},
      {"started", "seconds"},           {"command", "text"}, {"key", "hidden"}};
  const struct model *model = view->model;
  struct ranking ranking = {.key_count = model->process_ids.count, .self_key = process_of};
  if (!ranking_count(view, &ranking)) return;
  for (uint32_t i = 1; !model->whole.samples && i < model->process_ids.count; i++)
    if (!view->selection.processes || view->selection.processes[i]) ranking_get(&ranking, i);
  VIEW_BEGIN(view, columns, "Processes");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    const struct model_process *process = &model->processes[(*rank)->key];
    rank_add_cells(view, *rank, process->name, NULL, 0);
    view_add_known(view, (uint64_t)process->pid);
    view_add_known(view, (uint64_t)process->parent_pid);
    view_add_time(view, process->started);
    rows_add_string(view->rows, process->command);
    add_task_key(view, "process", model->process_ids.of[(*rank)->key]);
  }
}

/* For each label, the first with the same text, since several sets may have it. */
static const uint32_t *first_equal_labels(struct view *view) {
  const struct model *model = view->model;
  uint32_t *first = POOL_ARRAY(&view->pool, uint32_t, model->label_count);
  struct map seen = {0};
  for (uint32_t i = 0; first && i < model->label_count; i++)
    first[i] = pool_intern(&view->pool, &seen, hash_string(0, model->labels[i].name), i + 1) - 1;
  map_free(&seen);
  return first;
}

static uint32_t label_set_of(const struct ranking *ranking, uint32_t tally) {
  return ranking->model->tallies[tally].labels;
}

static void add_rank(struct ranking *ranking, uint32_t key, const struct rank *more) {
  if (more->self.samples) rank_add_self(ranking_get(ranking, key), more);
}

void show_labels(struct view *view) {
  static const struct column columns[] = {RANK_COLUMNS("hidden", "text"), {"key", "hidden"}};
  const struct model *model = view->model;
  const uint32_t unlabelled = model->label_count;
  const uint32_t *first = first_equal_labels(view);
  struct ranking sets = {.key_count = model->label_set_ids.count, .self_key = label_set_of};
  struct ranking ranking = {.key_count = unlabelled + 1};
  if (!ranking_count(view, &sets) || !ranking_count(view, &ranking)) return;
  add_rank(&ranking, unlabelled, ranking_find(&sets, 0));
  for (uint32_t i = 0; i < model->label_count; i++)
    add_rank(&ranking, first[i], ranking_find(&sets, model->labels[i].set));

  VIEW_BEGIN(view, columns, "Labels");
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_SELF); *rank; rank++) {
    const char *name = (*rank)->key == unlabelled ? NULL : model->labels[(*rank)->key].name;
    rank_add_cells(view, *rank, name ? name : "(no label)", NULL, 0);
    if (name)
      view_add_query(view, view_query(view, "functions", "label", name), "");
    else
      rows_add_nothing(view->rows);
  }
  if (model->label_count >= model->label_set_ids.count)
    rows_add_note(view->rows, "A sample with several labels counts for each of them.");
}
