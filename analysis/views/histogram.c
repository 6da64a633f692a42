/* Samples over a range of addresses. */
#include "analysis/views/database.h"
#include "analysis/views/selection.h"

#include <inttypes.h>

enum { DEFAULT_BUCKETS = 32, MAX_BUCKETS = 10000 };
static const uint64_t NOWHERE = UINT64_MAX;

struct bucket {
  struct amount self;
  uint64_t lowest, highest; /* of its samples' addresses */
  uint32_t code;            /* the hottest in it */
  uint64_t code_weight;
  uint64_t offset; /* of a sample in that code */
};

struct histogram {
  struct view *view;
  uint32_t code;       /* if the histogram is of one */
  uint64_t *addresses; /* by tally; NOWHERE for those left out */
  uint64_t start, end, width;
  bool reloaded; /* a library lay at several addresses in one process */
};

/* A process and a library -> where that was last loaded: its bias, times two, plus one. */
static void read_biases(struct histogram *histogram, struct map *biases) {
  struct model *model = histogram->view->model;
  struct table_reading reading =
      reading_begin(model, "SELECT process, library, bias FROM mapping ORDER BY loaded", NULL);
  while (reading_next(&reading)) {
    uint64_t key = pair(field_index(reading.fields[0], &model->process_ids),
                        field_index(reading.fields[1], &model->library_ids));
    uint64_t value = field_number(reading.fields[2]) << 1 | 1;
    histogram->reloaded |= map_get(biases, key) && map_get(biases, key) != value;
    pool_put(&histogram->view->pool, biases, key, value);
  }
}

/* Within one piece of code, addresses are those of its listing; else they are those in memory. */
static void place_tallies(struct histogram *histogram) {
  const struct view *view = histogram->view;
  const struct model *model = view->model;
  struct map biases = {0};
  if (!histogram->code) read_biases(histogram, &biases);
  for (uint32_t tally = 1; tally < model->tally_ids.count; tally++) {
    histogram->addresses[tally] = NOWHERE;
    if (!view->selection.amounts[tally].samples) continue;
    const struct model_frame *frame = model_first_frame(model, tally);
    if (histogram->code && frame->code != histogram->code) continue;
    const struct model_code *code = &model->codes[frame->code];
    uint64_t address = code->address + frame->offset;
    uint32_t process = model->threads[model->tallies[tally].thread].process;
    if (code->library) address += map_get(&biases, pair(process, code->library)) >> 1;
    if ((address || frame->code) && address < INT64_MAX) histogram->addresses[tally] = address;
  }
  map_free(&biases);
}

/* By default the range is the code, or else from the lowest sample to the highest. */
static bool choose_range(struct histogram *histogram, int64_t buckets) {
  struct view *view = histogram->view;
  const struct model_code *code = &view->model->codes[histogram->code];
  bool sized = code->size && code->address + code->size <= INT64_MAX;
  int64_t start = sized ? (int64_t)code->address : INT64_MAX;
  int64_t end = sized ? (int64_t)(code->address + code->size) : 0;
  for (uint32_t tally = 1; tally < view->model->tally_ids.count; tally++) {
    if (histogram->addresses[tally] == NOWHERE) continue;
    int64_t address = (int64_t)histogram->addresses[tally];
    if (address < start) start = address;
    if (address >= end) end = address + 1;
  }
  if (!view_integer(view, "start", 0, INT64_MAX, &start) ||
      !view_integer(view, "end", 0, INT64_MAX, &end))
    return false;
  if (start >= end && query_get(&view->query, "start") && query_get(&view->query, "end"))
    return view_fail(view, VMSCOPE_INVALID,
                     "start (0x%" PRIx64 ") must lie before end (0x%" PRIx64 ")", start, end);
  histogram->start = (uint64_t)start;
  histogram->end = (uint64_t)(end > start ? end : start);
  uint64_t size = histogram->end - histogram->start;
  histogram->width = size ? (size - 1) / (uint64_t)buckets + 1 : 1;
  return true;
}

static struct amount fill(struct histogram *histogram, struct bucket *buckets) {
  struct view *view = histogram->view;
  struct map weights = {0}; /* a bucket and code -> their weight plus one */
  struct amount whole = {0};
  for (uint32_t tally = 1; tally < view->model->tally_ids.count; tally++) {
    uint64_t address = histogram->addresses[tally];
    if (address < histogram->start || address >= histogram->end) continue;
    uint32_t index = (uint32_t)((address - histogram->start) / histogram->width);
    struct bucket *bucket = &buckets[index];
    struct amount amount = view->selection.amounts[tally];
    if (!bucket->self.samples || address < bucket->lowest) bucket->lowest = address;
    if (address > bucket->highest) bucket->highest = address;
    amount_add(&bucket->self, amount);
    amount_add(&whole, amount);
    const struct model_frame *frame = model_first_frame(view->model, tally);
    uint64_t weight = map_get(&weights, pair(index, frame->code));
    weight += amount.weight + !weight;
    pool_put(&view->pool, &weights, pair(index, frame->code), weight);
    if (weight <= bucket->code_weight) continue;
    bucket->code = frame->code;
    bucket->code_weight = weight;
    bucket->offset = frame->offset;
  }
  map_free(&weights);
  return whole;
}

/* Zooms to just the samples, as most of an address space is empty; or opens the one instruction. */
static void add_bucket_key(const struct histogram *histogram, const struct bucket *bucket) {
  struct view *view = histogram->view;
  const int64_t *ids = view->model->code_ids.of;
  if (!bucket->self.samples) {
    rows_add_nothing(view->rows);
    return;
  }
  if (bucket->lowest == bucket->highest) {
    view_add_key(view,
                 pool_format(&view->pool, "instructions?at=%" PRIu64 "&code=", bucket->offset),
                 ids[bucket->code]);
    return;
  }
  const char *range =
      pool_format(&view->pool, "histogram?start=0x%" PRIx64 "&end=0x%" PRIx64 "%s", bucket->lowest,
                  bucket->highest + 1, histogram->code ? "&code=" : "");
  if (histogram->code)
    view_add_key(view, range, ids[histogram->code]);
  else
    view_add_query(view, range, "");
}

void show_histogram(struct view *view) {
  static const struct column columns[] = {
      {"self_percent", "percent"}, {"self", "count"}, {"cumulative_percent", "percent"},
      {"start", "address"},        {"end", "hidden"}, {"name", "text"},
      {"focus", "hidden"},         {"key", "hidden"}};
  struct model *model = view->model;
  struct histogram histogram = {view,
                                .code = query_get(&view->query, "code") ? lookup_code(view) : 0};
  int64_t count = DEFAULT_BUCKETS;
  if (!view_integer(view, "buckets", 1, MAX_BUCKETS, &count) || !model_load_stacks(model)) return;
  histogram.addresses = POOL_ARRAY(&view->pool, uint64_t, model->tally_ids.count);
  struct bucket *buckets = POOL_ARRAY(&view->pool, struct bucket, (size_t)count);
  if (!view_ok(view)) return;
  place_tallies(&histogram);
  if (!choose_range(&histogram, count)) return;
  struct amount whole = fill(&histogram, buckets);

  const char *subject = histogram.code ? model->codes[histogram.code].name : "Addresses";
  if (histogram.start < histogram.end)
    subject =
        pool_format(&view->pool, "%s from 0x%" PRIx64 " to 0x%" PRIx64 ": %.1f%% of the time",
                    subject, histogram.start, histogram.end, view_percent(view, whole.weight));
  VIEW_BEGIN(view, columns, subject);
  const struct bucket *hottest = buckets;
  for (int64_t i = 1; i < count; i++)
    if (buckets[i].self.weight > hottest->self.weight) hottest = &buckets[i];
  uint64_t cumulative = 0;
  const struct bucket *bucket = buckets;
  for (uint64_t start = histogram.start; start < histogram.end && view_take_row(view); bucket++) {
    uint64_t end =
        histogram.end - start > histogram.width ? start + histogram.width : histogram.end;
    cumulative += bucket->self.weight;
    view_add_share(view, bucket->self, whole);
    rows_add_double(view->rows, percent_of(cumulative, whole.weight));
    rows_add_integer(view->rows, (int64_t)start);
    rows_add_integer(view->rows, (int64_t)end);
    rows_add_string(view->rows, bucket->self.samples ? model->codes[bucket->code].name : NULL);
    view_add_known(view, bucket == hottest);
    add_bucket_key(&histogram, bucket);
    start = end;
  }
  if (histogram.reloaded)
    rows_add_note(view->rows,
                  "A library that was loaded at several addresses is shown at its last.");
}
