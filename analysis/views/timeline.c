/* Samples over time, by category, beside what the JIT did. */
#include "analysis/views/database.h"
#include "analysis/views/selection.h"
#include "protocol/base/clock.h"

#include <inttypes.h>

enum { DEFAULT_BUCKETS = 20, MAX_BUCKETS = 10000 };

struct period {
  struct amount self;
  uint64_t by_category[CATEGORY_COUNT];
  int64_t compiles, flushes, aborts;
};

struct timeline {
  struct view *view;
  uint64_t start, end, width;
  struct period *periods;
  struct period outside; /* what falls in none */
};

static struct period *period_at(struct timeline *timeline, uint64_t time) {
  if (time < timeline->start || time >= timeline->end) return &timeline->outside;
  return &timeline->periods[(time - timeline->start) / timeline->width];
}

/* By default from the first sample to the last. */
static void choose_range(struct timeline *timeline, uint64_t count) {
  struct view *view = timeline->view;
  timeline->start = INT64_MAX;
  struct table_reading reading = reading_begin(
      view->model, "SELECT process, min(first_time), max(last_time) FROM batch GROUP BY 1", NULL);
  while (reading_next(&reading)) {
    const bool *processes = view->selection.processes;
    if (processes && !processes[field_index(reading.fields[0], &view->model->process_ids)])
      continue;
    uint64_t first = field_number(reading.fields[1]);
    uint64_t last = field_number(reading.fields[2]);
    if (first < timeline->start) timeline->start = first;
    if (last >= timeline->end) timeline->end = last + 1;
  }
  if (query_get(&view->query, "from")) timeline->start = view->selection.from;
  if (query_get(&view->query, "to")) timeline->end = view->selection.to;
  if (timeline->start < view->model->origin) timeline->start = view->model->origin;
  timeline->width =
      timeline->end > timeline->start ? (timeline->end - timeline->start - 1) / count + 1 : 1;
}

static void add_samples(void *context, const struct selected_sample *samples, size_t count) {
  struct timeline *timeline = context;
  const struct model_tally *tallies = timeline->view->model->tallies;
  for (size_t i = 0; i < count; i++) {
    struct period *period = period_at(timeline, samples[i].time);
    amount_add(&period->self, (struct amount){1, samples[i].weight});
    period->by_category[tallies[samples[i].tally].category] += samples[i].weight;
  }
}

static void add_event(void *context, sqlite3_value **fields) {
  struct timeline *timeline = context;
  const struct view *view = timeline->view;
  uint64_t time = field_number(fields[1]);
  if (!selection_has_event(&view->selection, field_index(fields[0], &view->model->process_ids),
                           time))
    return;
  period_at(timeline, time)->flushes += field_number(fields[2]) == EVENT_FLUSH;
  period_at(timeline, time)->aborts += field_number(fields[2]) == EVENT_ABORT;
}

static void add_compiles(struct timeline *timeline) {
  const struct model *model = timeline->view->model;
  for (uint32_t i = 1; i < model->code_ids.count; i++) {
    const struct model_code *code = &model->codes[i];
    if (model_is_generated(model, i) &&
        selection_has_event(&timeline->view->selection, code->process, code->born))
      period_at(timeline, code->born)->compiles++;
  }
}

/* Exact to the nanosecond, so that the key selects just the period's samples. */
static const char *seconds_text(struct view *view, uint64_t time) {
  time -= view->model->origin;
  return pool_format(&view->pool, "%" PRIu64 ".%09" PRIu64, time / SECOND, time % SECOND);
}

static void add_period_row(struct view *view, const struct period *period, uint64_t from,
                           uint64_t to) {
  rows_add_double(view->rows, (double)(from - view->model->origin) / SECOND);
  rows_add_double(view->rows, (double)(to - view->model->origin) / SECOND);
  view_add_share(view, period->self, view->selection.whole);
  for (size_t category = CATEGORY_JIT; category < CATEGORY_COUNT; category++)
    rows_add_double(view->rows, percent_of(period->by_category[category], period->self.weight));
  rows_add_integer(view->rows, period->compiles);
  rows_add_integer(view->rows, period->flushes);
  rows_add_integer(view->rows, period->aborts);
  const char *range =
      pool_format(&view->pool, "from=%s&to=%s", seconds_text(view, from), seconds_text(view, to));
  view_add_query(
      view,
      pool_format(&view->pool, "%s?%s", period->self.samples == 1 ? "samples" : "timeline", range),
      "from to");
}

static const char *shown_if(bool wanted, const char *style) { return wanted ? style : "hidden"; }

/* Hides the columns that would be next to nothing throughout, so that the rest fit on a screen. */
static void begin(struct view *view, const struct period *periods, size_t count) {
  struct period any = {0};
  for (const struct period *period = periods; period < periods + count; period++) {
    for (size_t i = 0; i < CATEGORY_COUNT; i++)
      any.by_category[i] |= percent_of(period->by_category[i], period->self.weight) >= 1;
    any.compiles |= period->compiles;
    any.flushes |= period->flushes;
    any.aborts |= period->aborts;
  }
  struct column columns[CATEGORY_COUNT + 7] = {
      {"from", "seconds"}, {"to", "hidden"}, {"self_percent", "hidden"}, {"self", "count"}};
  size_t at = 4;
  for (unsigned i = CATEGORY_JIT; i < CATEGORY_COUNT; i++)
    columns[at++] = (struct column){category_name(i), shown_if(any.by_category[i], "percent")};
  columns[at++] = (struct column){"compiles", shown_if(any.compiles, "count")};
  columns[at++] = (struct column){"flushes", shown_if(any.flushes, "count")};
  columns[at++] = (struct column){"aborts", shown_if(any.aborts, "count")};
  columns[at] = (struct column){"key", "hidden"};
  VIEW_BEGIN(view, columns, "Timeline");
}

void show_timeline(struct view *view) {
  int64_t count = DEFAULT_BUCKETS;
  if (!view_integer(view, "buckets", 1, MAX_BUCKETS, &count) || !model_load_names(view->model))
    return;
  struct timeline timeline = {view,
                              .periods = POOL_ARRAY(&view->pool, struct period, (size_t)count)};
  choose_range(&timeline, (uint64_t)count);
  if (!view_ok(view) || !selection_read_samples(view, &timeline.end, add_samples, &timeline) ||
      !model_scan(view->model, "SELECT scan(process, time, kind) FROM event", add_event, &timeline))
    return;
  add_compiles(&timeline);
  begin(view, timeline.periods, (size_t)count);
  const struct period *period = timeline.periods;
  for (uint64_t from = timeline.start; from < timeline.end && view_take_row(view); period++) {
    uint64_t to = timeline.end - from > timeline.width ? from + timeline.width : timeline.end;
    add_period_row(view, period, from, to);
    from = to;
  }
}
