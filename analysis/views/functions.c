/* Rankings of functions: all of them, the callers and callees of one, and the trees of calls. */
#include "analysis/views/ranking.h"
#include "analysis/views/selection.h"

/* clang-format off */
#define FUNCTION_COLUMNS                                                                           \
  {"where", "text"}, {"id", "hidden"}, {"callers_key", "hidden"}, {"callees_key", "hidden"},       \
  {"source_key", "hidden"}, {"key", "hidden"}
/* clang-format on */

static const double NOTABLE_UNCERTAIN_PERCENT = 1;

/* Adds the cells of RANK_COLUMNS. */
static void function_add_rank_cells(struct view *view, const struct rank *rank, uint32_t function) {
  const struct model_function *known = &view->model->functions[function];
  rank_add_cells(view, rank, known->name, known->file, known->line);
}

/* Adds the cells of FUNCTION_COLUMNS. `opens` starts the key, as in "callers?function="; with NULL
 * the row opens the function's source, or else its code, or else what it calls. */
static void function_add_cells(struct view *view, const struct rank *rank, uint32_t function,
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
  const struct forest *tree = ranking->model->call_tree;
  uint32_t parent = tree->parents[node];
  return parent && tree->functions[node] == ranking->subject ? tree->functions[parent] : NO_KEY;
}

static uint32_t callee_of_subject(const struct ranking *ranking, uint32_t node) {
  const struct forest *tree = ranking->model->call_tree;
  uint32_t parent = tree->parents[node];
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

/* ---- Trees of calls: from the roots down, and from the leaves up ---- */

static const double DEFAULT_MIN_PERCENT = 0.5;

/* An inverted tree can be far larger than the profile. */
enum { MAX_INVERTED_NODES = 200000 };

static void add_call_rows(struct tree_rows *walk, const uint32_t *functions, double min) {
  struct view *view = walk->ranking->view;
  uint32_t count = 0;
  for (const struct rank *rank; (rank = tree_rows_next(walk)); count++) {
    function_add_rank_cells(view, rank, functions[rank->key]);
    function_add_cells(view, rank, functions[rank->key], NULL);
    rows_add_integer(view->rows, walk->depth);
  }
  if (min > 0 && view->rows_left > 0 && count < walk->ranking->count)
    rows_add_note(view->rows, "Branches below %g%% are left out; min=0 shows them.", min);
}

/* For each node, the one that stands for it when a function's direct calls to itself are left out.
 * Recursion would otherwise push all else off the screen. */
static const uint32_t *fold_recursion(struct view *view, const struct forest *tree) {
  uint32_t *folded = POOL_ARRAY(&view->pool, uint32_t, tree->node_count);
  struct map nodes = {0}; /* a folded parent and a function -> the first such node */
  for (uint32_t node = 1; folded && node < tree->node_count; node++) {
    uint32_t parent = folded[tree->parents[node]];
    uint32_t function = tree->functions[node];
    bool is_recursive = parent && tree->functions[parent] == function;
    folded[node] =
        is_recursive ? parent : pool_intern(&view->pool, &nodes, pair(parent, function), node);
  }
  map_free(&nodes);
  return folded;
}

static uint32_t node_of_tally(const struct ranking *ranking, uint32_t tally) {
  return call_tree_node(ranking->model, tally);
}

static uint32_t folded_node(const struct ranking *ranking, uint32_t node) {
  return ((const uint32_t *)ranking->context)[node];
}

void show_tree(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("percent", "hidden"), FUNCTION_COLUMNS, {"depth", "hidden"}};
  double min = DEFAULT_MIN_PERCENT;
  const struct forest *tree =
      view_number(view, "min", 0, 100, &min) ? call_tree_of(view->model) : NULL;
  if (!tree) return;
  uint32_t count = tree->node_count;
  const uint32_t *folded = fold_recursion(view, tree);
  uint32_t *parents = POOL_ARRAY(&view->pool, uint32_t, count);
  struct ranking ranking = {
      .key_count = count, .forest = tree, .node_key = folded_node, .context = folded};
  if (!ranking_count(view, &ranking)) return;
  for (uint32_t node = 1; node < count; node++) parents[node] = folded[tree->parents[node]];
  struct tree_rows walk;
  if (!tree_rows_begin(&walk, &ranking, parents, min)) return;
  VIEW_BEGIN(view, columns, "Call tree");
  add_call_rows(&walk, tree->functions, min);
}

/* The samples of one node of the call tree, on their way from there up to its root. */
struct climber {
  const struct rank *samples;
  uint32_t at;       /* in the call tree */
  uint32_t inverted; /* the node of the inverted tree that they have reached */
};

struct inversion {
  struct ranking ranking;
  uint32_t *parents, *functions;
  struct map children; /* a parent and a function -> a node */
  bool full;
};

/* The node for a function under a parent, or 0 if there is no more room. */
static uint32_t inverted_child(struct inversion *inversion, uint32_t parent, uint32_t function) {
  uint64_t key = pair(parent, function);
  uint32_t node = (uint32_t)map_get(&inversion->children, key);
  if (node) return node;
  node = inversion->ranking.count + 1;
  inversion->full |= node == inversion->ranking.key_count;
  if (inversion->full) return 0;
  inversion->parents[node] = parent;
  inversion->functions[node] = function;
  pool_put(&inversion->ranking.view->pool, &inversion->children, key, node);
  return node;
}

static uint32_t other_caller(const struct forest *tree, uint32_t node) {
  uint32_t function = tree->functions[node];
  while (node && tree->functions[node] == function) node = tree->parents[node];
  return node;
}

/* Grows a level at a time, so that a branch which has become too small is never followed. */
static void invert(struct inversion *inversion, struct climber *climbers, uint32_t count,
                   uint64_t least) {
  const struct forest *tree = inversion->ranking.model->call_tree;
  while (count && !inversion->full) {
    for (struct climber *climber = climbers; climber < climbers + count; climber++) {
      climber->inverted =
          inverted_child(inversion, climber->inverted, tree->functions[climber->at]);
      climber->at = other_caller(tree, climber->at);
      if (climber->inverted)
        rank_add_self(ranking_get(&inversion->ranking, climber->inverted), climber->samples);
    }
    uint32_t remaining = 0;
    for (uint32_t i = 0; i < count; i++)
      if (climbers[i].at &&
          ranking_find(&inversion->ranking, climbers[i].inverted)->total.weight >= least)
        climbers[remaining++] = climbers[i];
    count = remaining;
  }
  map_free(&inversion->children);
}

void show_inverted_tree(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("hidden", "hidden"), FUNCTION_COLUMNS, {"depth", "hidden"}};
  double min = DEFAULT_MIN_PERCENT;
  const struct forest *tree =
      view_number(view, "min", 0, 100, &min) ? call_tree_of(view->model) : NULL;
  if (!tree) return;
  struct ranking leaves = {.key_count = tree->node_count, .self_key = node_of_tally};
  if (!ranking_count(view, &leaves)) return;
  uint32_t room = MAX_INVERTED_NODES + leaves.count;
  struct inversion inversion = {{.key_count = room},
                                POOL_ARRAY(&view->pool, uint32_t, room),
                                POOL_ARRAY(&view->pool, uint32_t, room),
                                .full = false};
  struct climber *climbers = POOL_ARRAY(&view->pool, struct climber, leaves.count);
  if (!ranking_count(view, &inversion.ranking)) return;
  for (uint32_t i = 0; i < leaves.count; i++)
    climbers[i] = (struct climber){&leaves.ranks[i], leaves.ranks[i].key, 0};
  invert(&inversion, climbers, leaves.count, view_weight(view, min));
  struct tree_rows walk;
  if (!tree_rows_begin(&walk, &inversion.ranking, inversion.parents, min)) return;
  VIEW_BEGIN(view, columns, "Inverted call tree: each function's own time, by who called it");
  add_call_rows(&walk, inversion.functions, min);
  if (inversion.full)
    rows_add_note(view->rows, "The tree is too large, and its deepest levels are missing. A greater"
                              " min= reaches them.");
}
