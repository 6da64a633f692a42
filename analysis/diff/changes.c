#include "analysis/diff/changes.h"

#include "analysis/diff/matching.h"

#include <stdlib.h>

/* A range with less than this part of its run is not joined with the lines that it covers. */
static const double NOTABLE_RANGE = 0.005;

struct changes changes_of_categories(struct pool *pool, const struct side sides[SIDES]) {
  struct change *rows = POOL_ARRAY(pool, struct change, CATEGORY_COUNT);
  for (unsigned i = CATEGORY_JIT; rows && i < CATEGORY_COUNT; i++)
    rows[i] = (struct change){category_name(i),
                              .amounts = {sides[OLD].categories[i], sides[NEW].categories[i]}};
  return (struct changes){rows, rows ? CATEGORY_COUNT : 0};
}

struct changes changes_of_functions(struct pool *pool, const struct side sides[SIDES],
                                    uint32_t match_count, bool total) {
  struct change *rows = POOL_ARRAY(pool, struct change, match_count);
  for (unsigned side = OLD; rows && side < SIDES; side++)
    for (uint32_t i = 0; i < sides[side].function_count; i++) {
      const struct side_function *function = &sides[side].functions[i];
      struct change *row = &rows[function->match - 1];
      row->match = function->match;
      row->name = function->name;
      row->where = function->where;
      row->file = function->file;
      row->line = function->line;
      amount_add(&row->amounts[side], total ? function->total : function->self);
    }
  return (struct changes){rows, rows ? match_count : 0};
}

/* ---- Lines ---- */

/* A line or range of either run, numbered as in the new one unless it is gone from there. */
struct compared_range {
  uint32_t match; /* of its function; 0 for the time that has no line */
  bool is_gone, is_notable;
  uint32_t line, last_line;
  unsigned side;
  const struct side_line *found;
};

static struct compared_range place_line(const struct side sides[SIDES], unsigned side,
                                        const struct side_line *found,
                                        const struct function_pair *matched) {
  const struct side_function *from = found->function;
  struct compared_range range = {.match = from ? from->match : 0,
                                 .is_notable = (double)found->self.weight >=
                                               NOTABLE_RANGE * (double)sides[side].whole.weight,
                                 .line = found->line,
                                 .last_line = found->last_line,
                                 .side = side,
                                 .found = found};
  if (!from || side == NEW) return range;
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
static int compare_ranges(const void *left, const void *right) {
  const struct compared_range *a = left, *b = right;
  return COMPARE(a->match, b->match) ?: COMPARE(a->is_gone, b->is_gone) ?: COMPARE(a->line, b->line) ?: COMPARE(b->is_notable, a->is_notable) ?: COMPARE(b->last_line, a->last_line) ?: COMPARE(b->side, a->side);
}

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
  if (!first->match) return row;
  const struct side_function *function = matched[first->match].of[first->is_gone ? OLD : NEW];
  const char *range = last_line > first->line ? pool_format(pool, "-%u", last_line) : "";
  row.name = pool_format(pool, "%s:%u%s%s", found->short_file, first->line, range,
                         first->is_gone ? " (old)" : "");
  row.where = function->name;
  row.text = *range ? NULL : first->found->text;
  row.file = function->file;
  row.line = first->line;
  return row;
}

struct changes changes_of_lines(struct pool *pool, const struct side sides[SIDES],
                                const struct function_pair *matched) {
  size_t count = (size_t)sides[OLD].line_count + sides[NEW].line_count;
  struct compared_range *ranges = POOL_ARRAY(pool, struct compared_range, count), *end = ranges;
  struct changes changes = {POOL_ARRAY(pool, struct change, count), 0};
  if (!ranges || !changes.rows) return changes;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < sides[side].line_count; i++)
      *end++ = place_line(sides, side, &sides[side].lines[i], matched);
  qsort(ranges, count, sizeof *ranges, compare_ranges);
  for (const struct compared_range *first = ranges; first < end;) {
    uint32_t last_line;
    size_t joined = count_overlapping(first, end, &last_line);
    changes.rows[changes.count++] = describe(pool, first, joined, last_line, matched);
    first += joined;
  }
  return changes;
}
