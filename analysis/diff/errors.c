/* How far sampling alone can move a row.
 *
 * Samples are assumed to be independent, each row's with its own mean weight. Each count gets one
 * sample more, so that a row with none still has an error. The bound holds for all the rows of a
 * table together (Bonferroni): with a thousand rows, a bound for each alone would always find some
 * that changed. */
#include "analysis/diff/changes.h"

#include <math.h>
#include <stdlib.h>

static const double FALSE_ALARM = 0.01; /* the chance that noise passes the bound in any row */
enum { LEAST_TESTED_SAMPLES = 5 };      /* a row with fewer in both runs together never passes it */

/* How many standard deviations a normal variable exceeds, in either direction, with this chance. */
static double deviations_for(double chance) {
  double low = 0, high = 10;
  while (high - low > 1e-6) {
    double middle = (low + high) / 2;
    *(erfc(middle / M_SQRT2) > chance ? &low : &high) = middle;
  }
  return high;
}

/* Of the weight of a part of a run. */
static double variance_of(struct amount part, struct amount whole) {
  struct amount typical = part.samples ? part : whole;
  double weight = (double)typical.weight / (double)typical.samples;
  return weight * weight * ((double)part.samples + 1);
}

static double share_variance(struct amount part, struct amount whole) {
  struct amount rest = {0};
  if (part.samples < whole.samples && part.weight < whole.weight)
    rest = (struct amount){whole.samples - part.samples, whole.weight - part.weight};
  double all = (double)whole.weight;
  double share =
      ((double)part.weight + all / (double)whole.samples) / (all + 2 * all / (double)whole.samples);
  double other = share < 1 ? 1 - share : 0;
  return (other * other * variance_of(part, whole) + share * share * variance_of(rest, whole)) /
         (all * all);
}

static int compare_changes(const void *left, const void *right) {
  const struct change *a = left, *b = right;
  bool is_real = change_is_real(a);
  return COMPARE(change_is_real(b), is_real) ?: (is_real ? COMPARE(b->points, a->points) : COMPARE(fabs(b->points), fabs(a->points))) ?: COMPARE(b->amounts[NEW].weight, a->amounts[NEW].weight) ?: strcmp(a->name, b->name);
}

void changes_measure(struct changes *changes, const struct side sides[SIDES], bool same_work) {
  size_t kept = 0, tested = 0;
  for (size_t i = 0; i < changes->count; i++) {
    uint64_t samples =
        changes->rows[i].amounts[OLD].samples + changes->rows[i].amounts[NEW].samples;
    if (samples) changes->rows[kept++] = changes->rows[i];
    tested += samples >= LEAST_TESTED_SAMPLES;
  }
  changes->count = kept;
  double deviations = deviations_for(FALSE_ALARM / (double)(tested ? tested : 1));
  /* A run's whole time is read from a clock, so a part's time has only the error of its share. */
  double scale = same_work ? (double)sides[NEW].whole.weight / (double)sides[OLD].whole.weight : 1;
  for (struct change *row = changes->rows; row < changes->rows + kept; row++) {
    double shares[SIDES], variances[SIDES];
    struct amount both = {0}, wholes = {0};
    for (unsigned side = OLD; side < SIDES; side++) {
      shares[side] = (double)row->amounts[side].weight / (double)sides[side].whole.weight;
      variances[side] = share_variance(row->amounts[side], sides[side].whole);
      amount_add(&both, row->amounts[side]);
      amount_add(&wholes, sides[side].whole);
    }
    /* A short run may miss a row by chance, and then its own samples understate its error. */
    double pooled = (double)both.samples / (double)wholes.samples;
    for (unsigned side = OLD; side < SIDES; side++)
      variances[side] =
          fmax(variances[side], pooled * (1 - pooled) / (double)sides[side].whole.samples);
    row->points = 100 * (scale * shares[NEW] - shares[OLD]);
    row->error = 100 * deviations * sqrt(variances[OLD] + scale * scale * variances[NEW]);
  }
  if (kept) qsort(changes->rows, kept, sizeof *changes->rows, compare_changes);
}
