#include "analysis/views/distinct_names.h"

#include <inttypes.h>

struct text function_signature(const struct model *model, uint32_t function) {
  const struct model_function *known = &model->functions[function];
  const char *symbol = model->codes[known->code].name;
  size_t size = strlen(known->name);
  if (!known->code || strncmp(symbol, known->name, size) != 0 || symbol[size] != '(')
    return text_of(known->name);
  const char *clone = strstr(symbol + size, " [clone ");
  return clone ? (struct text){symbol, (size_t)(clone - symbol)} : text_of(symbol);
}

/* ---- What may set a function apart. Each gives its longer name, or `name` ---- */

typedef const char *qualifier(struct view *view, uint32_t function, const char *name);

static const char *with_parameters(struct view *view, uint32_t function, const char *name) {
  if (!view->model->functions[function].library) return name;
  return pool_string(&view->pool, function_signature(view->model, function));
}

static const char *with_place(struct view *view, uint32_t function, const char *name) {
  const struct model_function *known = &view->model->functions[function];
  if (!known->file || strstr(name, known->short_file)) return name;
  return pool_format(&view->pool, "%s (%s)", name, view_place(view, function, known->line, 0));
}

static const char *with_library(struct view *view, uint32_t function, const char *name) {
  uint32_t library = view->model->functions[function].library;
  if (!library) return name;
  return pool_format(&view->pool, "%s (%s)", name, view->model->libraries[library].name);
}

static const char *with_address(struct view *view, uint32_t function, const char *name) {
  uint32_t code = view->model->functions[function].code;
  if (!code) return name;
  return pool_format(&view->pool, "%s (0x%" PRIx64 ")", name, view->model->codes[code].address);
}

/* ---- Namesakes ---- */

struct namer {
  struct view *view;
  const char **names, **longer; /* by function; NULL for one that takes no part */
};

static uint64_t key_of(const char *name) { return hash_string(0, name); }

/* Gives their longer names to the functions of each name, if those are not all alike. */
static void qualify(struct namer *namer, qualifier *lengthen) {
  struct view *view = namer->view;
  struct map firsts = {0}, varied = {0}; /* by name: the first function plus one; true */
  for (uint32_t i = 0; i < view->model->function_count; i++) {
    const char *name = namer->names[i];
    namer->longer[i] = NULL;
    uint32_t first = name ? pool_intern(&view->pool, &firsts, key_of(name), i + 1) - 1 : i;
    if (first == i) continue;
    if (!namer->longer[first]) namer->longer[first] = lengthen(view, first, name);
    namer->longer[i] = lengthen(view, i, name);
    if (strcmp(namer->longer[i], namer->longer[first]) != 0)
      pool_put(&view->pool, &varied, key_of(name), true);
  }
  for (uint32_t i = 0; i < view->model->function_count; i++)
    if (namer->longer[i] && map_get(&varied, key_of(namer->names[i])))
      namer->names[i] = namer->longer[i];
  map_free(&firsts);
  map_free(&varied);
}

/* How many times `key` has now been counted. */
static uint64_t count_key(struct pool *pool, struct map *counts, uint64_t key) {
  uint64_t count = map_get(counts, key) + 1;
  pool_put(pool, counts, key, count);
  return count;
}

static void number(struct namer *namer) {
  struct pool *pool = &namer->view->pool;
  struct map counts = {0};
  for (uint32_t i = 0; i < namer->view->model->function_count; i++) {
    uint64_t count = namer->names[i] ? count_key(pool, &counts, key_of(namer->names[i])) : 0;
    if (count > 1) namer->names[i] = pool_format(pool, "%s #%" PRIu64, namer->names[i], count);
  }
  map_free(&counts);
}

/* One function can have several rows: for two builds of its library, inlined and as code, or with
 * and without its source. Fills in, for each row, the one that stands for it. */
static void find_leaders(struct view *view, uint32_t *leaders) {
  const struct model *model = view->model;
  struct map twins = {0}, identities = {0};
  for (uint32_t i = 0; i < model->function_count; i++) {
    const struct model_function *known = &model->functions[i];
    uint64_t place = hash_word(hash_string(key_of(known->name), known->file), known->line);
    uint64_t scope = known->library ? pair(known->library, 0) : known->source != 0;
    uint64_t ordinal = known->library && !known->code
                           ? 1
                           : count_key(&view->pool, &twins, hash_word(place, scope));
    uint64_t identity =
        hash_word(hash_string(place, model->libraries[known->library].path), ordinal);
    leaders[i] = pool_intern(&view->pool, &identities, identity, i + 1) - 1;
  }
  map_free(&twins);
  map_free(&identities);
}

/* The lines that a native function has from a file that its body includes. */
static bool is_fragment(const struct model_function *function) {
  return function->library && function->file && !function->line && !function->code;
}

const char *const *distinct_names(struct view *view, enum naming naming) {
  static qualifier *const qualifiers[] = {with_parameters, with_place, with_library, with_address};
  const struct model *model = view->model;
  uint32_t count = model->function_count, *leaders = POOL_ARRAY(&view->pool, uint32_t, count);
  struct namer namer = {view, POOL_ARRAY(&view->pool, const char *, count),
                        POOL_ARRAY(&view->pool, const char *, count)};
  if (!view_ok(view)) return NULL;
  find_leaders(view, leaders);
  for (uint32_t i = 0; i < count; i++) {
    const struct model_function *known = &model->functions[i];
    if (leaders[i] != i || is_fragment(known)) continue;
    bool has_place = naming == NAMING_GUEST_PLACES && !known->library;
    namer.names[i] = has_place ? with_place(view, i, known->name) : known->name;
  }
  for (size_t i = 0; i < sizeof qualifiers / sizeof *qualifiers; i++)
    qualify(&namer, qualifiers[i]);
  number(&namer);
  for (uint32_t i = 0; i < count; i++)
    namer.names[i] = namer.names[leaders[i]] ? namer.names[leaders[i]] : model->functions[i].name;
  return view_ok(view) ? namer.names : NULL;
}
