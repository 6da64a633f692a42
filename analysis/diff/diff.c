/* The diff primitive: two profiles as one table of changes. */
#include "analysis/diff/side.h"
#include "protocol/base/clock.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* A row of a diff: a thing, with its samples in each run. */
struct change {
  const char *name, *where, *text, *file;
  uint32_t line;
  uint32_t match; /* if it is a function, else 0 */
  struct amount amounts[SIDES];
  double points, error; /* set by changes_measure */
};

/* One function in both runs. A side that lacks it is NULL. */
struct function_pair {
  const struct side_function *of[SIDES];
};

enum by { BY_FUNCTION, BY_LINE, BY_CATEGORY, BY_COUNT };

struct diff {
  enum by by;
  int64_t total, same_work, limit;
  struct side sides[SIDES];
  struct function_pair *matched; /* by match */
  uint32_t match_count;
  struct change *changes; /* the rows; until they are measured, some have no samples */
  size_t change_count;
  struct pool pool;
};

static bool change_is_real(const struct change *change) {
  return fabs(change->points) > change->error;
}

/* A range with less than this part of its run is not joined with the lines that it covers. */
static const double NOTABLE_RANGE = 0.005;

/* NULL when out of memory. */
static struct change *make_changes(struct diff *diff, size_t count) {
  diff->change_count = count;
  return diff->changes = POOL_ARRAY(&diff->pool, struct change, count);
}

static void compare_categories(struct diff *diff) {
  const struct side *sides = diff->sides;
  struct change *rows = make_changes(diff, CATEGORY_COUNT);
  for (unsigned i = CATEGORY_JIT; rows && i < CATEGORY_COUNT; i++)
    rows[i] = (struct change){category_name(i),
                              .amounts = {sides[OLD].categories[i], sides[NEW].categories[i]}};
}

static void compare_functions(struct diff *diff) {
  const struct side *sides = diff->sides;
  struct change *rows = make_changes(diff, diff->match_count);
  for (unsigned side = OLD; rows && side < SIDES; side++)
    for (uint32_t i = 0; i < sides[side].function_count; i++) {
      const struct side_function *function = &sides[side].functions[i];
      struct change *row = &rows[function->match - 1];
      row->match = function->match;
      row->name = function->shown_name;
      row->where = function->where;
      row->file = function->file;
      row->line = function->line;
      amount_add(&row->amounts[side], diff->total ? function->total : function->self);
    }
}

/* ---- Lines ---- */

/* A line or range of either run, numbered as in the new one unless it is gone from there. */
struct compared_range {
  uint32_t match; /* of its function */
  bool is_gone, is_notable;
  uint32_t line, last_line;
  unsigned side;
  const struct side_line *found;
};

static struct compared_range place_line(const struct side sides[SIDES], unsigned side,
                                        const struct side_line *found,
                                        const struct function_pair *matched) {
  const struct side_function *from = found->function;
  struct compared_range range = {.match = from->match,
                                 .is_notable = (double)found->self.weight >=
                                               NOTABLE_RANGE * (double)sides[side].whole.weight,
                                 .line = found->line,
                                 .last_line = found->last_line,
                                 .side = side,
                                 .found = found};
  if (!found->line || side == NEW) return range;
  const struct side_function *to = matched[from->match].of[NEW];
  /* A range whose ends were edited shrinks to the lines that are left. */
  uint32_t first = 0, last = 0, inner = found->line, outer = found->last_line;
  while (to && !(first = line_match(from, inner, to)) && inner < outer && side_text(from, inner))
    inner++;
  while (first && !(last = line_match(from, outer, to)) && outer > inner && side_text(from, outer))
    outer--;
  range.is_gone = !first;
  if (!first) return range;
  range.line = first;
  range.last_line = last > first ? last : first;
  return range;
}

/* By place, with the widest of those that begin together first. */
DEFINE_ORDER(compare_ranges, struct compared_range, RISING(match), RISING(is_gone), RISING(line),
             FALLING(is_notable), FALLING(last_line), FALLING(side));

/* Two runs cut a function into different traces, so their ranges differ. Those that overlap become
 * one row, or else time would seem to move between them. Returns how many overlap. */
static size_t count_overlapping(const struct compared_range *first,
                                const struct compared_range *end, uint32_t *last_line) {
  const struct compared_range *next = first + 1;
  *last_line = first->last_line;
  for (; next < end && next->match == first->match && next->is_gone == first->is_gone; next++) {
    bool is_same = next->line == first->line && next->last_line == first->last_line;
    if (!is_same && !(first->is_notable && next->line <= *last_line)) break;
    if (next->is_notable && next->last_line > *last_line) *last_line = next->last_line;
  }
  return (size_t)(next - first);
}

static struct change describe(struct pool *pool, const struct compared_range *first, size_t count,
                              uint32_t last_line, const struct function_pair *matched) {
  struct change row = {.name = "(no line)"};
  const struct side_line *found = first->found;
  for (const struct compared_range *at = first; at < first + count; at++) {
    amount_add(&row.amounts[at->side], at->found->self);
    if (at->side == NEW) found = at->found;
  }
  const struct side_function *function =
      first->line ? matched[first->match].of[first->is_gone ? OLD : NEW] : found->function;
  row.where = function->shown_name;
  row.file = function->file;
  if (!first->line) return row;
  const char *range = last_line > first->line ? pool_format(pool, "-%u", last_line) : "";
  row.name = pool_format(pool, "%s:%u%s%s", found->short_file, first->line, range,
                         first->is_gone ? " (old)" : "");
  row.text = *range ? NULL : first->found->text;
  row.line = first->line;
  return row;
}

static void compare_lines(struct diff *diff) {
  const struct side *sides = diff->sides;
  size_t count = (size_t)sides[OLD].line_count + sides[NEW].line_count;
  struct compared_range *ranges = POOL_ARRAY(&diff->pool, struct compared_range, count),
                        *end = ranges;
  struct change *row = make_changes(diff, count);
  if (!ranges || !row) return;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < sides[side].line_count; i++)
      *end++ = place_line(sides, side, &sides[side].lines[i], diff->matched);
  qsort(ranges, count, sizeof *ranges, compare_ranges);
  for (const struct compared_range *first = ranges; first < end;) {
    uint32_t last_line;
    size_t joined = count_overlapping(first, end, &last_line);
    *row++ = describe(&diff->pool, first, joined, last_line, diff->matched);
    first += joined;
  }
}

/* ---- How far sampling alone can move a row ---- */

/* Samples are assumed to be independent, each row's with its own mean weight. Each count gets one
 * sample more, so that a row with none still has an error. The bound holds for all the rows of a
 * table together (Bonferroni): with a thousand rows, a bound for each alone would always find some
 * that changed. */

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

static double change_rank(const struct change *change) {
  return change_is_real(change) ? change->points : fabs(change->points);
}

DEFINE_ORDER(compare_changes, struct change, COMPARE(change_is_real(b), change_is_real(a)),
             COMPARE(change_rank(b), change_rank(a)), FALLING(amounts[NEW].weight),
             strcmp(a->name, b->name));

/* Drops the rows with no samples, and sets `points` and `error`: of the difference between the
 * shares, or with `same_work` between the times, in percent of the old run's whole time. Then sorts
 * them: real changes first, from the greatest rise to the greatest fall, then the rest by size. */
static void changes_measure(struct diff *diff) {
  const struct side *sides = diff->sides;
  size_t kept = 0, tested = 0;
  for (size_t i = 0; i < diff->change_count; i++) {
    uint64_t samples =
        diff->changes[i].amounts[OLD].samples + diff->changes[i].amounts[NEW].samples;
    if (samples) diff->changes[kept++] = diff->changes[i];
    tested += samples >= LEAST_TESTED_SAMPLES;
  }
  diff->change_count = kept;
  double deviations = deviations_for(FALSE_ALARM / (double)(tested ? tested : 1));
  /* A run's whole time is read from a clock, so a part's time has only the error of its share. */
  double scale =
      diff->same_work ? (double)sides[NEW].whole.weight / (double)sides[OLD].whole.weight : 1;
  for (struct change *row = diff->changes; row < diff->changes + kept; row++) {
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
  if (kept) qsort(diff->changes, kept, sizeof *diff->changes, compare_changes);
}

/* ---- The table ---- */

enum { MAX_JIT_NOTES = 10, MIN_INTERPRETED_SAMPLES = 10 };
static const double NOTABLE_INTERPRETED_PERCENT = 1;
static const double NOTABLE_LENGTH_RATIO = 1.2;
static const char *const SIDE_NAMES[] = {"old", "new"};

static vmscope_status read_options(struct diff *diff, const struct query *query) {
  static const char *const names[] = {"function", "line", "category"};
  const char *by = query_get(query, "by");
  while (by && diff->by < BY_COUNT && strcmp(by, names[diff->by]) != 0) diff->by++;
  if (diff->by == BY_COUNT)
    return error_set(VMSCOPE_INVALID, "a diff is by function, line or category, not '%s'", by);
  vmscope_status status = query_allow(query, "by total same_work " SELECTION_FILTERS " limit");
  if (!status) status = query_integer(query, "total", 0, 1, &diff->total);
  if (!status) status = query_integer(query, "same_work", 0, 1, &diff->same_work);
  if (!status) status = query_integer(query, "limit", 0, INT64_MAX, &diff->limit);
  if (!status && diff->total && diff->by != BY_FUNCTION)
    return error_set(VMSCOPE_INVALID, "only functions can be compared by their total time");
  return status;
}

static vmscope_status read_side(struct diff *diff, unsigned side, int64_t profile,
                                const struct query *query) {
  diff->sides[side].wants_lines = diff->by == BY_LINE;
  vmscope_status status = side_read(&diff->sides[side], profile, query);
  if (status)
    return error_set(status, "in the %s profile: %s", SIDE_NAMES[side],
                     pool_string(&diff->pool, text_of(vmscope_error())));
  if (diff->sides[side].whole.samples && diff->sides[side].whole.weight) return VMSCOPE_OK;
  const char *why = vmscope_rows_note(diff->sides[side].notes, 0);
  return error_set(VMSCOPE_NOT_FOUND, "the %s profile has no samples to compare. %s",
                   SIDE_NAMES[side], why ? why : "");
}

static bool pair_functions(struct diff *diff) {
  diff->match_count = functions_match(diff->sides);
  diff->matched = POOL_ARRAY(&diff->pool, struct function_pair, (size_t)diff->match_count + 1);
  if (!diff->match_count || !diff->matched) return false;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < diff->sides[side].function_count; i++) {
      const struct side_function *function = &diff->sides[side].functions[i];
      const struct side_function **best = &diff->matched[function->match].of[side];
      if (!*best || function->self.weight > (*best)->self.weight) *best = function;
    }
  return true;
}

static double seconds(struct amount amount) { return (double)amount.weight / SECOND; }

/* Mostly compiled before, if only inside its caller, and mostly interpreted now. */
static bool fell_out_of_jit(const struct diff *diff, struct function_pair matched) {
  const struct side_function *old = matched.of[OLD], *new = matched.of[NEW];
  if (!old || !new || !new->file || new->self.samples < MIN_INTERPRETED_SAMPLES) return false;
  double before = percent_of(old->interpreted, diff->sides[OLD].whole.weight);
  double now = percent_of(new->interpreted, diff->sides[NEW].whole.weight);
  bool was_compiled = old->compiled > 2 * old->interpreted ||
                      (old->may_be_inlined && before < NOTABLE_INTERPRETED_PERCENT / 2);
  bool has_risen = now >= NOTABLE_INTERPRETED_PERCENT && now > 2 * before;
  return was_compiled && has_risen && new->interpreted > 2 * new->compiled;
}

static void note_jit(const struct diff *diff, vmscope_rows *rows) {
  size_t count = 0;
  for (uint32_t match = 1; match <= diff->match_count; match++) {
    if (!fell_out_of_jit(diff, diff->matched[match]) || ++count > MAX_JIT_NOTES) continue;
    const struct side_function *new = diff->matched[match].of[NEW];
    rows_add_note(rows, "%s (%s) fell out of the JIT: interpreting it now takes %.1f%%.%s%s",
                  new->name, new->where,
                  percent_of(new->interpreted, diff->sides[NEW].whole.weight),
                  new->abort_reason ? " The JIT gave up at " : "",
                  new->abort_reason ? new->abort_reason : "");
  }
  if (count > MAX_JIT_NOTES) rows_add_note(rows, "So did %zu more.", count - MAX_JIT_NOTES);
}

static void add_notes(const struct diff *diff, vmscope_rows *rows) {
  const struct side *sides = diff->sides;
  double ratio = seconds(sides[NEW].whole) / seconds(sides[OLD].whole);
  note_jit(diff, rows);
  if (sides[OLD].is_wall != sides[NEW].is_wall)
    rows_add_note(rows, "One profile is of CPU time and the other of wall time.");
  if (diff->same_work)
    rows_add_note(rows, "The errors are those of sampling. A machine that was busier during one "
                        "run changes its times too.");
  else if (ratio > NOTABLE_LENGTH_RATIO || ratio < 1 / NOTABLE_LENGTH_RATIO)
    rows_add_note(rows, "These are shares, and one also rises when something else gets faster. If "
                        "both runs did the same work, compare their times with --same-work.");
  for (unsigned side = OLD; side < SIDES; side++) {
    const char *note;
    for (size_t i = 0; (note = vmscope_rows_note(sides[side].notes, i)); i++)
      rows_add_note(rows, "In the %s profile: %s", SIDE_NAMES[side], note);
  }
}

static void add_row(const struct diff *diff, vmscope_rows *rows, const struct change *change) {
  static const char *const verdicts[2][2] = {{"less", "more"}, {"faster", "slower"}};
  for (unsigned side = OLD; side < SIDES; side++) {
    rows_add_double(rows, percent_of(change->amounts[side].weight, diff->sides[side].whole.weight));
    rows_add_double(rows, seconds(change->amounts[side]));
    rows_add_integer(rows, (int64_t)change->amounts[side].samples);
  }
  rows_add_double(rows, change->points);
  rows_add_double(rows, change->error);
  rows_add_format(rows, "%+6.1f +/- %.1f", change->points, change->error);
  rows_add_string(rows,
                  change_is_real(change) ? verdicts[diff->same_work][change->points > 0] : "noise");
  rows_add_string(rows, change->name);
  rows_add_string(rows, change->where);
  rows_add_string(rows, change->text);
  rows_add_string(rows, change->file);
  if (change->line)
    rows_add_integer(rows, change->line);
  else
    rows_add_nothing(rows);
  rows_add_integer(rows, fell_out_of_jit(diff, diff->matched[change->match]));
}

static vmscope_status make_rows(struct diff *diff, vmscope_rows **result) {
  static const char *const titles[] = {"Functions", "Lines", "Categories"};
  const char *share = diff->same_work ? "hidden" : "percent";
  const char *time = diff->same_work ? "seconds" : "hidden";
  const struct column columns[] = {{"old_percent", share},
                                   {"old_seconds", time},
                                   {"old_samples", "hidden"},
                                   {"new_percent", share},
                                   {"new_seconds", time},
                                   {"new_samples", "hidden"},
                                   {"change_points", "hidden"},
                                   {"error_points", "hidden"},
                                   {"change", "text"},
                                   {"verdict", "text"},
                                   {"name", "text"},
                                   {"where", "text"},
                                   {"text", "text"},
                                   {"file", "hidden"},
                                   {"line", "hidden"},
                                   {"fell_out_of_jit", "hidden"}};
  const struct side *sides = diff->sides;
  if (diff->by == BY_CATEGORY) compare_categories(diff);
  if (diff->by == BY_LINE) compare_lines(diff);
  if (diff->by == BY_FUNCTION) compare_functions(diff);
  if (diff->pool.failed) return error_no_memory();
  changes_measure(diff);

  vmscope_rows *rows = ROWS_CREATE(columns);
  const char *filters = sides[NEW].filters;
  rows_set_title(rows, "%s%s: from %.2f s (%" PRIu64 " samples) to %.2f s (%" PRIu64 ")%s%s%s",
                 titles[diff->by], diff->total ? ", with what they call" : "",
                 seconds(sides[OLD].whole), sides[OLD].whole.samples, seconds(sides[NEW].whole),
                 sides[NEW].whole.samples, *filters ? " [" : "", filters, *filters ? "]" : "");
  for (size_t i = 0; i < diff->change_count && (int64_t)i < diff->limit; i++)
    add_row(diff, rows, &diff->changes[i]);
  add_notes(diff, rows);
  return rows_finish(rows, result);
}

vmscope_status analysis_diff(int64_t old, int64_t new, const char *text, vmscope_rows **rows) {
  struct diff diff = {.limit = INT64_MAX};
  struct query query;
  vmscope_status status = query_parse(&query, text);
  if (!status) status = read_options(&diff, &query);
  if (!status) status = read_side(&diff, OLD, old, &query);
  if (!status) status = read_side(&diff, NEW, new, &query);
  if (!status) status = pair_functions(&diff) ? make_rows(&diff, rows) : error_no_memory();
  side_free(&diff.sides[OLD]);
  side_free(&diff.sides[NEW]);
  pool_free(&diff.pool);
  query_free(&query);
  return status;
}
