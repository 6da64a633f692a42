/* The diff primitive: two profiles as one table of changes. */
#include "analysis/diff/changes.h"
#include "analysis/diff/matching.h"
#include "protocol/base/clock.h"
#include "protocol/primitives/analysis.h"

#include <inttypes.h>

enum { MAX_JIT_NOTES = 10, MIN_INTERPRETED_SAMPLES = 10 };
static const double NOTABLE_INTERPRETED_PERCENT = 1;
static const double NOTABLE_LENGTH_RATIO = 1.2;
static const char *const SIDE_NAMES[] = {"old", "new"};

enum by { BY_FUNCTION, BY_LINE, BY_CATEGORY, BY_COUNT };

struct diff {
  enum by by;
  int64_t total, same_work, limit;
  struct side sides[SIDES];
  struct function_pair *matched; /* by match */
  uint32_t match_count;
  struct pool pool;
};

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
  vmscope_status status = side_read(&diff->sides[side], profile, query, diff->by == BY_LINE);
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

static void add_row(const struct diff *diff, vmscope_rows *rows, const struct change *change,
                    bool has_fallen) {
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
  rows_add_integer(rows, has_fallen);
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
  struct changes changes =
      diff->by == BY_CATEGORY ? changes_of_categories(&diff->pool, sides)
      : diff->by == BY_LINE
          ? changes_of_lines(&diff->pool, sides, diff->matched)
          : changes_of_functions(&diff->pool, sides, diff->match_count, diff->total);
  if (diff->pool.failed) return error_no_memory();
  changes_measure(&changes, sides, diff->same_work);

  vmscope_rows *rows = ROWS_CREATE(columns);
  const char *filters = sides[NEW].filters;
  rows_set_title(rows, "%s%s: from %.2f s (%" PRIu64 " samples) to %.2f s (%" PRIu64 ")%s%s%s",
                 titles[diff->by], diff->total ? ", with what they call" : "",
                 seconds(sides[OLD].whole), sides[OLD].whole.samples, seconds(sides[NEW].whole),
                 sides[NEW].whole.samples, *filters ? " [" : "", filters, *filters ? "]" : "");
  for (size_t i = 0; i < changes.count && (int64_t)i < diff->limit; i++)
    add_row(diff, rows, &changes.rows[i],
            fell_out_of_jit(diff, diff->matched[changes.rows[i].match]));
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
