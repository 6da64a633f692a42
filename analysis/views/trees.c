/* Trees, as rows in depth-first order: calls from the roots down, calls from the leaves up, and
 * generated code with the code that branches off it. */
#include "analysis/views/call_tree.h"
#include "analysis/views/code.h"
#include "analysis/views/functions.h"
#include "analysis/views/lookup.h"

static const double DEFAULT_MIN_PERCENT = 0.5;

/* An inverted tree can be far larger than the profile. */
enum { MAX_INVERTED_NODES = 200000 };

/* Walks the keys of a ranking depth first, as the nodes of a tree. Node 0 is above the roots. */
struct tree_rows {
  const struct ranking *ranking;
  const uint32_t *parents;
  uint32_t *first_child, *next_sibling; /* hottest first */
  uint32_t at, depth;                   /* the node reached; the roots have depth 0 */
};

static uint64_t weight_of(const struct view *view, double percent) {
  return (uint64_t)((double)view->selection.whole.weight * percent / 100);
}

/* Links the nodes whose total is at least `min` percent. */
static bool tree_rows_begin(struct tree_rows *walk, const struct ranking *ranking,
                            const uint32_t *parents, double min) {
  struct view *view = ranking->view;
  uint64_t least = weight_of(view, min);
  *walk = (struct tree_rows){ranking, parents, .depth = UINT32_MAX};
  walk->first_child = POOL_ARRAY(&view->pool, uint32_t, ranking->key_count);
  walk->next_sibling = POOL_ARRAY(&view->pool, uint32_t, ranking->key_count);
  const struct rank *const *ranks = ranking_sort(ranking, BY_TOTAL);
  if (!view_ok(view)) return false;
  for (uint32_t i = ranking->count; i-- > 0;) {
    uint32_t node = ranks[i]->key;
    if (!node || ranks[i]->total.weight < least) continue;
    walk->next_sibling[node] = walk->first_child[parents[node]];
    walk->first_child[parents[node]] = node;
  }
  return true;
}

/* Moves to the next node and gives its rank; NULL at the end, or when no more rows are wanted. */
static const struct rank *tree_rows_next(struct tree_rows *walk) {
  uint32_t at = walk->at;
  if (walk->first_child[at]) {
    at = walk->first_child[at];
    walk->depth++;
  } else {
    for (; at && !walk->next_sibling[at]; walk->depth--) at = walk->parents[at];
    at = walk->next_sibling[at];
  }
  walk->at = at;
  return at && view_take_row(walk->ranking->view) ? ranking_find(walk->ranking, at) : NULL;
}

/* ---- Calls ---- */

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
static const uint32_t *fold_recursion(struct view *view, const struct call_tree *tree) {
  uint32_t *folded = POOL_ARRAY(&view->pool, uint32_t, tree->forest->node_count);
  struct map nodes = {0}; /* a folded parent and a function -> the first such node */
  for (uint32_t node = 1; folded && node < tree->forest->node_count; node++) {
    uint32_t parent = folded[tree->forest->parents[node]];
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
  const struct call_tree *tree =
      view_number(view, "min", 0, 100, &min) ? call_tree_of(view->model) : NULL;
  if (!tree) return;
  uint32_t count = tree->forest->node_count;
  const uint32_t *folded = fold_recursion(view, tree);
  uint32_t *parents = POOL_ARRAY(&view->pool, uint32_t, count);
  struct ranking ranking = {
      .key_count = count, .forest = tree->forest, .node_key = folded_node, .context = folded};
  if (!ranking_count(view, &ranking)) return;
  for (uint32_t node = 1; node < count; node++) parents[node] = folded[tree->forest->parents[node]];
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

static uint32_t other_caller(const struct call_tree *tree, uint32_t node) {
  uint32_t function = tree->functions[node];
  while (node && tree->functions[node] == function) node = tree->forest->parents[node];
  return node;
}

/* Grows a level at a time, so that a branch which has become too small is never followed. */
static void invert(struct inversion *inversion, struct climber *climbers, uint32_t count,
                   uint64_t least) {
  const struct call_tree *tree = inversion->ranking.model->call_tree;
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
  const struct call_tree *tree =
      view_number(view, "min", 0, 100, &min) ? call_tree_of(view->model) : NULL;
  if (!tree) return;
  struct ranking leaves = {.key_count = tree->forest->node_count, .self_key = node_of_tally};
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
  invert(&inversion, climbers, leaves.count, weight_of(view, min));
  struct tree_rows walk;
  if (!tree_rows_begin(&walk, &inversion.ranking, inversion.parents, min)) return;
  VIEW_BEGIN(view, columns, "Inverted call tree: each function's own time, by who called it");
  add_call_rows(&walk, inversion.functions, min);
  if (inversion.full)
    rows_add_note(view->rows, "The tree is too large, and its deepest levels are missing. A greater"
                              " min= reaches them.");
}

/* ---- Families of code ---- */

/* Each code's parent, with any cycle cut. `order` receives all code, parents first. */
static uint32_t *find_parents(struct view *view, uint32_t *order) {
  enum { NEW, ON_PATH, PLACED };
  const struct model *model = view->model;
  uint32_t count = model->code_ids.count;
  uint32_t *parents = POOL_ARRAY(&view->pool, uint32_t, count);
  uint8_t *states = POOL_ARRAY(&view->pool, uint8_t, count);
  if (!view_ok(view)) return NULL;
  states[0] = PLACED;
  for (uint32_t code = 1, placed = 1; code < count; code++) {
    uint32_t length = 0;
    for (uint32_t at = code; states[at] == NEW; at = parents[at], length++) {
      states[at] = ON_PATH;
      uint32_t parent = ids_find(&model->code_ids, model->codes[at].parent);
      parents[at] = states[parent] == ON_PATH ? 0 : parent;
    }
    placed += length;
    for (uint32_t at = code, i = 1; i <= length; at = parents[at], i++) {
      states[at] = PLACED;
      order[placed - i] = at;
    }
  }
  return parents;
}

static uint32_t generated_code_of(const struct ranking *ranking, uint32_t tally) {
  uint32_t code = code_of_tally(ranking, tally);
  return code && (model_is_generated(ranking->model, code) || code == ranking->subject) ? code
                                                                                        : NO_KEY;
}

void show_family(struct view *view) {
  static const struct column columns[] = {
      RANK_COLUMNS("percent", "hidden"), CODE_COLUMNS, {"depth", "hidden"}, {"focus", "hidden"}};
  struct model *model = view->model;
  uint32_t member = query_get(&view->query, "code") ? lookup_code(view) : 0;
  if (!model_load_stacks(model)) return;
  uint32_t count = model->code_ids.count;
  uint32_t *order = POOL_ARRAY(&view->pool, uint32_t, count);
  uint32_t *roots = POOL_ARRAY(&view->pool, uint32_t, count);
  const uint32_t *parents = find_parents(view, order);
  struct ranking ranking = {.key_count = count, .self_key = generated_code_of, .subject = member};
  if (!parents || !ranking_count(view, &ranking)) return;
  for (uint32_t i = 1; i < count; i++)
    roots[order[i]] = parents[order[i]] ? roots[parents[order[i]]] : order[i];
  /* One family is shown whole, and all families as far as they were sampled. */
  for (uint32_t i = count - 1; i > 0; i--) {
    uint32_t code = order[i];
    if (member && roots[code] == roots[member]) ranking_get(&ranking, code);
    struct amount total = ranking_find(&ranking, code)->total;
    if (parents[code] && total.samples)
      amount_add(&ranking_get(&ranking, parents[code])->total, total);
  }
  struct tree_rows walk;
  if (!tree_rows_begin(&walk, &ranking, parents, 0)) return;
  if (member) {
    walk.first_child[0] = roots[member];
    walk.next_sibling[roots[member]] = 0;
  }
  VIEW_BEGIN(view, columns,
             member ? pool_format(&view->pool, "Family of %s", model->codes[member].name)
                    : "Generated code, with the code that branches off it");
  for (const struct rank *rank; (rank = tree_rows_next(&walk));) {
    code_add_rank_cells(view, rank, rank->key);
    code_add_cells(view, rank->key, NULL);
    rows_add_integer(view->rows, walk.depth);
    view_add_known(view, rank->key == member);
  }
}
