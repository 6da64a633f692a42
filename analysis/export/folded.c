/* Folded stacks: one line for each stack, "outer;inner COUNT". The format has no escapes. */
#include "analysis/export/exporting.h"
#include "analysis/views/distinct_names.h"
#include "protocol/base/text.h"

#include <math.h>

static const double NOTABLE_SKEW_POINTS = 0.5;

/* flamegraph.pl takes a number at the end of a stack for a second count. */
static void join_final_number(struct buffer *name) {
  size_t at = name->size;
  while (at > 0 && strchr("0123456789.", name->data[at - 1])) at--;
  if (at > 0 && at < name->size && name->data[at - 1] == ' ') name->data[at - 1] = '_';
}

/* speedscope takes a file for the output of perf if its first line has a time, as in " 1.5: ". */
static void join_times(struct buffer *name) {
  for (char *blank = strchr(buffer_string(name), ' '); blank; blank = strchr(blank + 1, ' ')) {
    size_t size = strspn(blank + 1, "0123456789.");
    if (memchr(blank + 1, '.', size) && blank[size + 1] == ':') *blank = '_';
  }
}

static const char *frame_name(struct view *view, const char *distinct) {
  struct buffer visible = {0}, name = {0};
  text_add_visible(&visible, text_of(distinct));
  for (size_t i = 0; i < visible.size; i++)
    if (visible.data[i] == ';')
      buffer_add_string(&name, "\\x3b");
    else
      buffer_add(&name, &visible.data[i], 1);
  join_times(&name);
  join_final_number(&name);
  const char *result = pool_string(&view->pool, buffer_text(&name));
  view->pool.failed |= visible.failed || name.failed;
  buffer_free(&visible);
  buffer_free(&name);
  return result;
}

/* Whether some samples stand for so much more time than others that counting them would mislead. */
static bool is_skewed(struct export_job *export, const struct stack_tree *tree) {
  struct view *view = export->view;
  struct amount *self = POOL_ARRAY(&view->pool, struct amount, export->model->function_count);
  double skew = 0;
  for (uint32_t node = 1; self && node < tree->count; node++)
    amount_add(&self[tree_frame(export->model, tree, node)->function], tree->self[node]);
  for (uint32_t i = 0; self && i < export->model->function_count; i++)
    skew = fmax(skew, fabs(view_percent(view, self[i].weight) -
                           percent_of(self[i].samples, view->selection.whole.samples)));
  return skew >= NOTABLE_SKEW_POINTS;
}

/* Divides the samples among the stacks by time. What rounding leaves goes to the next stack. */
struct sharing {
  double samples_per_weight;
  uint64_t weight, given; /* so far */
};

static uint64_t take_share(struct sharing *sharing, uint64_t weight) {
  uint64_t before = sharing->given;
  sharing->weight += weight;
  sharing->given = (uint64_t)((double)sharing->weight * sharing->samples_per_weight + 0.5);
  return sharing->given - before;
}

void write_folded(struct export_job *export) {
  struct view *view = export->view;
  struct encoder *encoder = export->encoder;
  struct stack_tree tree;
  const char **names = POOL_ARRAY(&view->pool, const char *, export->model->function_count);
  uint32_t *path = POOL_ARRAY(&view->pool, uint32_t, MODEL_MAX_DEPTH);
  const char *const *distinct = distinct_names(view, NAMING_GUEST_PLACES);
  if (!distinct || !stack_tree_make(export, TREE_OF_FUNCTIONS, export->machinery, &tree)) return;
  struct amount whole = view->selection.whole;
  bool is_by_time = whole.weight && is_skewed(export, &tree);
  struct sharing sharing = {.samples_per_weight =
                                is_by_time ? (double)whole.samples / (double)whole.weight : 0};
  for (uint32_t node = 1; node < tree.count && encoder_drain(encoder); node++) {
    struct amount self = tree.self[node];
    uint64_t count = is_by_time ? take_share(&sharing, self.weight) : self.samples;
    if (!count) continue;
    export_progress(export, "writing stacks", node, tree.count);
    size_t depth = 0;
    for (uint32_t at = node; at; at = tree.parents[at])
      path[depth++] = tree_frame(export->model, &tree, at)->function;
    while (depth-- > 0) {
      if (!names[path[depth]]) names[path[depth]] = frame_name(view, distinct[path[depth]]);
      encoder_add(encoder, names[path[depth]]);
      encoder_add(encoder, depth ? ";" : " ");
    }
    buffer_add_decimal(&encoder->bytes, count);
    encoder_add(encoder, "\n");
  }
}
