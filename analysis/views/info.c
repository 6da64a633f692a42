/* What was recorded, how and at what cost; and the notes on that which every view carries. */
#include "analysis/views/views.h"

#include "analysis/views/code_groups.h"
#include "analysis/views/database.h"
#include "analysis/views/gaps.h"
#include "protocol/base/clock.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

enum { MAX_NOTES = 32, MAX_PROPERTIES = 64, MAX_PROPERTY_NAME = 48 };

/* Unseen time gets a note from this share on, unless it is only what any short run has. */
static const double NOTABLE_UNSEEN_PERCENT = 3;
enum { NOTABLE_UNSEEN_PERIODS = 20 };

/* Likewise our cost, in a run of at least a second: a shorter one is mostly starting and ending. */
static const double NOTABLE_COST_PERCENT = 5;

/* The totals of the selected processes. */
struct run_summary {
  struct totals totals; /* `rate` and `elapsed` are the greatest, the others sums */
  uint64_t stored, unseen;
  uint32_t processes;
  bool modes[MODE_WALL + 1];
  const struct model_process *first;
};

static void add_saturating(uint64_t *sum, uint64_t more) {
  *sum = more > INT64_MAX - *sum ? INT64_MAX : *sum + more;
}

/* A number that belongs to no one process, and so is 0 if some are selected. */
static uint64_t of_whole_run(const struct view *view, const char *question) {
  if (view->selection.processes) return 0;
  struct table_reading reading = reading_begin(view->model, question, NULL);
  uint64_t number = reading_next(&reading) ? field_number(reading.fields[0]) : 0;
  reading_end(&reading);
  return number;
}
#define OF_WHOLE_RUN(view, key)                                                                    \
  of_whole_run(view, "SELECT total(DISTINCT value) FROM property WHERE key = '" key "'")

static struct run_summary summarize(const struct view *view) {
  const struct model *model = view->model;
  struct run_summary summary = {.first = model->processes};
  struct totals *sum = &summary.totals;
  for (uint32_t i = 1; i < model->process_ids.count; i++) {
    if (view->selection.processes && !view->selection.processes[i]) continue;
    const struct model_process *process = &model->processes[i];
    const struct totals *totals = &process->totals;
    if (!summary.processes++ || process->started < summary.first->started) summary.first = process;
    if (totals->rate) summary.modes[totals->mode == MODE_WALL] = true;
    if (totals->rate > sum->rate) sum->rate = totals->rate;
    if (totals->elapsed > sum->elapsed) sum->elapsed = totals->elapsed;
    sum->triggers |= totals->triggers;
    add_saturating(&sum->taken, totals->taken);
    add_saturating(&sum->lost, totals->lost);
    add_saturating(&sum->lost_records, totals->lost_records);
    add_saturating(&sum->discarded, totals->discarded);
    add_saturating(&sum->cpu, totals->cpu);
    add_saturating(&sum->cost, totals->cost);
    add_saturating(&summary.stored, process->stored);
    add_saturating(&sum->seen, totals->seen);
  }
  add_saturating(&sum->cpu, OF_WHOLE_RUN(view, "streamless_cpu"));
  /* Computed from the sums, since a short process's one sample may stand for more than its time. */
  summary.unseen = sum->cpu > sum->seen ? sum->cpu - sum->seen : 0;
  return summary;
}

/* In the selected processes; without that filter, in the collector too. */
static uint64_t whole_cost(struct view *view, const struct totals *totals) {
  uint64_t cost = totals->cost;
  add_saturating(&cost, OF_WHOLE_RUN(view, "collector_cost"));
  return cost;
}

/* What the cost is a share of. A program that mostly waits has next to no CPU time. */
static uint64_t run_time(const struct totals *totals) {
  return totals->cpu > totals->elapsed ? totals->cpu : totals->elapsed;
}

/* ---- Notes ---- */

/* The collector's part is left out: in a short run it is mostly the reading of symbols, which
 * neither holds up the program nor falls with the rate. */
static void note_cost(struct view *view, const struct totals *totals) {
  double share = percent_of(totals->cost, run_time(totals));
  if (run_time(totals) >= SECOND && share > NOTABLE_COST_PERCENT)
    rows_add_note(view->rows,
                  "Profiling cost %.2f s of CPU time inside the program, %.1f%% of the run, and may"
                  " have slowed it. A lower rate or a budget costs less.",
                  seconds_of(totals->cost), share);
}

/* The recorder has notes of its own on the causes that it knows. */
static void note_unseen(struct view *view, const struct run_summary *summary) {
  const struct totals *totals = &summary->totals;
  double share = percent_of(summary->unseen, totals->cpu);
  double period =
      totals->taken && totals->seen ? seconds_of(totals->seen) / (double)totals->taken : 0;
  if (totals->rate && period * (double)totals->rate < 1) period = 1 / (double)totals->rate;
  if (totals->rate && share > NOTABLE_UNSEEN_PERCENT &&
      seconds_of(summary->unseen) > period * NOTABLE_UNSEEN_PERIODS)
    rows_add_note(view->rows, "%.1f%% of the CPU time (%.2f s) is in no sample.%s", share,
                  seconds_of(summary->unseen),
                  share > 50 ? " The shares are only of the rest." : "");
}

static void note_few_samples(struct view *view) {
  uint64_t samples = view->basis ?: view->selection.whole.samples;
  if (samples && samples < FEW_SAMPLES)
    rows_add_note(view->rows,
                  "These shares rest on only %" PRIu64
                  " sample%s, too few to trust. A longer run or"
                  " a higher rate gives more.",
                  samples, samples == 1 ? "" : "s");
}

static void note_why_empty(struct view *view, const struct run_summary *summary) {
  const struct totals *totals = &summary->totals;
  const char *reason;
  if (view->model->whole.samples)
    reason = "none of the profile's samples passes the filters";
  else if (!summary->processes)
    reason = "no process reported";
  else if (!totals->rate)
    reason = "sampling was never started";
  else if (totals->discarded)
    reason = "those taken were cleared, or were too old to keep";
  else if (totals->lost)
    reason = "all those taken were lost";
  else if (summary->modes[MODE_WALL])
    reason = "sampling was on too briefly; try a longer run or a higher rate";
  else
    reason = pool_format(&view->pool,
                         "the program used %.3f s of CPU time while sampling was on at %" PRIu64
                         " Hz. Try a longer run, a higher rate, or wall mode if it mostly waits",
                         seconds_of(totals->cpu), totals->rate);
  rows_add_note(view->rows, "No samples: %s.", reason);
}

/* Hints need the stacks, which take long to load, and which these views do without. */
static bool wants_hints(const struct view *view) {
  static const char *const stackless[] = {"threads",  "processes", "labels",
                                          "timeline", "events",    "mappings"};
  for (size_t i = 0; view->name && i < sizeof stackless / sizeof *stackless; i++)
    if (strcmp(view->name, stackless[i]) == 0) return false;
  if (!view->name || strcmp(view->name, "categories") != 0) return true;
  const struct model *model = view->model;
  uint64_t unknown = 0;
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    if (model->tallies[i].category == CATEGORY_UNKNOWN)
      unknown += view->selection.amounts[i].weight;
  return view_percent(view, unknown) > NOTABLE_MISSING_PERCENT;
}

void view_add_common_notes(struct view *view) {
  if (!view_ok(view)) return;
  struct run_summary summary = summarize(view);
  const struct totals *totals = &summary.totals;
  const struct selection *selection = &view->selection;
  if (view->caveat) rows_add_note(view->rows, "%s", view->caveat);
  if (!selection->whole.samples)
    note_why_empty(view, &summary);
  else if (selection->whole.samples < view->model->whole.samples)
    rows_add_note(view->rows, "The filters leave %.1f%% of the profile; shares count only that.",
                  percent_of(selection->whole.weight, view->model->whole.weight));
  note_few_samples(view);
  if (totals->lost)
    rows_add_note(view->rows,
                  "%" PRIu64 " of %" PRIu64 " samples (%.1f%%) were lost for lack of room, so"
                  " shares may be off. A lower rate loses fewer.",
                  totals->lost, totals->taken, percent_of(totals->lost, totals->taken));
  if (totals->lost_records)
    rows_add_note(view->rows,
                  "%" PRIu64 " reports of code or names were lost for lack of room, so some samples"
                  " may be unknown or misnamed.",
                  totals->lost_records);
  note_unseen(view, &summary);
  note_cost(view, totals);
  if (summary.modes[MODE_CPU] && summary.modes[MODE_WALL])
    rows_add_note(view->rows, "This profile mixes CPU time and wall time.");
  if (wants_hints(view)) view_add_hints(view);

  struct table_reading notes = READING(
      view->model, "SELECT text FROM note GROUP BY text ORDER BY min(process), min(key) LIMIT ?1",
      MAX_NOTES + 1);
  for (size_t count = 0; reading_next(&notes); count++) {
    const char *text = field_string(notes.fields[0], &view->pool);
    if (count == MAX_NOTES) text = "There are more notes than these.";
    if (text) rows_add_note(view->rows, "%s", text);
  }
}

/* ---- The view ---- */

/* Rows outlive their profile and do not copy the names of their columns, so those that come from a
 * file are kept here. NULL for a name that is unfit for a column, or when there is no more room. */
static const char *intern_column_name(const char *name) {
  static char names[4 * MAX_PROPERTIES][MAX_PROPERTY_NAME];
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
  if (!size || name[size] || size >= MAX_PROPERTY_NAME) return NULL;
  const char *kept = NULL;
  pthread_mutex_lock(&lock);
  for (size_t i = 0; !kept && i < sizeof names / sizeof *names; i++) {
    if (!names[i][0]) memcpy(names[i], name, size);
    if (strcmp(names[i], name) == 0) kept = names[i];
  }
  pthread_mutex_unlock(&lock);
  return kept;
}

static const struct column INFO_COLUMNS[] = {{"command", "text"},
                                             {"vm", "text"},
                                             {"started", "text"},
                                             {"processes", "count"},
                                             {"threads", "count"},
                                             {"mode", "text"},
                                             {"trigger", "text"},
                                             {"rate", "count"},
                                             {"rate_reached", "count"},
                                             {"samples", "count"},
                                             {"lost", "count"},
                                             {"discarded", "count"},
                                             {"taken", "count"},
                                             {"lost_records", "count"},
                                             {"elapsed_seconds", "seconds"},
                                             {"cpu_seconds", "seconds"},
                                             {"unseen_seconds", "seconds"},
                                             {"cost_seconds", "seconds"},
                                             {"cost_percent", "percent"},
                                             {"whole_stacks_percent", "percent"},
                                             {"exact_lines", "number"},
                                             {"origin_seconds", "hidden"}};
enum { INFO_COLUMN_COUNT = sizeof INFO_COLUMNS / sizeof *INFO_COLUMNS };

struct info_properties {
  struct column columns[INFO_COLUMN_COUNT + MAX_PROPERTIES];
  const char *values[INFO_COLUMN_COUNT + MAX_PROPERTIES];
  size_t count;
};

static size_t find_property(const struct info_properties *properties, const char *name) {
  size_t at = 0;
  while (at < properties->count && strcmp(properties->columns[at].name, name) != 0) at++;
  return at;
}

static const char *property(const struct info_properties *properties, const char *name) {
  return properties->values[find_property(properties, name)];
}

static void read_properties(struct view *view, struct info_properties *properties) {
  memcpy(properties->columns, INFO_COLUMNS, sizeof INFO_COLUMNS);
  properties->count = INFO_COLUMN_COUNT;
  struct table_reading reading = reading_begin(
      view->model,
      "SELECT key, group_concat(value, ', ')"
      " FROM (SELECT DISTINCT key, value FROM property"
      " WHERE key NOT IN ('collector_cost', 'dated_moment', 'streamless_cpu') ORDER BY 1, 2)"
      " GROUP BY key ORDER BY key",
      NULL);
  while (reading_next(&reading)) {
    const char *name = pool_string(&view->pool, field_bytes(reading.fields[0]));
    size_t at = find_property(properties, name);
    if (at == properties->count) {
      name = at < INFO_COLUMN_COUNT + MAX_PROPERTIES ? intern_column_name(name) : NULL;
      if (!name) continue;
      properties->columns[properties->count++] = (struct column){name, "text"};
    }
    properties->values[at] = field_string(reading.fields[1], &view->pool);
  }
}

static void add_date(struct view *view, uint64_t real_time) {
  time_t moment = (time_t)(real_time / SECOND);
  struct tm date;
  char text[32];
  bool known = real_time && gmtime_r(&moment, &date) &&
               strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S UTC", &date);
  rows_add_string(view->rows, known ? text : NULL);
}

/* A thread has a row for each of its names. */
static void add_sampled_threads(struct view *view) {
  const struct model *model = view->model;
  struct map sampled = {0};
  for (uint32_t i = 1; i < model->tally_ids.count; i++) {
    if (!view->selection.amounts[i].samples) continue;
    const struct model_thread *thread = &model->threads[model->tallies[i].thread];
    uint64_t key = pair(thread->process, (uint32_t)thread->tid);
    pool_put(&view->pool, &sampled, key, true);
  }
  rows_add_integer(view->rows, (int64_t)sampled.count);
  map_free(&sampled);
}

static void add_whole_stacks(struct view *view) {
  const struct model *model = view->model;
  bool *cut = POOL_ARRAY(&view->pool, bool, model->stack_ids.count);
  uint64_t whole = 0;
  for (uint32_t i = 1; cut && i < model->stack_ids.count; i++)
    cut[i] = cut[model->callers[i]] || model_stack_frame(model, i)->function == model->cut;
  for (uint32_t i = 1; cut && i < model->tally_ids.count; i++)
    if (!cut[model->tallies[i].stack]) whole += view->selection.amounts[i].samples;
  uint64_t all = view->selection.whole.samples;
  view_add_if(view, all, percent_of(whole, all));
}

/* Samples per second of CPU time, or in wall mode per second of a thread's life. */
static void add_rate_reached(struct view *view, const struct run_summary *summary) {
  struct amount amount = summary->modes[MODE_WALL]
                             ? view->selection.whole
                             : (struct amount){summary->totals.taken, summary->totals.cpu};
  double rate = amount.weight ? (double)amount.samples / seconds_of(amount.weight) : -1;
  if (rate >= 0 && rate < INT32_MAX)
    rows_add_integer(view->rows, (int64_t)(rate + 0.5));
  else
    rows_add_nothing(view->rows);
}

void show_info(struct view *view) {
  static const char *const modes[] = {NULL, "cpu", "wall", "cpu, wall"};
  struct info_properties properties = {0};
  read_properties(view, &properties);
  if (!model_load_stacks(view->model)) return;
  struct run_summary summary = summarize(view);
  const struct totals *totals = &summary.totals;
  uint64_t cost = whole_cost(view, totals);

  view_begin(view, properties.columns, properties.count, view->model->profile->name);
  if (!view_take_row(view)) return;
  vmscope_rows *rows = view->rows;
  const char *command = property(&properties, "command");
  rows_add_string(rows, command && !view->selection.processes ? command : summary.first->command);
  rows_add_string(rows, property(&properties, "vm"));
  add_date(view, summary.first->started_real);
  rows_add_integer(rows, summary.processes);
  add_sampled_threads(view);
  rows_add_string(rows, modes[summary.modes[MODE_CPU] + 2 * summary.modes[MODE_WALL]]);
  rows_add_string(rows, trigger_names(totals->triggers));
  view_add_known(view, totals->rate);
  add_rate_reached(view, &summary);
  rows_add_integer(rows, (int64_t)view->selection.whole.samples);
  rows_add_integer(rows, (int64_t)totals->lost);
  rows_add_integer(rows, (int64_t)totals->discarded);
  rows_add_integer(rows, (int64_t)totals->taken);
  rows_add_integer(rows, (int64_t)totals->lost_records);
  rows_add_double(rows, seconds_of(totals->elapsed));
  rows_add_double(rows, seconds_of(totals->cpu));
  rows_add_double(rows, seconds_of(summary.unseen));
  rows_add_double(rows, seconds_of(cost));
  view_add_if(view, run_time(totals), percent_of(cost, run_time(totals)));
  add_whole_stacks(view);
  const char *exact_lines = property(&properties, "exact_lines");
  rows_add_integer(rows, exact_lines && strchr(exact_lines, '1'));
  rows_add_double(rows, seconds_of(view->model->origin));
  for (size_t i = INFO_COLUMN_COUNT; i < properties.count; i++)
    rows_add_string(rows, properties.values[i]);
  /* A host gives the unnamed code of its VM a purpose. */
  if (!property(&properties, "vm") && view->selection.whole.samples >= FEW_SAMPLES)
    note_debug_symbols(view, 0);
}
