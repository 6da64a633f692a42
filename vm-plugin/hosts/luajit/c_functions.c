#include "vm-plugin/hosts/luajit/c_functions.h"

#include "protocol/base/containers.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum {
  LUA_NAME_MAX = 160,
  DEPTH_MAX = 3,    /* as in vim.api.nvim_eval; the modules themselves are in a table of depth 0 */
  NODES_MAX = 4096, /* a larger table holds data */
  SEARCHES_MAX = 3, /* in a row, while the program is loading modules */
  OBJECTS_MAX = 30000 /* that one search reads */
};

/* ---- The names of all C functions that a state can reach ---- */

enum table_kind { MODULES, METATABLES, GLOBALS, MODULE, METATABLE };

struct named_table {
  uint64_t address;
  enum table_kind kind;
  unsigned depth;
  char name[LUA_NAME_MAX];
};

struct lua_name {
  uint64_t closure, field; /* the latter is a string's address */
  int64_t merit;           /* among the names of one function */
  bool is_shared;          /* closures of other names have the same code */
  char text[LUA_NAME_MAX];
};

/* Under LOCK_UPKEEP. */
static struct {
  struct map by_address; /* 1 + an index into `names` */
  struct buffer names;
  uint64_t load_count;            /* of libraries, when the names were found */
  uint64_t modules, modules_hash; /* package.loaded, and its fields as the last search read them */
} known;

/* Those that are being answered. Under LOCK_UPKEEP. */
static struct buffer requests;
static _Atomic bool is_answering; /* a state that is closing waits for that, too */

struct table_search {
  struct memory memory;
  struct buffer tables, nodes;
  struct map seen; /* an address -> 1 + an index into `tables` */
  size_t objects;
};

/* A key that is no identifier is taken for the program's data. */
static bool is_identifier(const char *text) {
  const char *at = text;
  while (isalnum((unsigned char)*at) || *at == '_') at++;
  return !*at && *text && !isdigit((unsigned char)*text);
}

static bool read_key(struct table_search *search, uint64_t key, char text[FIELD_NAME_MAX]) {
  struct text string = string_text(&search->memory, value_object(key));
  memset(text, 0, FIELD_NAME_MAX);
  return object_type(&search->memory, value_object(key)) == TYPE_STRING && string.size &&
         string.size < FIELD_NAME_MAX &&
         memory_read(&search->memory, (uintptr_t)string.data, text, string.size);
}

static bool name_field(const struct named_table *table, const char *key, char name[LUA_NAME_MAX]) {
  bool is_method = table->kind == METATABLE && strncmp(key, "__", 2) != 0;
  const char *separator = !*table->name ? "" : is_method ? ":" : ".";
  return (table->depth == 0 || is_identifier(key)) &&
         snprintf(name, LUA_NAME_MAX, "%s%s%s", table->name, separator, key) < LUA_NAME_MAX;
}

static void add_table(struct table_search *search, const struct named_table *outer, const char *key,
                      uint64_t address) {
  struct named_table table = {address, MODULE, outer->depth + 1, ""};
  if (outer->kind == METATABLES && strcmp(key, "_LOADED") == 0) {
    table = (struct named_table){address, MODULES, 0, ""};
  } else if (outer->kind == MODULES && strcmp(key, "_G") == 0) {
    table.kind = GLOBALS;
  } else if (outer->kind == METATABLE) {
    if (strcmp(key, "__index") != 0) return;
    table = *outer;
    table.address = address;
    table.depth++;
  } else if (outer->kind == METATABLES && *key == '_') {
    return;
  } else {
    if (outer->kind == METATABLES) table = (struct named_table){address, METATABLE, 1, ""};
    if (!name_field(outer, key, table.name)) return;
  }
  struct named_table *tables = ITEMS(search->tables, struct named_table);
  uint64_t number = map_get(&search->seen, address);
  if (number) { /* vim is a better name than vim._editor, but j is none for json */
    char *name = tables[number - 1].name;
    size_t size = strlen(table.name);
    if (strncmp(name, table.name, size) == 0 && name[size] == '.') name[size] = '\0';
  } else if (table.depth <= DEPTH_MAX) {
    buffer_add(&search->tables, &table, sizeof table);
    if (!search->tables.failed)
      map_put(&search->seen, address, ITEM_COUNT(search->tables, struct named_table));
  }
}

static void add_name(uint64_t address, struct lua_name *name, bool has_upvalues) {
  uint64_t number = map_get(&known.by_address, address);
  if (!number) {
    buffer_add(&known.names, name, sizeof *name);
    if (!known.names.failed)
      map_put(&known.by_address, address, ITEM_COUNT(known.names, struct lua_name));
    return;
  }
  struct lua_name *best = &ITEMS(known.names, struct lua_name)[number - 1];
  name->is_shared = best->is_shared |=
      has_upvalues && name->closure != best->closure && name->field != best->field;
  if (name->merit > best->merit ||
      (name->merit == best->merit && strcmp(name->text, best->text) < 0))
    *best = *name;
}

/* Returns the address of its code, or 0 if the value is no C function. */
static uint64_t read_c_function(struct table_search *search, uint64_t value, bool *has_upvalues) {
  struct lj_closure closure;
  if (!value_is(value, TYPE_FUNCTION)) return 0;
  closure_read(&search->memory, value_object(value), &closure);
  *has_upvalues = closure.upvalue_count > 0;
  bool is_c = closure.type == TYPE_FUNCTION && closure.builtin == BUILTIN_C;
  return is_c ? closure_code(&search->memory, value_object(value)) : 0;
}

/* A function is at home in the nearest table, and among those in the one with most C functions:
 * other modules copy only a few of them. */
static int64_t merit_of(const struct named_table *table, size_t c_functions) {
  unsigned distance = table->kind == METATABLE ? 2 : table->depth + (table->kind == GLOBALS);
  return (int64_t)c_functions - (int64_t)distance * 2 * NODES_MAX;
}

/* Leaves a table's fields in `search->nodes`, or none if it is too large or cannot be read. */
static void read_nodes(struct table_search *search, uint64_t address) {
  struct lj_table table;
  buffer_reset(&search->nodes);
  if (!table_read(&search->memory, address, &table) || table.node_mask >= NODES_MAX) return;
  size_t size = (table.node_mask + 1) * sizeof(struct lj_node);
  void *nodes = buffer_extend(&search->nodes, size);
  if (!nodes || !memory_read(&search->memory, table.nodes, nodes, size))
    buffer_reset(&search->nodes);
}

static uint64_t hash_nodes(const struct table_search *search) {
  return search->nodes.size ? hash_bytes(0, search->nodes.data, search->nodes.size) : 0;
}

static void search_table(struct table_search *search, const struct named_table *named) {
  read_nodes(search, named->address);
  if (named->kind == MODULES) {
    known.modules = named->address;
    known.modules_hash = hash_nodes(search);
  }
  size_t c_functions = 0;
  char key[FIELD_NAME_MAX];
  bool has_upvalues;
  for (EACH_ITEM(struct lj_node, node, search->nodes)) {
    *node = node_of(*node);
    bool is_table = value_is(node->value, TYPE_TABLE);
    bool is_wanted = value_is(node->key, TYPE_STRING) &&
                     (is_table || value_is(node->value, TYPE_FUNCTION)) &&
                     search->objects++ < OBJECTS_MAX;
    if (is_wanted && is_table && named->depth < DEPTH_MAX && read_key(search, node->key, key))
      add_table(search, named, key, value_object(node->value));
    if (is_wanted && read_c_function(search, node->value, &has_upvalues))
      c_functions++;
    else
      node->key = 0;
  }
  for (EACH_ITEM(struct lj_node, node, search->nodes)) {
    uint64_t address = node->key ? read_c_function(search, node->value, &has_upvalues) : 0;
    if (!address) continue;
    struct lua_name name = {node->value, node->key, merit_of(named, c_functions), false, ""};
    if (read_key(search, node->key, key) && name_field(named, key, name.text))
      add_name(address, &name, has_upvalues);
  }
}

/* Breadth first, so that a table gets its shortest name. */
static void search_state(struct table_search *search, uint64_t registry) {
  struct named_table table = {registry, METATABLES, 0, ""};
  search->objects = known.modules = known.modules_hash = 0;
  buffer_add(&search->tables, &table, sizeof table);
  /* The tables that lead to modules come first, since they settle what a module is called. */
  for (int is_rest = 0; is_rest < 2; is_rest++)
    for (size_t i = 0; i < ITEM_COUNT(search->tables, struct named_table); i++) {
      table = ITEMS(search->tables, struct named_table)[i];
      if ((table.kind >= MODULE) == is_rest && search->objects++ < OBJECTS_MAX)
        search_table(search, &table);
    }
  buffer_free(&search->tables);
  map_free(&search->seen);
}

/* A new module may have better names for known functions, and after a library has been unloaded
 * an address may be another's. */
static bool names_are_stale(struct table_search *search) {
  read_nodes(search, known.modules);
  return runtime_load_count() != known.load_count || hash_nodes(search) != known.modules_hash;
}

static void forget_names(void) {
  map_free(&known.by_address);
  buffer_free(&known.names);
  known.load_count = runtime_load_count();
}

static void find_names(struct table_search *search, uint64_t registry) {
  search_state(search, registry);
  for (int searches = 1; searches < SEARCHES_MAX && names_are_stale(search); searches++) {
    forget_names();
    search_state(search, registry);
  }
}

/* ---- Answering ---- */

static void answer_request(const struct c_function_request *request) {
  uint64_t number = map_get(&known.by_address, request->address);
  struct buffer text = {0}, records = {0};
  if (number) {
    const struct lua_name *name = &ITEMS(known.names, struct lua_name)[number - 1];
    buffer_format(&text, "%s%s", name->text, name->is_shared ? " and others" : "");
  } else if (is_identifier(request->field)) {
    buffer_add_string(&text, request->field);
  }
  if (text.size) {
    /* Its library may have been unloaded since the sample's time. */
    struct record_symbol symbol = {{.kind = RECORD_SYMBOL, .time = request->header.time},
                                   request->address,
                                   .flags = SYMBOL_GUEST_NAME};
    size_t begin = record_begin(&records, &symbol, sizeof symbol);
    record_add_text(&records, buffer_text(&text));
    record_end(&records, begin);
    report_once(&records);
  }
  buffer_free(&text);
  buffer_free(&records);
}

static void take_request(const struct record *message) {
  buffer_add(&requests, message, sizeof(struct c_function_request));
}

static void answer_requests(const int *pipe) {
  struct table_search search = {0};
  memory_begin(&search.memory, pipe);
  if (names_are_stale(&search)) forget_names();
  uint64_t searched_registry = 0;
  for (EACH_ITEM(struct c_function_request, request, requests)) {
    if (!map_get(&known.by_address, request->address) && request->registry != searched_registry)
      find_names(&search, searched_registry = request->registry);
    answer_request(request);
  }
  buffer_free(&search.nodes);
}

void c_functions_answer(void) {
  int ends[2];
  if (!c_functions_are_wanted || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return;
  is_answering = true;
  c_functions_are_wanted = false;
  /* All are taken first: a search knows nothing of a function that is called after it began. */
  queue_drain(&c_function_requests, take_request);
  answer_requests(ends);
  is_answering = false;
  buffer_free(&requests);
  close(ends[0]);
  close(ends[1]);
}

void c_functions_answer_now(void) {
  if (!c_functions_are_wanted && !is_answering) return;
  host_work_begin();
  lock(LOCK_UPKEEP);
  c_functions_answer();
  unlock(LOCK_UPKEEP);
  host_work_end();
}
