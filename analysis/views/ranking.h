/* A ranking: the selected samples, added up by a key such as a function or a line.
 *
 * Each sample counts as `self` for at most one key, and as `total` for every key on its stack, once
 * however often it is there. The cost is linear in the number of stacks, whatever their depth.
 *
 * Set the first group of fields, call ranking_count, and read the ranks with ranking_rows,
 * ranking_sort or ranking_find. Everything lies in the view's pool. */
#pragma once

#include "analysis/views/forest.h"
#include "analysis/views/view.h"

#define NO_KEY UINT32_MAX

struct rank {
  uint32_t key;
  uint32_t open; /* how often the key is on the stack being counted */
  struct amount self, total;
  uint64_t by_category[CATEGORY_COUNT]; /* the weights of `self`; of `total` if it has no self */
};

struct ranking;
typedef uint32_t ranking_key(const struct ranking *ranking, uint32_t tally_or_node);

struct ranking {
  /* Given by the caller. A key is below `key_count`, or NO_KEY. */
  uint32_t key_count;
  ranking_key *self_key; /* of a tally; by default that of its node */
  const struct forest *forest;
  ranking_key *node_key; /* of a node of `forest`; without the two, `total` is `self` */
  uint32_t subject;      /* for the key functions */
  const void *context;   /* likewise */

  struct view *view;
  const struct model *model;
  struct rank *ranks; /* in no order */
  uint32_t count;
  uint32_t *rank_of_key; /* an index plus one */
  struct rank passed;    /* the total of the tallies counted so far */
};

/* Counts the selection; without key functions, only makes an empty ranking. */
bool ranking_count(struct view *view, struct ranking *ranking);

/* Ranks all functions, over the call tree. */
bool rank_functions(struct view *view, struct ranking *ranking);

/* The rank of a key, which is added if need be. */
struct rank *ranking_get(struct ranking *ranking, uint32_t key);

/* The rank of a key, or one that is all zeros. */
const struct rank *ranking_find(const struct ranking *ranking, uint32_t key);

enum order { BY_SELF, BY_TOTAL };

/* The ranks, hottest first and then by key, with NULL after them. Never NULL itself. */
const struct rank *const *ranking_sort(const struct ranking *ranking, enum order order);

/* The same, cut to the rows that `limit` allows. They count as taken. */
const struct rank *const *ranking_rows(const struct ranking *ranking, enum order order);

/* Walks the keys of a ranking depth first, as the nodes of a tree. Node 0 is above the roots. */
struct tree_rows {
  const struct ranking *ranking;
  const uint32_t *parents;
  uint32_t *first_child, *next_sibling; /* hottest first */
  uint32_t at, depth;                   /* the node reached; the roots have depth 0 */
};

/* Links the nodes whose total is at least `min` percent. */
bool tree_rows_begin(struct tree_rows *walk, const struct ranking *ranking, const uint32_t *parents,
                     double min);

/* Moves to the next node and gives its rank; NULL at the end, or when no more rows are wanted. */
const struct rank *tree_rows_next(struct tree_rows *walk);

/* Adds the self time of a rank in another ranking to one that has only self time. */
void rank_add_self(struct rank *rank, const struct rank *more);

/* The columns that every ranking starts with, given the styles of those it may hide. */
/* clang-format off */
#define SHARE_COLUMNS(total_style)                                                                 \
  {"self_percent", "percent"}, {"self", "count"}, {"total_percent", total_style},                  \
  {"total", "hidden"}
#define NAME_COLUMNS(category_style)                                                               \
  {"category", category_style}, {"name", "text"}, {"file", "hidden"}, {"line", "hidden"}
#define RANK_COLUMNS(total_style, category_style)                                                  \
  SHARE_COLUMNS(total_style), NAME_COLUMNS(category_style)
/* clang-format on */

/* Add the cells of SHARE_COLUMNS, of NAME_COLUMNS, and of both. */
void rank_add_shares(struct view *view, const struct rank *rank);
void rank_add_name(struct view *view, const struct rank *rank, const char *name, const char *file,
                   uint32_t line);
void rank_add_cells(struct view *view, const struct rank *rank, const char *name, const char *file,
                    uint32_t line);

/* ---- Time that may belong to inlined functions, from inlined.c ---- */

/* A JIT may be unable to split a run of instructions between a function and those that it inlined.
 * Such time counts for the caller, which is certain, and is an upper bound for the others. */

/* For each function, the weight of the selected samples that may be its own but are not known to
 * be. In the view's pool, or NULL. `most`, unless NULL, gets the function with the most, or 0. */
const uint64_t *inlined_uncertain_weights(struct view *view, uint32_t *most);

/* A format for the share and the name of that function. */
#define INLINED_NOTE                                                                               \
  "Some time cannot be split between a function and those inlined into it, and counts for the"     \
  " caller: up to %.1f%% more may belong to %s."
