/* The rows of a diff: a thing, with its samples in each run. */
#ifndef ANALYSIS_DIFF_CHANGES_H
#define ANALYSIS_DIFF_CHANGES_H

#include "analysis/diff/side.h"

struct change {
  const char *name, *where, *text, *file;
  uint32_t line;
  uint32_t match; /* if it is a function, else 0 */
  struct amount amounts[SIDES];
  double points, error; /* set by changes_measure */
};

struct changes {
  struct change *rows;
  size_t count;
};

/* One function in both runs. A side that lacks it is NULL. */
struct function_pair {
  const struct side_function *of[SIDES];
};

/* These make their rows in `pool`; some have no samples. `matched` is indexed by match. */
struct changes changes_of_categories(struct pool *pool, const struct side sides[SIDES]);
struct changes changes_of_functions(struct pool *pool, const struct side sides[SIDES],
                                    uint32_t match_count, bool total);
struct changes changes_of_lines(struct pool *pool, const struct side sides[SIDES],
                                const struct function_pair *matched);

/* Drops the rows with no samples, and sets `points` and `error`: of the difference between the
 * shares, or with `same_work` between the times, in percent of the old run's whole time. Then sorts
 * them: real changes first, from the greatest rise to the greatest fall, then the rest by size. */
void changes_measure(struct changes *changes, const struct side sides[SIDES], bool same_work);

static inline bool change_is_real(const struct change *change) {
  return change->points > change->error || change->points < -change->error;
}

#endif
