#include "analysis/diff/matching.h"

#include <ctype.h>
#include <stdlib.h>

enum { CONTEXT_LINES = 3 };

/* What two functions must share. */
enum {
  NAME = 1,
  HOME = 2,      /* its file, else its library */
  BASE_NAME = 4, /* of the home: for a project that was checked out in another folder */
  LINE = 8,
  FIRST_TEXT = 16, /* the text of the line that defines it */
  SECOND_TEXT = 32 /* and of the next */
};

/* From the most certain to the least. A rule without HOME is only for functions whose home the
 * other side does not have, so that `new` in one module is never taken for `new` in another. */
static const unsigned RULES[] = {NAME | HOME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | HOME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | HOME | FIRST_TEXT,
                                 NAME | HOME,
                                 NAME | HOME | LINE,
                                 NAME | BASE_NAME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | BASE_NAME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | BASE_NAME | FIRST_TEXT,
                                 NAME | BASE_NAME,
                                 NAME | LINE | FIRST_TEXT | SECOND_TEXT,
                                 NAME | FIRST_TEXT | SECOND_TEXT,
                                 NAME | FIRST_TEXT,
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
  if (rule & SECOND_TEXT && function->last_line != function->line)
    key = hash_word(key, side_text(function, (int64_t)function->line + 1));
  return key | 1;
}

struct candidate {
  uint64_t key;
  unsigned side;
  struct side_function *function;
};

static int compare_candidates(const void *left, const void *right) {
  const struct candidate *a = left, *b = right;
  return COMPARE(a->key, b->key) ?: COMPARE(a->side, b->side) ?: COMPARE(a->function->line, b->function->line) ?: COMPARE(a->function, b->function);
}

struct matching {
  struct side *sides;
  struct map homes[SIDES];
  struct candidate *candidates;
  uint32_t count; /* of matches */
};

/* `group` has one key, the old side first. Functions at one place cannot be told apart and become
 * one; others with the same text are paired in order. */
static void match_group(struct matching *matching, struct candidate *group, size_t size,
                        unsigned rule) {
  size_t old = 0;
  while (old < size && group[old].side == OLD) old++;
  if (old == 0 || old == size) return;
  if (rule & LINE && rule & HOME) {
    matching->count++;
    for (size_t i = 0; i < size; i++) group[i].function->match = matching->count;
  } else if (size == 2 || (size == 2 * old && rule & SECOND_TEXT && group->function->texts)) {
    for (size_t i = 0; i < old; i++)
      group[i].function->match = group[old + i].function->match = ++matching->count;
  }
}

static void apply_rule(struct matching *matching, unsigned rule) {
  struct candidate *candidates = matching->candidates;
  size_t count = 0;
  for (unsigned side = OLD; side < SIDES; side++)
    for (uint32_t i = 0; i < matching->sides[side].function_count; i++) {
      struct side_function *function = &matching->sides[side].functions[i];
      if (function->match ||
          (!(rule & HOME) && map_get(&matching->homes[!side], hash_string(0, function->home))))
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
