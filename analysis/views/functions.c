/* Rankings of functions: all of them, and the callers and callees of one. */
#include "analysis/views/functions.h"

#include "analysis/views/call_tree.h"
#include "analysis/views/info.h"
#include "analysis/views/inlined.h"
#include "analysis/views/lookup.h"

static const double NOTABLE_UNCERTAIN_PERCENT = 1;

void function_add_rank_cells(struct view *view, const struct rank *rank, uint32_t function) {
  const struct model_function *known = &view->model->functions[function];
  rank_add_cells(view, rank, known->name, known->file, known->line);
}

void function_add_cells(struct view *view, const struct rank *rank, uint32_t function,
                        const char *opens) {
  const struct model *model = view->model;
  const struct model_function *known = &model->functions[function];
  int64_t id = view_function_id(view, function);
  rows_add_string(view->rows, view_where(view, function));
  view_add_known(view, (uint64_t)id);
  view_add_key(view, "callers?function=", id);
  view_add_key(view, "callees?function=", id);
  view_add_key(view, "source?function=", known->file ? id : 0);
  if (opens)
    view_add_key(view, opens, id);
  else if (function_has_lines(known))
    view_add_key(view, "source?function=", id);
  else if (!rank->self.samples)
    view_add_key(view, "callees?function=", id);
  else if (known->code)
    view_add_key(view, "instructions?code=", model->code_ids.of[known->code]);
  else
    view_add_key(view, "code-at?function=", id);
}

static bool read_order(struct view *view, enum order *order) {
  const char *wanted = query_get(&view->query, "order");
  *order = wanted && strcmp(wanted, "total") == 0 ? BY_TOTAL : BY_SELF;
  if (!wanted || *order == BY_TOTAL || strcmp(wanted, "self") == 0) return true;
  return view_fail(view, VMSCOPE_INVALID, "order must be self or total, not '%s'", wanted);
}

void show_functions(struct view *view) {
  const struct model *model = view->model;
  enum order order;
  struct ranking ranking;
  if (!read_order(view, &order) || !rank_functions(view, &ranking)) return;
  uint32_t most;
  const uint64_t *uncertain = inlined_uncertain_weights(view, &most);
  if (!uncertain) return;
  for (uint32_t i = 1; i < model->function_count; i++)
    if (uncertain[i]) ranking_get(&ranking, i);

  const struct column columns[] = {SHARE_COLUMNS("percent"),
                                   {"up_to_percent", most ? "percent" : "hidden"},
                                   NAME_COLUMNS("text"),
                                   FUNCTION_COLUMNS};
  VIEW_BEGIN(view, columns, "Functions");
  for (const struct rank *const *rank = ranking_rows(&ranking, order); *rank; rank++) {
    uint32_t function = (*rank)->key;
    const struct model_function *known = &model->functions[function];
    rank_add_shares(view, *rank);
    view_add_if(view, uncertain[function],
                view_percent(view, (*rank)->total.weight + uncertain[function]));
    rank_add_name(view, *rank, known->name, known->file, known->line);
    function_add_cells(view, *rank, function, NULL);
  }
  double share = view_percent(view, uncertain[most]);
  if (most && (share >= NOTABLE_UNCERTAIN_PERCENT || !ranking_find(&ranking, most)->total.samples))
    rows_add_note(view->rows, INLINED_NOTE " The column \"up to\" bounds each total.%s", share,
                  model->functions[most].name, view_exact_lines_advice(view));
}

/* ---- Callers and callees: a key is the function at the other end of a call ---- */

static uint32_t caller_of_subject(const struct ranking *ranking, uint32_t node) {
  const struct call_tree *tree = ranking->model->call_tree;
  uint32_t parent = tree->forest->parents[node];
  return parent && tree->functions[node] == ranking->subject ? tree->functions[parent] : NO_KEY;
}

static uint32_t callee_of_subject(const struct ranking *ranking, uint32_t node) {
  const struct call_tree *tree = ranking->model->call_tree;
  uint32_t parent = tree->forest->parents[node];
  return parent && tree->functions[parent] == ranking->subject ? tree->functions[node] : NO_KEY;
}

static void show_calls(struct view *view, const char *title, ranking_key *other_end,
                       const char *opens) {
  static const struct column columns[] = {RANK_COLUMNS("percent", "text"), FUNCTION_COLUMNS};
  uint32_t function = lookup_function(view);
  struct ranking all;
  if (!function || !rank_functions(view, &all)) return;
  struct ranking ranking = {
      .key_count = all.key_count, .forest = all.forest, .node_key = other_end, .subject = function};
  if (!ranking_count(view, &ranking)) return;
  const struct rank *own = ranking_find(&all, function);
  VIEW_BEGIN(view, columns,
             pool_format(&view->pool, "%s of %s (self %.1f%%, total %.1f%%)", title,
                         view->model->functions[function].name,
                         view_percent(view, own->self.weight),
                         view_percent(view, own->total.weight)));
  for (const struct rank *const *rank = ranking_rows(&ranking, BY_TOTAL); *rank; rank++) {
    function_add_rank_cells(view, *rank, (*rank)->key);
    function_add_cells(view, *rank, (*rank)->key, opens);
  }
  if (!own->total.samples && view->selection.whole.samples)
    rows_add_note(view->rows, "It is in no sample's stack, or only as the VM's own machinery.");
}

void show_callers(struct view *view) {
  show_calls(view, "Callers", caller_of_subject, "callers?function=");
}

void show_callees(struct view *view) {
  show_calls(view, "Callees", callee_of_subject, "callees?function=");
}
