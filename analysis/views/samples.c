/* The samples one by one, and the whole stack of one. */
#include "analysis/views/database.h"
#include "analysis/views/ranking.h"
#include "analysis/views/selection.h"

#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_LIMIT = 1000 };

/* The earliest `wanted` samples. Once twice as many are gathered, the later half is dropped. */
struct earliest {
  struct buffer samples;
  size_t wanted;
  uint64_t before; /* no sample from this time on can be among them */
};

DEFINE_ORDER(compare_samples, struct selected_sample, RISING(time), RISING(tally));

static size_t gathered(const struct earliest *earliest) {
  return earliest->samples.size / sizeof(struct selected_sample);
}

static void keep_earliest(struct earliest *earliest) {
  struct selected_sample *samples = (struct selected_sample *)earliest->samples.data;
  if (!samples) return;
  qsort(samples, gathered(earliest), sizeof *samples, compare_samples);
  if (gathered(earliest) <= earliest->wanted) return;
  earliest->before = samples[earliest->wanted].time + 1;
  earliest->samples.size = earliest->wanted * sizeof *samples;
}

static void gather(void *context, const struct selected_sample *samples, size_t count) {
  struct earliest *earliest = context;
  for (size_t i = 0; i < count; i++)
    if (samples[i].time < earliest->before)
      buffer_add(&earliest->samples, &samples[i], sizeof *samples);
  if (gathered(earliest) / 2 > earliest->wanted) keep_earliest(earliest);
}

/* Where a frame's code was at a time, in a process; for a frame in unknown code, its address. */
static void add_address(struct view *view, const struct model_frame *frame, uint32_t process,
                        uint64_t time) {
  struct model *model = view->model;
  const struct model_code *code = &model->codes[frame->code];
  if (!frame->code) {
    view_add_known(view, frame->offset);
    return;
  }
  struct table_reading reading =
      code->library ? READING(model,
                              "SELECT bias FROM mapping WHERE library = ?1 AND process = ?2"
                              " ORDER BY loaded > ?3, abs(?3 - loaded) LIMIT 1",
                              model->library_ids.of[code->library], model->process_ids.of[process],
                              (int64_t)time)
                    : READING(model,
                              "SELECT address FROM code_version WHERE code = ?1"
                              " ORDER BY time > ?2, abs(?2 - time) LIMIT 1",
                              model->code_ids.of[frame->code], (int64_t)time);
  uint64_t start = code->library ? 0 : code->address;
  if (reading_next(&reading))
    start = (uint64_t)sqlite3_value_int64(reading.fields[0]) + (code->library ? code->address : 0);
  reading_end(&reading);
  view_add_known(view, start ? start + frame->offset : 0);
}

static void add_calls(struct view *view, uint32_t tally, struct buffer *text) {
  const struct forest *tree = view->model->call_tree;
  text->size = 0;
  for (uint32_t node = call_tree_node(view->model, tally); node; node = tree->parents[node]) {
    if (text->size) buffer_add_string(text, " < ");
    buffer_add_string(text, view->model->functions[tree->functions[node]].name);
  }
  rows_add_string(view->rows, buffer_string(text));
}

void show_samples(struct view *view) {
  static const struct column columns[] = {
      {"time", "seconds"},    {"process", "hidden"},     {"thread", "number"},
      {"address", "address"}, {"category", "text"},      {"stack", "text"},
      {"weight", "hidden"},   {"thread_name", "hidden"}, {"key", "hidden"}};
  struct model *model = view->model;
  bool limited = query_get(&view->query, "limit");
  struct earliest earliest = {.wanted = limited ? (size_t)view->rows_left : DEFAULT_LIMIT,
                              .before = view->selection.to};
  if (!call_tree_of(model)) return;
  selection_read_samples(view, &earliest.before, gather, &earliest);
  keep_earliest(&earliest);
  size_t count = gathered(&earliest);
  const struct selected_sample *samples = pool_adopt(&view->pool, &earliest.samples);
  if (!view_ok(view)) return;
  VIEW_BEGIN(view, columns, "Samples");
  for (const struct selected_sample *sample = samples; sample < samples + count; sample++) {
    const struct model_tally *tally = &model->tallies[sample->tally];
    const struct model_thread *thread = &model->threads[tally->thread];
    view_add_time(view, sample->time);
    view_add_known(view, (uint64_t)model->processes[thread->process].pid);
    view_add_known(view, (uint64_t)thread->tid);
    add_address(view, model_first_frame(model, sample->tally), thread->process, sample->time);
    rows_add_string(view->rows, category_name(tally->category));
    add_calls(view, sample->tally, &view->scratch);
    rows_add_integer(view->rows, (int64_t)sample->weight);
    rows_add_string(view->rows, thread->name);
    view_add_key(view, "stack?id=", model->stack_ids.of[tally->stack]);
  }
  if (!limited && count < view->selection.whole.samples)
    rows_add_note(view->rows,
                  "These are the first %zu of %" PRIu64 " samples; limit= and from= give others.",
                  count, view->selection.whole.samples);
}

static void add_frame_row(struct view *view, const struct model_frame *frame) {
  const struct model *model = view->model;
  const struct model_function *function = &model->functions[frame->function];
  const struct model_code *code = &model->codes[frame->code];
  rows_add_string(view->rows, function->name);
  if (function->file)
    rows_add_string(view->rows, view_place(view, frame->function, frame->line, frame->last_line));
  else
    rows_add_string(view->rows, code->library ? model->libraries[code->library].name : NULL);
  rows_add_string(view->rows, frame->code ? code->name : NULL);
  if (frame->code || frame->offset)
    rows_add_integer(view->rows, (int64_t)frame->offset);
  else
    rows_add_nothing(view->rows);
  rows_add_string(view->rows, frame->machinery ? "machinery" : frame->inlined ? "inlined" : NULL);
  rows_add_string(view->rows, function->file);
  view_add_known(view, frame->line);
  view_add_known(view, frame->last_line);
  int64_t with_source = function->file ? view_function_id(view, frame->function) : 0;
  view_add_key(view, "source?function=", with_source);
  if (frame->code)
    view_add_key(view, pool_format(&view->pool, "instructions?at=%" PRIu64 "&code=", frame->offset),
                 model->code_ids.of[frame->code]);
  else
    view_add_key(view, "source?function=", with_source);
}

void show_stack(struct view *view) {
  static const struct column columns[] = {
      {"name", "text"},         {"where", "text"},  {"code", "text"},   {"offset", "offset"},
      {"role", "text"},         {"file", "hidden"}, {"line", "hidden"}, {"last_line", "hidden"},
      {"source_key", "hidden"}, {"key", "hidden"}};
  struct model *model = view->model;
  int64_t id = 0;
  if (!view_integer(view, "id", 1, INT64_MAX, &id) || !model_load_stacks(model)) return;
  uint32_t stack = ids_find(&model->stack_ids, id);
  if (!stack) {
    view_fail(view, id ? VMSCOPE_NOT_FOUND : VMSCOPE_INVALID,
              "the view 'stack' needs the id= of a stack, as in the keys of the view 'samples'");
    return;
  }
  VIEW_BEGIN(view, columns, "Stack, innermost first");
  for (; stack && view_take_row(view); stack = model->callers[stack])
    add_frame_row(view, model_stack_frame(model, stack));
}
