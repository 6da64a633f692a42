#include "analysis/views/ranking.h"

#include <stdlib.h>

struct rank *ranking_get(struct ranking *ranking, uint32_t key) {
  if (!ranking->rank_of_key[key]) {
    ranking->ranks[ranking->count].key = key;
    ranking->rank_of_key[key] = ++ranking->count;
  }
  return &ranking->ranks[ranking->rank_of_key[key] - 1];
}

const struct rank *ranking_find(const struct ranking *ranking, uint32_t key) {
  static const struct rank none;
  return ranking->rank_of_key[key] ? &ranking->ranks[ranking->rank_of_key[key] - 1] : &none;
}

static void charge(struct ranking *ranking, uint32_t key, uint32_t category, struct amount amount) {
  struct rank *rank = ranking_get(ranking, key);
  if (!rank->self.samples) memset(rank->by_category, 0, sizeof rank->by_category);
  amount_add(&rank->self, amount);
  rank->by_category[category] += amount.weight;
  if (!rank->open) amount_add(&rank->total, amount);
}

/* A node's mark is its key plus one, so 0 for NO_KEY. A tally's also has its category. */
enum { CATEGORY_BITS = 4 };
_Static_assert(CATEGORY_COUNT <= 1 << CATEGORY_BITS && MODEL_MAX_ROWS < 1 << (32 - CATEGORY_BITS),
               "a key and a category fit in a mark");

/* A key's total is what passes between its outermost entry and the matching exit. So the running
 * sum is subtracted at the one and added at the other; unsigned arithmetic wraps in between. */
static inline void cross(void *context, uint32_t mark, int direction) {
  struct ranking *ranking = context;
  struct rank *rank = ranking_get(ranking, mark - 1);
  if (direction > 0 ? rank->open++ : --rank->open) return;
  uint64_t sign = (uint64_t)-direction;
  rank->total.samples += sign * ranking->passed.total.samples;
  rank->total.weight += sign * ranking->passed.total.weight;
  if (rank->self.samples) return;
  for (size_t i = 0; i < CATEGORY_COUNT; i++)
    rank->by_category[i] += sign * ranking->passed.by_category[i];
}

static inline void visit(void *context, uint32_t mark, struct amount amount) {
  struct ranking *ranking = context;
  uint32_t category = mark & ((1 << CATEGORY_BITS) - 1);
  amount_add(&ranking->passed.total, amount);
  ranking->passed.by_category[category] += amount.weight;
  if (mark >> CATEGORY_BITS) charge(ranking, (mark >> CATEGORY_BITS) - 1, category, amount);
}

static uint32_t mark_tally(const struct ranking *ranking, uint32_t tally) {
  if (!ranking->view->selection.amounts[tally].samples) return 0;
  uint32_t key =
      ranking->self_key
          ? ranking->self_key(ranking, tally)
          : ranking->node_key(ranking, forest_node(ranking->forest, ranking->model, tally));
  return (key + 1) << CATEGORY_BITS | ranking->model->tallies[tally].category;
}

static void count_over_forest(struct ranking *ranking) {
  struct view *view = ranking->view;
  uint32_t tally_count = view->model->tally_ids.count;
  uint32_t *of_node = POOL_ARRAY(&view->pool, uint32_t, ranking->forest->node_count);
  uint32_t *of_tally = POOL_ARRAY(&view->pool, uint32_t, tally_count);
  if (!view_ok(view)) return;
  for (uint32_t node = 1; node < ranking->forest->node_count; node++)
    of_node[node] = ranking->node_key(ranking, node) + 1;
  for (uint32_t tally = 1; tally < tally_count; tally++)
    of_tally[tally] = mark_tally(ranking, tally);
  struct forest_marks marks = {of_node, of_tally, view->selection.amounts};
  forest_walk(ranking->forest, marks, cross, visit, ranking);
}

bool ranking_count(struct view *view, struct ranking *ranking) {
  if (!view_ok(view)) return false;
  ranking->view = view;
  ranking->model = view->model;
  /* Room for every key costs nothing until it is touched. */
  ranking->ranks = POOL_ARRAY(&view->pool, struct rank, ranking->key_count);
  ranking->rank_of_key = POOL_ARRAY(&view->pool, uint32_t, ranking->key_count);
  if (!view_ok(view)) return false;
  if (ranking->forest)
    count_over_forest(ranking);
  else if (ranking->self_key)
    for (uint32_t tally = 1; tally < view->model->tally_ids.count; tally++)
      visit(ranking, mark_tally(ranking, tally), view->selection.amounts[tally]);
  return view_ok(view);
}

static uint32_t function_of_node(const struct ranking *ranking, uint32_t node) {
  return ranking->model->call_tree->functions[node];
}

bool rank_functions(struct view *view, struct ranking *ranking) {
  const struct forest *tree = call_tree_of(view->model);
  if (!tree) return false;
  *ranking = (struct ranking){
      .key_count = view->model->function_count, .forest = tree, .node_key = function_of_node};
  return ranking_count(view, ranking);
}

struct sort_key {
  uint64_t first, second;
  uint32_t key, index;
};

DEFINE_ORDER(compare_sorted, struct sort_key, FALLING(first), FALLING(second), RISING(key));

static const struct rank *const *sort(const struct ranking *ranking, enum order order,
                                      uint32_t wanted) {
  static const struct rank *const none[1];
  struct pool *pool = &ranking->view->pool;
  size_t room = wanted < ranking->count / 4 ? (size_t)wanted * 2 : ranking->count;
  struct sort_key *sorted = POOL_ARRAY(pool, struct sort_key, room);
  const struct rank **ranks = POOL_ARRAY(pool, const struct rank *, (size_t)wanted + 1);
  if (!sorted || !ranks || !wanted) return none;
  /* A partial sort: whenever the array is full, its colder half is dropped, and later ranks must
   * beat the last one that was kept. */
  size_t count = 0;
  const struct sort_key *threshold = NULL;
  for (uint32_t i = 0; i < ranking->count; i++) {
    const struct rank *rank = &ranking->ranks[i];
    struct sort_key next =
        order == BY_SELF ? (struct sort_key){rank->self.weight, rank->total.weight, rank->key, i}
                         : (struct sort_key){rank->total.weight, rank->self.weight, rank->key, i};
    if (threshold && compare_sorted(&next, threshold) > 0) continue;
    if (count == room) {
      qsort(sorted, count, sizeof *sorted, compare_sorted);
      count = wanted;
      threshold = &sorted[wanted - 1];
    }
    sorted[count++] = next;
  }
  qsort(sorted, count, sizeof *sorted, compare_sorted);
  for (uint32_t i = 0; i < wanted; i++) ranks[i] = &ranking->ranks[sorted[i].index];
  return ranks;
}

const struct rank *const *ranking_sort(const struct ranking *ranking, enum order order) {
  return sort(ranking, order, ranking->count);
}

const struct rank *const *ranking_rows(const struct ranking *ranking, enum order order) {
  int64_t *left = &ranking->view->rows_left;
  uint32_t wanted = ranking->count < *left ? ranking->count : (uint32_t)*left;
  *left -= wanted;
  return sort(ranking, order, wanted);
}

bool tree_rows_begin(struct tree_rows *walk, const struct ranking *ranking, const uint32_t *parents,
                     double min) {
  struct view *view = ranking->view;
  uint64_t least = view_weight(view, min);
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

const struct rank *tree_rows_next(struct tree_rows *walk) {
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

void rank_add_self(struct rank *rank, const struct rank *more) {
  amount_add(&rank->self, more->self);
  rank->total = rank->self;
  for (size_t i = 0; i < CATEGORY_COUNT; i++) rank->by_category[i] += more->by_category[i];
}

/* Where most of the time fell; CATEGORY_NONE if there was none. */
static uint32_t rank_category(const struct rank *rank) {
  uint32_t most = CATEGORY_NONE;
  for (uint32_t category = CATEGORY_JIT; category < CATEGORY_COUNT; category++)
    if (rank->by_category[category] > rank->by_category[most]) most = category;
  return most;
}

void rank_add_shares(struct view *view, const struct rank *rank) {
  view_add_share(view, rank->self, view->selection.whole);
  view_add_share(view, rank->total, view->selection.whole);
}

void rank_add_name(struct view *view, const struct rank *rank, const char *name, const char *file,
                   uint32_t line) {
  rows_add_string(view->rows, category_name(rank_category(rank)));
  rows_add_string(view->rows, name);
  rows_add_string(view->rows, file);
  view_add_known(view, line);
}

void rank_add_cells(struct view *view, const struct rank *rank, const char *name, const char *file,
                    uint32_t line) {
  rank_add_shares(view, rank);
  rank_add_name(view, rank, name, file, line);
}
