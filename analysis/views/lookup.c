/* From what a user typed to one function, piece of code or library, as selection.h describes. */

#include "analysis/views/ranking.h"
#include "analysis/views/selection.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

enum { MAX_FUNCTIONS = 16 }; /* that fit one name: enough to tell that it is ambiguous */

/* A search among things of one kind. If any match has samples, those without are ignored. */
struct name_search {
  struct view *view;
  const char *kind, *wanted;
  const struct ids *ids;
  const struct ranking *samples; /* by index; NULL if that is not known */
  void (*describe)(struct view *view, uint32_t index, struct buffer *text);
  struct ranking found;
  uint32_t stand_in, stands_for; /* VM code that was found for a function with none of its own */
};

static bool search_begin(struct name_search *search) {
  search->found.key_count = search->ids->count;
  return ranking_count(search->view, &search->found);
}

static void search_add(struct name_search *search, uint32_t index) {
  struct rank *rank = ranking_get(&search->found, index);
  if (!search->samples) return;
  rank->self = ranking_find(search->samples, index)->self;
  rank->total = ranking_find(search->samples, index)->total;
}

static uint32_t search_end(struct name_search *search) {
  struct view *view = search->view;
  const struct rank *const *ranks = ranking_sort(&search->found, BY_TOTAL);
  if (!ranks[0]) {
    view_fail(view, VMSCOPE_NOT_FOUND, "no %s matches '%s'", search->kind, search->wanted);
    return 0;
  }
  bool sampled = ranks[0]->total.samples > 0;
  if (!ranks[1] || (sampled && !ranks[1]->total.samples)) return ranks[0]->key;
  struct choices choices = {0};
  for (; *ranks && (!sampled || (*ranks)->total.samples); ranks++) {
    if (!choices_add(&choices)) continue;
    buffer_format(&choices.text, "#%" PRId64 " ", search->ids->of[(*ranks)->key]);
    search->describe(view, (*ranks)->key, &choices.text);
    if (sampled)
      buffer_format(&choices.text, " (%.1f%%)", view_percent(view, (*ranks)->total.weight));
  }
  const char *candidates = choices_end(&choices, &view->pool);
  view_fail(view, VMSCOPE_AMBIGUOUS, "'%s' matches several; choose one by its #ID: %s",
            search->wanted, candidates);
  return 0;
}

/* Whether the parameter holds a name. If not, `index` is what its id selects, or 0. */
static bool is_name(struct view *view, const char *parameter, const struct ids *ids,
                    uint32_t *index) {
  const char *wanted = query_get(&view->query, parameter);
  *index = 0;
  if (!wanted || !*wanted)
    return view_fail(view, VMSCOPE_INVALID, "the view '%s' needs %s=, a name or an id", view->name,
                     parameter);
  int64_t id = parse_id(wanted, *wanted == '#');
  *index = ids_find(ids, id);
  if (id && !*index) view_fail(view, VMSCOPE_NOT_FOUND, "no %s has the id %" PRId64, parameter, id);
  return !id;
}

/* ---- Functions and libraries ---- */

static void describe_function(struct view *view, uint32_t index, struct buffer *text) {
  const struct model_function *function = &view->model->functions[index];
  buffer_add_string(text, function->name);
  if (function->file)
    buffer_format(text, " at %s", view_place(view, index, function->line, 0));
  else if (function->library)
    buffer_format(text, " in %s", view->model->libraries[function->library].name);
}

static bool is_defined_at(struct view *view, uint32_t index, const char *place) {
  const struct model_function *function = &view->model->functions[index];
  return function->file && strcmp(view_place(view, index, function->line, 0), place) == 0;
}

/* FILE:LINE or FILE:LINE-LAST, as the views print them. `line` is 0 for any other text. */
struct parsed_place {
  struct text file;
  uint64_t line, last_line;
};

static struct parsed_place parse_place(const char *text) {
  const char *colon = strrchr(text, ':');
  if (!colon || !isdigit((unsigned char)colon[1])) return (struct parsed_place){0};
  char *end;
  struct parsed_place place = {.file = {text, (size_t)(colon - text)}};
  place.line = place.last_line = strtoull(colon + 1, &end, 10);
  if (*end == '-' && isdigit((unsigned char)end[1])) place.last_line = strtoull(end + 1, &end, 10);
  return *end || place.last_line < place.line ? (struct parsed_place){0} : place;
}

/* How many lines a function has if the place is in it, else 0. A file's main function has all. */
static uint64_t size_around(const struct model_function *function, struct parsed_place place) {
  if (!place.line || !function->file ||
      !(text_equals(text_of(function->short_file), place.file) ||
        text_equals(text_of(function->file), place.file)))
    return 0;
  uint64_t last = function->last_line ? function->last_line : function->line;
  if (!last && !function->library) last = UINT32_MAX;
  return function->line <= place.line && place.last_line <= last ? last - function->line + 1 : 0;
}

/* Calls `add` with the innermost function around the place that is wanted, if it is a place. */
static void add_innermost(struct name_search *search, void (*add)(struct name_search *, uint32_t)) {
  const struct model *model = search->view->model;
  struct parsed_place place = parse_place(search->wanted);
  uint64_t least = UINT64_MAX;
  for (uint32_t i = 1; i < model->function_ids.count; i++) {
    uint64_t size = size_around(&model->functions[i], place);
    if (size && size < least) least = size;
  }
  for (uint32_t i = 1, tried = 0; i < model->function_ids.count && tried < MAX_FUNCTIONS; i++)
    if (size_around(&model->functions[i], place) == least) {
      add(search, i);
      tried++;
    }
}

uint32_t lookup_function(struct view *view) {
  struct model *model = view->model;
  uint32_t index;
  if (!model_load_names(model)) return 0;
  if (!is_name(view, "function", &model->function_ids, &index)) return index;
  const char *wanted = query_get(&view->query, "function");
  struct ranking samples;
  struct name_search search = {view,     "function",        wanted,      &model->function_ids,
                               &samples, describe_function, .found = {0}};
  if (!rank_functions(view, &samples) || !search_begin(&search)) return 0;
  for (int round = 0; round < 3 && !search.found.count; round++) {
    for (uint32_t i = 1; i < model->function_ids.count; i++)
      if (round == 0   ? strcmp(model->functions[i].name, wanted) == 0
          : round == 1 ? is_defined_at(view, i, wanted)
                       : strstr(model->functions[i].name, wanted) != NULL)
        search_add(&search, i);
    if (round == 1 && !search.found.count) add_innermost(&search, search_add);
  }
  return search_end(&search);
}

static void describe_library(struct view *view, uint32_t index, struct buffer *text) {
  const struct model_library *library = &view->model->libraries[index];
  buffer_add_string(text, library->path ? library->path : library->name);
}

uint32_t lookup_library(struct view *view) {
  struct model *model = view->model;
  uint32_t index;
  if (!model_load_names(model)) return 0;
  if (!is_name(view, "library", &model->library_ids, &index)) return index;
  const char *wanted = query_get(&view->query, "library");
  struct name_search search = {view, "library",        wanted,      &model->library_ids,
                               NULL, describe_library, .found = {0}};
  if (!search_begin(&search)) return 0;
  for (int round = 0; round < 2 && !search.found.count; round++)
    for (uint32_t i = 1; i < model->library_ids.count; i++) {
      const struct model_library *library = &model->libraries[i];
      if (round == 0 ? strcmp(library->name, wanted) == 0 ||
                           (library->path && strcmp(library->path, wanted) == 0)
                     : strstr(library->name, wanted) != NULL)
        search_add(&search, i);
    }
  if (search.found.count) return search_end(&search);
  struct choices choices = {0};
  for (uint32_t i = 1; i < model->library_ids.count; i++)
    if (choices_add(&choices)) buffer_add_string(&choices.text, model->libraries[i].name);
  const char *others = choices_end(&choices, &view->pool);
  view_fail(view, VMSCOPE_NOT_FOUND, "no library matches '%s'; the profile has: %s", wanted,
            others);
  return 0;
}

/* ---- Code ---- */

static void describe_code(struct view *view, uint32_t index, struct buffer *text) {
  const struct model *model = view->model;
  const struct model_code *code = &model->codes[index];
  buffer_add_string(text, code->name);
  if (code->library)
    buffer_format(text, " in %s", model->libraries[code->library].name);
  else if (model->process_ids.count > 2)
    buffer_format(text, " in process %" PRId64, model->processes[code->process].pid);
}

static uint32_t known_code_of(const struct ranking *ranking, uint32_t tally) {
  uint32_t code = model_first_frame(ranking->model, tally)->code;
  return code ? code : NO_KEY;
}

/* The hottest generated code of a ranking, else its hottest code, else 0. Code that nobody
 * announced counts as generated unless it has only stray samples. */
static uint32_t hottest_code(const struct ranking *ranking) {
  const struct rank *best = NULL;
  bool best_is_generated = false;
  uint64_t whole = 0;
  for (uint32_t i = 0; i < ranking->count; i++) whole += ranking->ranks[i].self.weight;
  for (const struct rank *rank = ranking->ranks; rank < ranking->ranks + ranking->count; rank++) {
    bool generated = model_is_generated(ranking->model, rank->key) ||
                     (ranking->model->codes[rank->key].is_unknown &&
                      percent_of(rank->self.weight, whole) > NOTABLE_MISSING_PERCENT);
    if (best &&
        (generated == best_is_generated ? rank->self.weight <= best->self.weight : !generated))
      continue;
    best = rank;
    best_is_generated = generated;
  }
  return best ? best->key : 0;
}

static uint32_t code_running_subject(const struct ranking *ranking, uint32_t tally) {
  const struct model *model = ranking->model;
  uint32_t code = known_code_of(ranking, tally);
  bool runs = code != NO_KEY && (call_tree_function(model, tally) == ranking->subject ||
                                 model->codes[code].function == ranking->subject);
  return runs ? code : NO_KEY;
}

/* Adds the code that holds most of a function's time, or else all that begins in it. */
static void add_code_of(struct name_search *search, uint32_t function) {
  const struct model *model = search->view->model;
  struct ranking ranking = {
      .key_count = model->code_ids.count, .self_key = code_running_subject, .subject = function};
  if (!ranking_count(search->view, &ranking)) return;
  uint32_t code = hottest_code(&ranking);
  if (code) search_add(search, code);
  if (code && !search->stand_in && !model_is_generated(model, code) &&
      model->codes[code].function != function && !model->functions[function].library) {
    search->stand_in = code;
    search->stands_for = function;
  }
  for (uint32_t i = 1; !ranking.count && i < model->code_ids.count; i++)
    if (model->codes[i].function == function) search_add(search, i);
}

static void add_code_of_functions(struct name_search *search) {
  struct view *view = search->view;
  struct ranking functions;
  if (!rank_functions(view, &functions)) return;
  for (uint32_t i = 1; i < view->model->function_ids.count; i++)
    if (strcmp(view->model->functions[i].name, search->wanted) == 0) ranking_get(&functions, i);
  size_t tried = 0;
  for (const struct rank *const *rank = ranking_sort(&functions, BY_SELF); *rank; rank++)
    if (view_function_id(view, (*rank)->key) &&
        strcmp(view->model->functions[(*rank)->key].name, search->wanted) == 0 &&
        tried++ < MAX_FUNCTIONS)
      add_code_of(search, (*rank)->key);
}

static bool is_whole_name(const char *name, const char *wanted) { return !strcmp(name, wanted); }
static bool is_part_of_name(const char *name, const char *wanted) { return strstr(name, wanted); }

static bool is_first_words(const char *name, const char *wanted) {
  size_t size = strlen(wanted);
  return strncmp(name, wanted, size) == 0 && name[size] == ' ';
}

static bool has_place(const char *name, const char *wanted) {
  const char *at = strstr(name, wanted);
  return at && !isdigit((unsigned char)at[strlen(wanted)]);
}

static void explain_stand_in(const struct name_search *search) {
  struct view *view = search->view;
  const struct model_function *function = &view->model->functions[search->stands_for];
  view->caveat = pool_format(
      &view->pool, "%s has no sampled generated code: %s is the VM code that ran most for it.%s",
      function->name, view->model->codes[search->stand_in].name,
      function->file ? " See its source (annotate --source), and the aborts view for why it may"
                       " not have been compiled."
                     : "");
}

static bool add_code_by_name(struct name_search *search, bool (*fits)(const char *, const char *)) {
  const struct model *model = search->view->model;
  for (uint32_t i = 1; i < model->code_ids.count; i++)
    if (fits(model->codes[i].name, search->wanted)) search_add(search, i);
  return search->found.count > 0;
}

uint32_t lookup_code_named(struct view *view, const char *name) {
  struct model *model = view->model;
  if (!model_load_stacks(model)) return 0;
  uint32_t marked = name ? ids_find(&model->code_ids, parse_id(name, true)) : 0;
  if (marked) return marked;
  struct ranking samples = {.key_count = model->code_ids.count, .self_key = known_code_of};
  if (!ranking_count(view, &samples)) return 0;
  if (!name) {
    if (!samples.count) view_fail(view, VMSCOPE_NOT_FOUND, "no sample fell in known code");
    return hottest_code(&samples);
  }
  struct name_search search = {view,     "code",        name,        &model->code_ids,
                               &samples, describe_code, .found = {0}};
  if (!search_begin(&search)) return 0;
  if (!add_code_by_name(&search, is_whole_name) && !add_code_by_name(&search, is_first_words))
    add_code_of_functions(&search);
  if (!search.found.count && parse_place(name).line && !add_code_by_name(&search, has_place))
    add_innermost(&search, add_code_of);
  if (!search.found.count) add_code_by_name(&search, is_part_of_name);
  uint32_t code = view_ok(view) ? search_end(&search) : 0;
  if (code && code == search.stand_in) explain_stand_in(&search);
  return code;
}

uint32_t lookup_code(struct view *view) {
  uint32_t index;
  if (!model_load_stacks(view->model)) return 0;
  if (!is_name(view, "code", &view->model->code_ids, &index)) return index;
  return lookup_code_named(view, query_get(&view->query, "code"));
}
