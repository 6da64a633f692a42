#include "analysis/diff/side.h"

#include "analysis/views/distinct_names.h"
#include "analysis/views/line_index.h"
#include "analysis/views/views.h"

#include <ctype.h>
#include <stdlib.h>

static const char *copy_string(struct side *side, const char *string) {
  return string ? pool_string(&side->pool, text_of(string)) : NULL;
}

/* Blanks do not count, so a line still matches after it was indented differently. */
static uint64_t hash_line(struct text line) {
  uint64_t hash = 0;
  for (size_t i = 0; i < line.size; i++)
    if (line.data[i] != ' ' && line.data[i] != '\t') hash = hash_word(hash, (uint8_t)line.data[i]);
  return hash | 1;
}

static void copy_texts(struct view *view, struct side *side, uint32_t index,
                       struct side_function *function) {
  struct pool *pool = &side->pool;
  uint64_t source = (uint64_t)view->model->functions[index].source;
  uint32_t count = source_line_count(view, index);
  if (!count) return;
  uint64_t *hashes = map_get_pointer(&side->line_hashes, source);
  if (!hashes && (hashes = POOL_ARRAY(pool, uint64_t, count))) {
    for (uint32_t i = 0; i < count; i++) hashes[i] = hash_line(source_line(view, index, i + 1));
    pool_put(pool, &side->line_hashes, source, (uintptr_t)hashes);
  }
  function->texts = hashes;
  function->text_count = hashes ? count : 0;
}

static void copy_functions(struct view *view, struct side *side) {
  const struct model *model = view->model;
  struct ranking ranking;
  if (!rank_functions(view, &ranking)) return;
  const uint64_t *uncertain = inlined_uncertain_weights(view, NULL);
  const char *const *reasons = abort_reasons_by_function(view);
  const char *const *names = distinct_names(view, NAMING_SHORT);
  side->functions = POOL_ARRAY(&side->pool, struct side_function, model->function_count);
  if (!uncertain || !reasons || !names || !side->functions) return;
  side->function_count = model->function_count;
  for (uint32_t i = 0; i < model->function_count; i++) {
    const struct model_function *known = &model->functions[i];
    const struct rank *rank = ranking_find(&ranking, i);
    const char *library = known->library ? model->libraries[known->library].name : NULL;
    struct side_function *function = &side->functions[i];
    struct text signature = function_signature(model, i);
    *function = (struct side_function){
        .name = copy_string(side, known->name),
        .shown_name = copy_string(side, library ? names[i] : known->name),
        .symbol = hash_bytes(hash_string(hash_string(0, library), known->short_file),
                             signature.data, signature.size),
        .address = model->codes[known->code].address,
        .where = copy_string(side, view_where(view, i)),
        .file = copy_string(side, known->file),
        .line = known->line,
        .last_line = known->last_line,
        .self = rank->self,
        .total = rank->total,
        .compiled = rank->self.samples ? rank->by_category[CATEGORY_JIT] : 0,
        .interpreted = rank->self.samples ? rank->by_category[CATEGORY_INTERPRETER] : 0,
        .may_be_inlined = uncertain[i] > 0,
        .abort_reason = copy_string(side, reasons[i])};
    function->home = function_has_lines(known) && known->file
                         ? function->file
                         : copy_string(side, library ? library : "");
    copy_texts(view, side, i, function);
  }
}

static void copy_lines(struct view *view, struct side *side) {
  struct ranking ranking;
  if (!side->functions || !rank_lines(view, 0, &ranking)) return;
  side->lines = POOL_ARRAY(&side->pool, struct side_line, ranking.count);
  for (uint32_t i = 0; side->lines && i < ranking.count; i++) {
    const struct rank *rank = &ranking.ranks[i];
    const struct source_range *place = &view->model->line_index->places[rank->key];
    if (!rank->self.samples) continue;
    side->lines[side->line_count++] = (struct side_line){
        &side->functions[place->function],
        place->line,
        place->last_line > place->line ? place->last_line : place->line,
        copy_string(side, view_place(view, place->function, 0, 0)),
        copy_string(side, source_line_trimmed(view, place->function, place->line)),
        rank->self};
  }
}

static void copy_side(struct view *view, void *context) {
  static const struct column columns[] = {{"name", "text"}};
  struct side *side = context;
  const struct model *model = view->model;
  side->whole = view->selection.whole;
  side->filters = copy_string(side, buffer_string(&view->selection.description));
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    amount_add(&side->categories[model->tallies[i].category], view->selection.amounts[i]);
  for (uint32_t i = 1; i < model->process_ids.count; i++)
    side->is_wall |= model->processes[i].totals.mode == MODE_WALL;
  copy_functions(view, side);
  if (side->wants_lines) copy_lines(view, side);
  view->pool.failed |= side->pool.failed;
  VIEW_BEGIN(view, columns, "");
  view_add_common_notes(view);
}

vmscope_status side_read(struct side *side, int64_t profile, const struct query *query) {
  return view_run(profile, query, copy_side, side, &side->notes);
}

void side_free(struct side *side) {
  pool_free(&side->pool);
  map_free(&side->line_hashes);
  vmscope_rows_free(side->notes);
}

/* ---- Matching ---- */

enum { CONTEXT_LINES = 3 };

/* What two functions must share. */
enum {
  NAME = 1,
  HOME = 2,      /* its file, else its library */
  BASE_NAME = 4, /* of the home: for a project that was checked out in another folder */
  LINE = 8,
  FIRST_TEXT = 16,  /* the text of the line that defines it */
  SECOND_TEXT = 32, /* and of the next */
  SYMBOL = 64,      /* its parameters, its library and the end of its file's path */
  EXTENT = 128      /* its last line, and its address */
};

/* From the most certain to the least. A rule without HOME or SYMBOL is only for functions whose
 * home the other side does not have, so that `new` in one module is never taken for `new` in
 * another. */
static const unsigned RULES[] = {NAME | HOME | LINE | FIRST_TEXT | SECOND_TEXT | SYMBOL | EXTENT,
                                 NAME | HOME | LINE | FIRST_TEXT | SECOND_TEXT | SYMBOL,
                                 NAME | HOME | FIRST_TEXT | SECOND_TEXT | SYMBOL,
                                 NAME | HOME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | HOME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | HOME | FIRST_TEXT,
                                 NAME | HOME | SYMBOL,
                                 NAME | HOME,
                                 NAME | HOME | LINE,
                                 NAME | BASE_NAME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | BASE_NAME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | BASE_NAME | FIRST_TEXT,
                                 NAME | BASE_NAME | SYMBOL,
                                 NAME | BASE_NAME,
                                 NAME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | FIRST_TEXT,
                                 NAME | SYMBOL,
                                 NAME};

/* A function that has no name is called after its place, which may have changed. */
static bool is_anonymous(const struct side_function *function) {
  const char *colon = strrchr(function->name, ':');
  return colon && function->line && isdigit((unsigned char)colon[1]) &&
         strtoul(colon + 1, NULL, 10) == function->line;
}

/* 0 if the rule says too little about the function. */
static uint64_t key_of(const struct side_function *function, unsigned rule) {
  uint64_t head = rule & FIRST_TEXT ? side_text(function, function->line) : 0;
  if (is_anonymous(function) && !head && !(rule & LINE)) return 0;
  uint64_t key = hash_string(head, is_anonymous(function) ? "" : function->name);
  if (rule & HOME) key = hash_string(key, function->home);
  if (rule & BASE_NAME) key = hash_string(key, basename(function->home));
  if (rule & LINE) key = hash_word(key, function->line);
  if (rule & SYMBOL && !is_anonymous(function)) key = hash_word(key, function->symbol);
  if (rule & EXTENT) key = hash_word(hash_word(key, function->last_line), function->address);
  if (rule & SECOND_TEXT && function->last_line != function->line)
    key = hash_word(key, side_text(function, (int64_t)function->line + 1));
  return key | 1;
}

struct candidate {
  uint64_t key;
  unsigned side;
  struct side_function *function;
};

DEFINE_ORDER(compare_candidates, struct candidate, RISING(key), RISING(side),
             RISING(function->line), RISING(function->address), RISING(function));

struct matching {
  struct side *sides;
  struct map homes[SIDES];
  struct candidate *candidates;
  uint32_t count; /* of matches */
};

/* Whether the line that defines `from` is also in the file of `to`, but not as its definition. */
static bool is_defined_elsewhere(const struct side_function *from, const struct side_function *to) {
  uint64_t head = side_text(from, from->line);
  if (!head || head == side_text(to, to->line)) return false;
  for (uint32_t i = 0; i < to->text_count; i++)
    if (to->texts[i] == head) return true;
  return false;
}

/* `group` has one key, the old side first. Functions with the same text, and native ones at one
 * place, are paired in order. Others at one place cannot be told apart, and become one. */
static void match_group(struct matching *matching, struct candidate *group, size_t size,
                        unsigned rule) {
  size_t old = 0;
  while (old < size && group[old].side == OLD) old++;
  if (old == 0 || old == size) return;
  const struct side_function *first = group[0].function, *other = group[old].function;
  if (is_defined_elsewhere(first, other) && is_defined_elsewhere(other, first)) return;
  bool is_one_place = rule & LINE && rule & HOME;
  bool is_ordered = is_one_place ? first->address : rule & SECOND_TEXT && first->texts;
  if (size == 2 || (size == 2 * old && is_ordered)) {
    for (size_t i = 0; i < old; i++)
      group[i].function->match = group[old + i].function->match = ++matching->count;
  } else if (is_one_place) {
    matching->count++;
    for (size_t i = 0; i < size; i++) group[i].function->match = matching->count;
  }
}

static void apply_rule(struct matching *matching, unsigned rule) {
  struct candidate *candidates = matching->candidates;
  size_t count = 0;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < matching->sides[side].function_count; i++) {
      struct side_function *function = &matching->sides[side].functions[i];
      if (function->match || (!(rule & (HOME | SYMBOL)) &&
                              map_get(&matching->homes[!side], hash_string(0, function->home))))
        continue;
      candidates[count] = (struct candidate){key_of(function, rule), side, function};
      count += candidates[count].key != 0;
    }
  qsort(candidates, count, sizeof *candidates, compare_candidates);
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && candidates[end].key == candidates[first].key) end++;
    match_group(matching, candidates + first, end - first, rule);
  }
}

uint32_t functions_match(struct side sides[SIDES]) {
  size_t all = (size_t)sides[OLD].function_count + sides[NEW].function_count;
  struct matching matching = {sides, .candidates = calloc(all + 1, sizeof(struct candidate))};
  bool ok = matching.candidates;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; ok && i < sides[side].function_count; i++)
      ok = map_put(&matching.homes[side], hash_string(0, sides[side].functions[i].home), 1);
  for (size_t i = 0; ok && i < sizeof RULES / sizeof *RULES; i++) apply_rule(&matching, RULES[i]);
  for (unsigned side = OLD; side < SIDES; side++) {
    for (uint32_t i = 0; i < sides[side].function_count; i++)
      if (!sides[side].functions[i].match) sides[side].functions[i].match = ++matching.count;
    map_free(&matching.homes[side]);
  }
  free(matching.candidates);
  return ok ? matching.count : 0;
}

static unsigned shared_context(const struct side_function *from, int64_t line,
                               const struct side_function *to, int64_t other) {
  unsigned shared = 0;
  for (int64_t step = -CONTEXT_LINES; step <= CONTEXT_LINES; step++)
    shared += side_text(from, line + step) == side_text(to, other + step);
  return shared;
}

/* Of the lines with the same text, the one whose neighbours agree best, and then the nearest.
 * Without source, a line keeps its distance from the start of its function. */
uint32_t line_match(const struct side_function *from, uint32_t line,
                    const struct side_function *to) {
  int64_t expected = (int64_t)line - from->line + to->line;
  uint64_t text = side_text(from, line);
  if (!text || !to->texts) return expected > 0 && expected <= UINT32_MAX ? (uint32_t)expected : 0;
  if (side_text(to, expected) == text &&
      shared_context(from, line, to, expected) == 2 * CONTEXT_LINES + 1)
    return (uint32_t)expected;
  int64_t last = to->last_line && to->last_line < to->text_count ? to->last_line : to->text_count;
  int64_t best = 0;
  unsigned most = 0;
  for (int64_t other = to->line; other <= last; other++) {
    unsigned shared = side_text(to, other) == text ? shared_context(from, line, to, other) : 0;
    if (shared < most || !shared) continue;
    if (shared > most || llabs(other - expected) < llabs(best - expected)) best = other;
    most = shared;
  }
  return (uint32_t)best;
}
