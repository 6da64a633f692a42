#include "analysis/diff/changes.h"

#include "analysis/diff/matching.h"

#include <stdlib.h>

/* A range with less than this part of its run does not draw the lines that it covers into it. */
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
struct stretch {
  uint32_t match; /* of its function; 0 for the time that has no line */
  bool is_gone, is_notable;
  uint32_t line, last_line;
  unsigned side;
  const struct side_line *found;
};

static struct stretch place_line(const struct side sides[SIDES], unsigned side,
                                 const struct side_line *found, const struct twins *twins) {
  const struct side_function *from = found->function;
  struct stretch stretch = {.match = from ? from->match : 0,
                            .is_notable = (double)found->self.weight >=
                                          NOTABLE_RANGE * (double)sides[side].whole.weight,
                            .line = found->line,
                            .last_line = found->last_line,
                            .side = side,
                            .found = found};
  if (!from || side == NEW) return stretch;
  const struct side_function *to = twins[from->match].of[NEW];
  /* A range whose ends were edited shrinks to the lines that are left. */
  uint32_t first = 0, last = 0, inner = found->line, outer = found->last_line;
  while (to && !(first = line_match(from, inner, to)) && inner < outer && side_text(from, inner))
    inner++;
  while (first && !(last = line_match(from, outer, to)) && outer > inner && side_text(from, outer))
    outer--;
  stretch.is_gone = !first;
  if (!first) return stretch;
  stretch.line = first;
  stretch.last_line = last > first ? last : first;
  return stretch;
}

/* By place, with the widest of those that begin together first. */
static int compare_stretches(const void *left, const void *right) {
  const struct stretch *a = left;
  const struct stretch *b = right;
  if (a->match != b->match) return a->match < b->match ? -1 : 1;
  if (a->is_gone != b->is_gone) return a->is_gone ? 1 : -1;
  if (a->line != b->line) return a->line < b->line ? -1 : 1;
  if (a->is_notable != b->is_notable) return a->is_notable ? -1 : 1;
  if (a->last_line != b->last_line) return a->last_line > b->last_line ? -1 : 1;
  return (int)b->side - (int)a->side;
}

/* Two runs cut a function into different traces, so their ranges differ. Those that overlap become
 * one row, or else time would seem to move between them. Returns how many do. */
static size_t gather(const struct stretch *first, const struct stretch *end, uint32_t *last_line) {
  const struct stretch *next = first + 1;
  *last_line = first->last_line;
  for (; next < end && next->match == first->match && next->is_gone == first->is_gone; next++) {
    bool is_same = next->line == first->line && next->last_line == first->last_line;
    if (!is_same && !(first->is_notable && next->line <= *last_line)) break;
    if (next->is_notable && next->last_line > *last_line) *last_line = next->last_line;
  }
  return (size_t)(next - first);
}

static struct change describe(struct pool *pool, const struct stretch *first, size_t count,
                              uint32_t last_line, const struct twins *twins) {
  struct change row = {.name = "(no line)"};
  const struct side_line *found = first->found;
  for (const struct stretch *at = first; at < first + count; at++) {
    amount_add(&row.amounts[at->side], at->found->self);
    if (at->side == NEW) found = at->found;
  }
  if (!first->match) return row;
  const struct side_function *function = twins[first->match].of[first->is_gone ? OLD : NEW];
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
                                const struct twins *twins) {
  size_t count = (size_t)sides[OLD].line_count + sides[NEW].line_count;
  struct stretch *stretches = POOL_ARRAY(pool, struct stretch, count), *end = stretches;
  struct changes changes = {POOL_ARRAY(pool, struct change, count), 0};
  if (!stretches || !changes.rows) return changes;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < sides[side].line_count; i++)
      *end++ = place_line(sides, side, &sides[side].lines[i], twins);
  qsort(stretches, count, sizeof *stretches, compare_stretches);
  for (const struct stretch *first = stretches; first < end;) {
    uint32_t last_line;
    size_t gathered = gather(first, end, &last_line);
    changes.rows[changes.count++] = describe(pool, first, gathered, last_line, twins);
    first += gathered;
  }
  return changes;
}
