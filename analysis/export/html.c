/* One web page that needs nothing else: the document, the data, and the scripts. */
#include "analysis/export/page.h"
#include "analysis/views/code_groups.h"
#include "analysis/views/line_index.h"
#include "analysis/views/selection.h"
#include "protocol/base/cells.h"
#include "protocol/base/clock.h"
#include "protocol/base/embed.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* ---- Names and stacks ---- */

/* Numbers are the model's indexes. What the filters left out has no name. */

enum { MAX_ABORTS = 2000 };

/* An array of the differences between neighbours, which compress better than the numbers. */
#define PAGE_COLUMN(page, key, index, count, number)                                               \
  do {                                                                                             \
    int64_t previous_ = 0;                                                                         \
    page_open(page, key, "[");                                                                     \
    for (size_t index = 0; (index) < (count); (index)++) {                                         \
      int64_t number_ = (int64_t)(number);                                                         \
      page_integer(page, number_ - previous_);                                                     \
      previous_ = number_;                                                                         \
    }                                                                                              \
    page_close(page, "]");                                                                         \
  } while (0)

static void put_string(struct page *page, const char *key, const char *string) {
  if (!string) return;
  page_key(page, key);
  page_string(page, string);
}

static void put_integer(struct page *page, const char *key, int64_t number) {
  page_key(page, key);
  page_integer(page, number);
}

/* Opens the next element of an array as an object, or else makes it null. */
static bool open_if(struct page *page, bool wanted) {
  if (wanted)
    page_open(page, NULL, "{");
  else
    page_null(page);
  return wanted;
}

static void put_view(struct page *page, const char *key, view_function *show, int64_t limit,
                     const char *without) {
  struct view scratch = export_scratch(page->export);
  scratch.rows_left = limit;
  show(&scratch);
  page_key(page, key);
  page_rows(page, export_scratch_rows(&scratch) ? scratch.rows : NULL, without);
  export_scratch_end(&scratch);
}

static void write_summary(struct page *page) {
  struct buffer *filters = &page->export->view->selection.description;
  put_string(page, "filters", buffer_string(filters));
  put_integer(page, "machinery", page->export->machinery);
  put_integer(page, "few", FEW_SAMPLES);
  put_string(page, "command", export_title(page->export));
  put_view(page, "info", show_info, 1, "command");
  put_view(page, "aborts", show_aborts, MAX_ABORTS, NULL);
  page_open(page, "categories", "[");
  for (uint32_t i = 0; i < CATEGORY_COUNT; i++) page_string(page, i ? category_name(i) : "");
  page_close(page, "]");
  page_open(page, "notes", "[");
  const char *note;
  for (size_t i = 0; (note = export_note(page->export, i)); i++) page_string(page, note);
  page_close(page, "]");
}

static void write_tasks(struct page *page) {
  const struct model *model = page->model;
  struct pool *pool = &page->export->view->pool;
  bool *has_thread = POOL_ARRAY(pool, bool, model->thread_ids.count);
  bool *has_set = POOL_ARRAY(pool, bool, model->label_set_ids.count);
  if (!view_ok(page->export->view)) return;
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    if (page->stacks.node_of_tally[i])
      has_thread[model->tallies[i].thread] = has_set[model->tallies[i].labels] = true;
  page_open(page, "threads", "[");
  for (uint32_t i = 0; i < model->thread_ids.count; i++) {
    if (!open_if(page, has_thread[i])) continue;
    const struct model_process *process = &model->processes[model->threads[i].process];
    put_string(page, "name", export_thread_name(page->export, i));
    put_integer(page, "tid", model->threads[i].tid);
    put_string(page, "process", export_program(page->export, model->threads[i].process));
    put_integer(page, "pid", process->pid);
    page_close(page, "}");
  }
  page_close(page, "]");
  page_open(page, "labels", "[");
  for (const struct model_label *label = model->labels; label < model->labels + model->label_count;
       label++) {
    if (!has_set[label->set]) continue;
    page_open(page, NULL, "{");
    put_string(page, "name", label->name);
    put_integer(page, "set", label->set);
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_functions(struct page *page) {
  const struct model *model = page->model;
  struct view *view = page->export->view;
  const uint64_t *uncertain = inlined_uncertain_weights(view, NULL);
  page_open(page, "functions", "[");
  for (uint32_t i = 0; uncertain && i < model->function_count; i++) {
    if (!open_if(page, page->has_function[i])) continue;
    const struct model_function *function = &model->functions[i];
    put_integer(page, "id", view_function_id(view, i));
    put_string(page, "name", function->name);
    put_string(page, "file", export_file(page->export, i));
    put_string(page, "shortFile", function->short_file);
    put_string(page, "library",
               function->library ? model->libraries[function->library].name : NULL);
    put_integer(page, "line", function->line);
    put_integer(page, "lastLine", function->last_line);
    put_integer(page, "source", function->source);
    put_integer(page, "part", page->source_parts[i]);
    page_key(page, "uncertain");
    page_value(page, (vmscope_value){VMSCOPE_DOUBLE, .as.real = view_percent(view, uncertain[i])});
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_codes(struct page *page) {
  const struct model *model = page->model;
  page_open(page, "codes", "[");
  for (uint32_t i = 0; i < model->code_ids.count; i++) {
    if (!open_if(page, page->has_code[i])) continue;
    const struct model_code *code = &model->codes[i];
    const struct model_library *library = &model->libraries[code->library];
    put_integer(page, "id", model->code_ids.of[i]);
    put_string(page, "name", code->name);
    put_string(page, "library", code->library ? library->name : NULL);
    put_string(page, "problem", library->problem);
    put_integer(page, "function", code->function);
    put_integer(page, "part", page->listing_parts[i]);
    put_integer(page, "size", page->listing_sizes[i]);
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_groups(struct page *page) {
  const struct code_groups *groups = page->model->code_groups;
  page_open(page, "groups", "[");
  for (uint32_t i = 0; i < groups->count; i++) {
    const struct code_group *group = &groups->all[i];
    if (!open_if(page, i)) continue;
    put_string(page, "name", group->name);
    put_string(page, "library", page->model->libraries[group->library].name);
    put_integer(page, "code", page->has_code[group->code] ? group->code : 0);
    page_close(page, "}");
  }
  page_close(page, "]");
}

static void write_stacks(struct page *page, const struct line_index *lines) {
  const struct model *model = page->model;
  const struct model_frame *frames = model->frames;
  uint32_t count = model->frame_ids.count;
  page_open(page, "frames", "{");
  PAGE_COLUMN(page, "function", i, count, frames[i].function);
  PAGE_COLUMN(page, "code", i, count, frames[i].code);
  PAGE_COLUMN(page, "isGrouped", i, count, frame_is_grouped(model, &frames[i]));
  PAGE_COLUMN(page, "offset", i, count, frames[i].code ? minimum(frames[i].offset, UINT32_MAX) : 0);
  PAGE_COLUMN(page, "place", i, count, frames[i].machinery ? 0 : lines->place_of_frame[i]);
  page_close(page, "}");
  page_open(page, "places", "{");
  PAGE_COLUMN(page, "function", i, lines->count, lines->places[i].function);
  PAGE_COLUMN(page, "line", i, lines->count, lines->places[i].line);
  PAGE_COLUMN(page, "lastLine", i, lines->count, lines->places[i].last_line);
  page_close(page, "}");
  page_open(page, "stacks", "{");
  PAGE_COLUMN(page, "parent", i, page->stacks.count, page->stacks.parents[i]);
  PAGE_COLUMN(page, "frame", i, page->stacks.count, page->stacks.frames[i]);
  page_close(page, "}");
  page_open(page, "calls", "{");
  PAGE_COLUMN(page, "parent", i, page->calls.count, page->calls.parents[i]);
  PAGE_COLUMN(page, "function", i, page->calls.count, frames[page->calls.frames[i]].function);
  page_close(page, "}");
}

static void write_tallies(struct page *page) {
  const struct model *model = page->model;
  uint32_t count = model->tally_ids.count;
  page_open(page, "tallies", "{");
  PAGE_COLUMN(page, "stack", i, count, page->stacks.node_of_tally[i]);
  PAGE_COLUMN(page, "call", i, count, page->calls.node_of_tally[i]);
  PAGE_COLUMN(page, "place", i, count, line_index_charged(model, (uint32_t)i));
  PAGE_COLUMN(page, "codeOrGroup", i, count, code_or_group_of(model, (uint32_t)i));
  PAGE_COLUMN(page, "thread", i, count, model->tallies[i].thread);
  PAGE_COLUMN(page, "category", i, count, model->tallies[i].category);
  PAGE_COLUMN(page, "labels", i, count, model->tallies[i].labels);
  page_close(page, "}");
}

static void write_profile(struct page *page) {
  const struct line_index *lines = line_index_of(page->export->model);
  if (!lines || !code_groups_of(page->export->model)) return;
  export_progress(page->export, "writing stacks", 0, 1);
  write_summary(page);
  write_tasks(page);
  write_functions(page);
  write_codes(page);
  write_groups(page);
  write_stacks(page, lines);
  write_tallies(page);
}

/* ---- Samples over time ---- */

/* The page's samples: for each period of the timeline, what each tally had in it. The page adds
 * these up, so that its reader can narrow everything to a time. */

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

static void add_entry(struct periods *periods, struct period_entry entry) {
  struct pool *pool = &periods->export->view->pool;
  uint32_t count = (uint32_t)periods->indexes.count;
  uint32_t number =
      pool_intern(pool, &periods->indexes, pair(entry.period, entry.tally), count + 1);
  if (number > count)
    buffer_add(&periods->entries, &entry, sizeof entry);
  else if (!pool->failed)
    amount_add(&ITEMS(periods->entries, struct period_entry)[number - 1].amount, entry.amount);
  pool->failed |= periods->entries.failed;
}

static void join_neighbours(struct periods *periods) {
  struct buffer old = periods->entries;
  periods->entries = (struct buffer){0};
  map_free(&periods->indexes);
  periods->joined *= 2;
  for (EACH_ITEM(struct period_entry, entry, old))
    add_entry(periods, (struct period_entry){entry->period / 2, entry->tally, entry->amount});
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

DEFINE_ORDER(compare_entries, struct period_entry, RISING(period), RISING(tally));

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

static void write_time(struct page *page) {
  struct view *view = page->export->view;
  struct periods periods = {page->export, .joined = 1};
  write_timeline(page, &periods);
  if (periods.count) selection_read_samples(view, &view->selection.to, add_samples, &periods);
  size_t count = ITEM_COUNT(periods.entries, struct period_entry);
  struct period_entry *entries = ITEMS(periods.entries, struct period_entry);
  if (count) qsort(entries, count, sizeof *entries, compare_entries);
  export_progress(page->export, "writing samples", 0, 1);
  put_integer(page, "joined", periods.joined);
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

/* ---- The document ---- */

/* The build puts viewer/web and its library together as this file. */
#ifndef PAGE_TEMPLATE
#define PAGE_TEMPLATE "build/objects/viewer/web/page.html"
#endif
EMBED(page_template, PAGE_TEMPLATE);

static const char DATA_MARK[] = "<!-- data -->\n";

static bool prepare(struct page *page) {
  struct export_job *export = page->export;
  const struct model *model = page->model;
  struct pool *pool = &export->view->pool;
  page->has_function = POOL_ARRAY(pool, bool, model->function_count);
  page->has_code = POOL_ARRAY(pool, bool, model->code_ids.count);
  page->source_parts = POOL_ARRAY(pool, uint32_t, model->function_count);
  page->listing_parts = POOL_ARRAY(pool, uint32_t, model->code_ids.count);
  page->listing_sizes = POOL_ARRAY(pool, uint32_t, model->code_ids.count);
  if (!stack_tree_make(export, TREE_OF_FRAMES, true, &page->stacks) ||
      !stack_tree_make(export, TREE_OF_FUNCTIONS, false, &page->calls))
    return false;
  page->has_function[0] = page->has_code[0] = true;
  for (uint32_t node = 1; node < page->stacks.count; node++) {
    const struct model_frame *frame = tree_frame(model, &page->stacks, node);
    page->has_function[frame->function] = page->has_code[frame->code] = true;
    page->has_function[model->codes[frame->code].function] = true;
  }
  const uint64_t *uncertain = inlined_uncertain_weights(export->view, NULL);
  for (uint32_t i = 0; uncertain && i < model->function_count; i++)
    page->has_function[i] |= uncertain[i] > 0;
  return view_ok(export->view);
}

void write_html(struct export_job *export) {
  struct page page = {export, export->model, .encoder = export->encoder};
  if (!prepare(&page)) return;
  const char *mark = strstr(page_template, DATA_MARK);
  buffer_add(&page.encoder->bytes, page_template, (size_t)(mark - page_template));
  page_write_listings(&page);
  page_begin_part(&page);
  write_profile(&page);
  write_time(&page);
  page_end_part(&page);
  encoder_add(page.encoder, mark + strlen(DATA_MARK));
  buffer_free(&page.visible);
}
