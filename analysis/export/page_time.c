/* The page's samples: for each period of the timeline, what each tally had in it. The page adds
 * these up, so that its reader can narrow everything to a time. */
#include "analysis/export/page.h"
#include "analysis/views/selection.h"
#include "protocol/base/cells.h"
#include "protocol/base/clock.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum {
  MAX_PERIODS = 240,
  MIN_PERIOD_SAMPLES = 12, /* on average; fewer would make the timeline noise */
  MAX_ENTRIES = 1000000,   /* beyond these, neighbouring periods are joined */
  MIN_PERIODS = 15,
  MICROSECOND_WEIGHT = 1000
};

struct period_entry {
  uint32_t period, tally;
  struct amount amount;
};

struct periods {
  struct export_job *export;
  uint64_t start, width, count;
  uint32_t joined; /* how many of the timeline's periods make one of the entries' */
  struct buffer entries;
  struct map indexes; /* a period and a tally -> the index of their entry, plus one */
  uint64_t samples;   /* read so far */
};

static struct period_entry *entries_of(const struct periods *periods, size_t *count) {
  *count = periods->entries.size / sizeof(struct period_entry);
  return (struct period_entry *)periods->entries.data;
}

static void add_entry(struct periods *periods, struct period_entry entry) {
  size_t count;
  struct period_entry *entries = entries_of(periods, &count);
  uint64_t key = pair(entry.period, entry.tally), index = map_get(&periods->indexes, key);
  if (index) {
    amount_add(&entries[index - 1].amount, entry.amount);
    return;
  }
  buffer_add(&periods->entries, &entry, sizeof entry);
  if (periods->entries.failed || !map_put(&periods->indexes, key, count + 1))
    periods->export->view->pool.failed = true;
}

static void join_neighbours(struct periods *periods) {
  size_t count;
  const struct period_entry *entries = entries_of(periods, &count);
  struct buffer old = periods->entries;
  periods->entries = (struct buffer){0};
  map_free(&periods->indexes);
  periods->joined *= 2;
  for (size_t i = 0; i < count; i++)
    add_entry(periods,
              (struct period_entry){entries[i].period / 2, entries[i].tally, entries[i].amount});
  buffer_free(&old);
}

static void add_samples(void *context, const struct selected_sample *samples, size_t count) {
  struct periods *periods = context;
  struct view *view = periods->export->view;
  for (size_t i = 0; i < count && !view->pool.failed; i++) {
    uint64_t time = samples[i].time, period = 0;
    if (time > periods->start) period = (time - periods->start) / periods->width;
    if (period >= periods->count) period = periods->count - 1;
    add_entry(periods, (struct period_entry){(uint32_t)period / periods->joined,
                                             samples[i].tally,
                                             {1, samples[i].weight}});
  }
  if (periods->indexes.count > MAX_ENTRIES && periods->count / periods->joined > MIN_PERIODS)
    join_neighbours(periods);
  periods->samples += count;
  export_progress(periods->export, "reading samples", periods->samples,
                  view->selection.whole.samples + 1);
}

static int compare_entries(const void *left, const void *right) {
  const struct period_entry *a = left, *b = right;
  return COMPARE(a->period, b->period) ?: COMPARE(a->tally, b->tally);
}

/* The view `timeline` chooses the periods, and counts what the JIT did in each. */
static void write_timeline(struct page *page, struct periods *periods) {
  struct view *view = page->export->view;
  uint64_t wanted = view->selection.whole.samples / MIN_PERIOD_SAMPLES + 1;
  struct view scratch = export_scratch(page->export);
  if (wanted > MAX_PERIODS) wanted = MAX_PERIODS;
  scratch.query = (struct query){
      .count = 1, .parameters = {{"buckets", pool_format(&view->pool, "%" PRIu64, wanted)}}};
  for (size_t i = 0; i < view->query.count && scratch.query.count < QUERY_MAX_PARAMETERS; i++)
    scratch.query.parameters[scratch.query.count++] = view->query.parameters[i];
  show_timeline(&scratch);
  if (export_scratch_rows(&scratch)) {
    double from = cell_number(scratch.rows, 0, "from"), to = cell_number(scratch.rows, 0, "to");
    periods->start = page->model->origin + (uint64_t)llround(from * SECOND);
    periods->width = (uint64_t)llround(fmax((to - from) * SECOND, 1));
    periods->count = vmscope_rows_count(scratch.rows);
    page_key(page, "timeline");
    page_rows(page, scratch.rows, NULL);
  }
  export_scratch_end(&scratch);
}

void page_write_time(struct page *page) {
  struct view *view = page->export->view;
  struct periods periods = {page->export, .joined = 1};
  write_timeline(page, &periods);
  if (periods.count) selection_read_samples(view, &view->selection.to, add_samples, &periods);
  size_t count;
  struct period_entry *entries = entries_of(&periods, &count);
  if (count) qsort(entries, count, sizeof *entries, compare_entries);
  export_progress(page->export, "writing samples", 0, 1);
  page_key(page, "joined");
  page_integer(page, periods.joined);
  page_open(page, "entries", "{");
  PAGE_COLUMN(page, "period", i, count, entries[i].period);
  PAGE_COLUMN(page, "tally", i, count, entries[i].tally);
  PAGE_COLUMN(page, "samples", i, count, entries[i].amount.samples);
  PAGE_COLUMN(page, "weight", i, count,
              (entries[i].amount.weight + MICROSECOND_WEIGHT / 2) / MICROSECOND_WEIGHT);
  page_close(page, "}");
  buffer_free(&periods.entries);
  map_free(&periods.indexes);
}
