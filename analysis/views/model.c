#include "analysis/views/model.h"

#include "analysis/views/database.h"
#include "analysis/views/uncharged.h"
#include "protocol/base/source_file.h"
#include "protocol/launch/launch.h"

#include <stdlib.h>

static const char UNKNOWN[] = "(unknown)";

/* ---- Any table whose first column is its id ---- */

struct table_loader {
  struct model *model;
  void (*read)(struct table_loader *table, void *row, sqlite3_value **fields);
  size_t row_size;
  struct buffer rows, ids;
  struct buffer more[2]; /* arrays beside `rows`, for `read` to fill */
  int64_t last_id;
  uint32_t count;
};

static void add_row(void *context, sqlite3_value **fields) {
  struct table_loader *table = context;
  int64_t id = sqlite3_value_int64(fields[0]);
  if (table->count == MODEL_MAX_ROWS) model_damaged(table->model, "a table is too large");
  if (id <= table->last_id || table->model->status) return;
  void *row = buffer_extend(&table->rows, table->row_size);
  if (!row) return;
  buffer_add(&table->ids, &id, sizeof id);
  table->last_id = id;
  table->read(table, row, fields + 1);
  table->count++;
}

/* Returns the rows, with a zeroed one before them and another after. */
static void *load(struct table_loader *table, const char *sql, struct ids *ids) {
  struct pool *pool = &table->model->pool;
  table->count = 1;
  buffer_extend(&table->rows, table->row_size);
  buffer_extend(&table->ids, sizeof(int64_t));
  model_scan(table->model, sql, add_row, table);
  buffer_extend(&table->rows, table->row_size);
  *ids =
      (struct ids){pool_adopt(pool, &table->ids), table->count, table->last_id == table->count - 1};
  return pool_adopt(pool, &table->rows);
}

#define TABLE(model, type, read) (&(struct table_loader){model, read, sizeof(type), .count = 0})

static const char *name_in(struct table_loader *table, sqlite3_value *field) {
  const char *name = field_string(field, &table->model->pool);
  return name ? name : UNKNOWN;
}

/* ---- Processes, threads, labels and tallies ---- */

static void read_process(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct model_process *process = row;
  *process = (struct model_process){
      name_in(table, fields[0]),
      field_string(fields[1], &table->model->pool),
      sqlite3_value_int64(fields[2]),
      sqlite3_value_int64(fields[3]),
      field_number(fields[4]),
      field_number(fields[5]),
      field_number(fields[6]),
      {field_number(fields[7]), field_number(fields[8]), field_number(fields[9]),
       field_number(fields[10]), field_number(fields[11]), field_number(fields[12]),
       field_number(fields[13]), field_number(fields[14]), field_number(fields[15]),
       field_number(fields[16]), field_number(fields[17])}};
  uint64_t *origin = &table->model->origin;
  if (process->started && (!*origin || process->started < *origin)) *origin = process->started;
}

static void read_thread(struct table_loader *table, void *row, sqlite3_value **fields) {
  *(struct model_thread *)row =
      (struct model_thread){name_in(table, fields[0]), sqlite3_value_int64(fields[1]),
                            field_index(fields[2], &table->model->process_ids)};
}

static void read_nothing(struct table_loader *table, void *row, sqlite3_value **fields) {
  (void)table, (void)row, (void)fields;
}

static void load_labels(struct model *model) {
  load(TABLE(model, char, read_nothing), "SELECT scan(labels) FROM label", &model->label_set_ids);
  if (!model_ok(model)) return;
  struct buffer labels = {0};
  struct table_reading reading =
      reading_begin(model, "SELECT labels, key || '=' || value FROM label ORDER BY 1, 2", NULL);
  while (reading_next(&reading)) {
    struct model_label label = {field_string(reading.fields[1], &model->pool),
                                field_index(reading.fields[0], &model->label_set_ids)};
    if (label.name && label.set) buffer_add(&labels, &label, sizeof label);
  }
  model->label_count = (uint32_t)(labels.size / sizeof(struct model_label));
  model->labels = pool_adopt(&model->pool, &labels);
}

static void read_tally(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct model *model = table->model;
  uint64_t category = field_number(fields[2]);
  if (!category || category >= CATEGORY_COUNT) category = CATEGORY_UNKNOWN;
  *(struct model_tally *)row =
      (struct model_tally){0,
                           field_index(fields[0], &model->thread_ids),
                           field_index(fields[1], &model->label_set_ids),
                           (uint32_t)category,
                           (uint32_t)minimum(field_number(fields[6]), UINT32_MAX),
                           field_number(fields[7]) != 0,
                           sqlite3_value_type(fields[6]) != SQLITE_NULL};
  int64_t stack = sqlite3_value_int64(fields[3]);
  struct amount amount = {field_number(fields[4]), field_number(fields[5])};
  if (!amount.samples) amount.weight = 0;
  amount_add(&model->whole, amount);
  if (model->whole.samples > INT64_MAX || model->whole.weight > INT64_MAX)
    model_damaged(model, "its totals are too large to be true");
  buffer_add(&table->more[0], &stack, sizeof stack);
  buffer_add(&table->more[1], &amount, sizeof amount);
}

static void load_tallies(struct model *model) {
  struct table_loader *table = TABLE(model, struct model_tally, read_tally);
  buffer_extend(&table->more[0], sizeof *model->tally_stack_ids);
  buffer_extend(&table->more[1], sizeof *model->amounts);
  /* Where an older format lacks a column, its name finds the NULL of the enclosing query. */
  model->tallies =
      load(table,
           "SELECT (SELECT scan(id, thread, labels, category, stack, samples, weight, landed,"
           " uncertain) FROM tally) FROM (SELECT NULL AS landed, NULL AS uncertain)",
           &model->tally_ids);
  model->tally_stack_ids = pool_adopt(&model->pool, &table->more[0]);
  model->amounts = pool_adopt(&model->pool, &table->more[1]);
}

static void load_basics(struct model *model) {
  model->processes =
      load(TABLE(model, struct model_process, read_process),
           "SELECT scan(id, name, command, pid, parent_pid, started, started_real, stored, rate,"
           " mode, triggers, taken, lost, lost_records, discarded, elapsed, cpu, seen, cost)"
           " FROM process",
           &model->process_ids);
  model->threads = load(TABLE(model, struct model_thread, read_thread),
                        "SELECT scan(id, name, tid, process) FROM thread", &model->thread_ids);
  load_labels(model);
  load_tallies(model);
  if (model_ok(model)) model->processes[0].name = model->threads[0].name = UNKNOWN;
}

/* ---- Libraries, functions and code ---- */

static void read_library(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct pool *pool = &table->model->pool;
  const char *path = field_string(fields[1], pool);
  *(struct model_library *)row = (struct model_library){
      name_in(table, fields[0]), path, field_string(fields[2], pool),
      path && (strstr(path, "/libvmscope.so") || strstr(path, "/" LAUNCH_HOSTS "/"))};
}

static const char *file_in(sqlite3_value *field, struct pool *pool) {
  const char *name = field_string(field, pool);
  if (!name || !text_has_prefix(text_of(name), "file:")) return name;
  struct buffer path = {0};
  source_file_add_name(&path, text_of(name));
  buffer_add(&path, "", 1);
  return pool_adopt(pool, &path);
}

static void read_function(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct pool *pool = &table->model->pool;
  *(struct model_function *)row =
      (struct model_function){.name = field_string(fields[0], pool),
                              .file = file_in(fields[1], pool),
                              .line = field_line(fields[2]),
                              .last_line = field_line(fields[3]),
                              .source = sqlite3_value_int64(fields[4]),
                              .library = field_index(fields[5], &table->model->library_ids)};
}

static void read_code(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct model *model = table->model;
  struct model_code *code = row;
  *code = (struct model_code){.name = name_in(table, fields[0]),
                              .library = field_index(fields[1], &model->library_ids),
                              .process = field_index(fields[2], &model->process_ids),
                              .address = field_number(fields[3]),
                              .size = field_number(fields[4]),
                              .parent = sqlite3_value_int64(fields[5]),
                              .function = field_index(fields[6], &model->function_ids),
                              .line = field_line(fields[7]),
                              .born = field_number(fields[8]),
                              .allocates = field_number(fields[9]) != 0,
                              .is_runtime = field_number(fields[10]) == CATEGORY_RUNTIME,
                              .is_unknown = field_number(fields[10]) == CATEGORY_UNKNOWN};
  const char *library = code->library ? model->libraries[code->library].name : NULL;
  code->is_unnamed = library && strncmp(code->name, library, strlen(library)) == 0 &&
                     strncmp(code->name + strlen(library), "+0x", 3) == 0;
  if (code->library && code->function && !model->functions[code->function].code)
    model->functions[code->function].code = table->count;
}

/* The last `parts` parts of a path. A file name that quotes text is no path, and stays whole. */
static const char *path_end(const char *path, unsigned parts) {
  if (strchr(path, '"')) return path;
  const char *at = path + strlen(path);
  while (at > path && (at[-1] != '/' || !*at || --parts > 0)) at--;
  return at;
}

/* Gives each function its file's base name, and as many folders as tell it from another file. */
static void shorten_files(struct model *model) {
  enum { SHARED = 2, MOST_PARTS = 16 }; /* SHARED is even, unlike the hash of a path */
  struct model_function *end = model->functions + model->function_count;
  for (struct model_function *function = model->functions; function < end; function++)
    if (function->file) function->short_file = path_end(function->file, 1);
  bool has_grown = true;
  for (unsigned parts = 2; has_grown && parts <= MOST_PARTS; parts++) {
    struct map paths = {0}; /* the hash of a short name -> that of its path, or SHARED */
    for (struct model_function *function = model->functions; function < end; function++) {
      if (!function->file) continue;
      uint64_t name = hash_string(0, function->short_file);
      uint64_t path = hash_string(0, function->file) | 1;
      uint64_t known = map_get(&paths, name);
      if (known != path) pool_put(&model->pool, &paths, name, known ? SHARED : path);
    }
    has_grown = false;
    for (struct model_function *function = model->functions; function < end; function++)
      if (function->file && map_get(&paths, hash_string(0, function->short_file)) == SHARED) {
        function->short_file = path_end(function->file, parts);
        has_grown = true;
      }
    map_free(&paths);
  }
}

static void name_functions(struct model *model) {
  model->functions[0].name = UNKNOWN;
  model->functions[model->cut].name = "(cut)";
  for (uint32_t i = 1; i < model->cut; i++) {
    struct model_function *function = &model->functions[i];
    if (function->name) continue;
    if (function->file && function->line)
      function->name =
          pool_format(&model->pool, "function at %s:%u", function->short_file, function->line);
    else if (function->file)
      function->name = pool_format(&model->pool, "function in %s", function->short_file);
    else
      function->name = "(unnamed function)";
  }
}

bool model_load_names(struct model *model) {
  if (model->codes) return model_ok(model);
  model->libraries = load(TABLE(model, struct model_library, read_library),
                          "SELECT scan(id, name, path, problem) FROM library", &model->library_ids);
  model->functions =
      load(TABLE(model, struct model_function, read_function),
           "SELECT scan(id, name, file, line, last_line, source, library) FROM function",
           &model->function_ids);
  model->codes = load(TABLE(model, struct model_code, read_code),
                      "SELECT scan(id, name, library, process, address, size, parent,"
                      " function, line, born, allocates, category) FROM code",
                      &model->code_ids);
  if (!model_ok(model)) return false;
  model->libraries[0].name = model->codes[0].name = UNKNOWN;
  model->cut = model->function_ids.count;
  model->function_count = model->cut + 1;
  shorten_files(model);
  name_functions(model);
  return model_ok(model);
}

/* The file's name may have a version that the command does not. */
const char *model_program(const struct model *model, uint32_t process, uint32_t library) {
  const char *file = library ? model->libraries[library].name : "(unknown program)";
  const char *called = model->processes[process].name;
  return called && *called && strncmp(file, called, strlen(called)) == 0 ? called : file;
}

/* ---- Frames and stacks ---- */

static void read_frame(struct table_loader *table, void *row, sqlite3_value **fields) {
  struct model *model = table->model;
  struct model_frame *frame = row;
  if (field_number(fields[7])) {
    frame->function = model->cut;
    frame->is_too_deep = field_number(fields[7]) == CUT_TOO_DEEP;
    return;
  }
  *frame = (struct model_frame){.code = field_index(fields[0], &model->code_ids),
                                .offset = (uint64_t)sqlite3_value_int64(fields[1]),
                                .function = field_index(fields[2], &model->function_ids),
                                .line = field_line(fields[3]),
                                .last_line = field_line(fields[4]),
                                .inlined = field_number(fields[5]) != 0,
                                .machinery = field_number(fields[6]) != 0};
  if (!frame->function) frame->line = 0;
  if (frame->last_line < frame->line || !frame->line) frame->last_line = frame->line;
}

static void read_stack(struct table_loader *table, void *row, sqlite3_value **fields) {
  if (table->ids.failed || table->more[1].failed) return;
  /* Looking only among the rows before this one is what rules out cycles. */
  struct ids earlier = {(int64_t *)table->ids.data, table->count, table->last_id == table->count};
  uint32_t caller = field_index(fields[0], &earlier);
  uint32_t frame = field_index(fields[1], &table->model->frame_ids);
  uint16_t depth = (uint16_t)(((uint16_t *)table->more[1].data)[caller] + 1);
  if (depth > MODEL_MAX_DEPTH) model_damaged(table->model, "a stack is too deep to be true");
  *(uint32_t *)row = caller;
  buffer_add(&table->more[0], &frame, sizeof frame);
  buffer_add(&table->more[1], &depth, sizeof depth);
}

bool model_load_stacks(struct model *model) {
  if (model->callers) return model_ok(model);
  if (!model_load_names(model)) return false;
  model->frames = load(TABLE(model, struct model_frame, read_frame),
                       "SELECT scan(id, code, offset, function, line, last_line, inlined,"
                       " machinery, cut) FROM frame",
                       &model->frame_ids);
  struct table_loader *table = TABLE(model, uint32_t, read_stack);
  buffer_extend(&table->more[0], sizeof(uint32_t));
  buffer_extend(&table->more[1], sizeof(uint16_t));
  model->callers = load(table, "SELECT scan(id, caller, frame) FROM stack", &model->stack_ids);
  model->stack_frames = pool_adopt(&model->pool, &table->more[0]);
  model->pool.failed |= table->more[1].failed;
  buffer_free(&table->more[1]);
  if (!model_ok(model)) return false;
  for (uint32_t i = 1; i < model->tally_ids.count; i++)
    model->tallies[i].stack = ids_find(&model->stack_ids, model->tally_stack_ids[i]);
  uncharged_tallies_charge(model);
  return model_ok(model);
}

/* ---- Lifetime ---- */

static void destroy(void *cache) {
  struct model *model = cache;
  if (!model) return;
  map_free(&model->source_lines);
  pool_free(&model->pool);
  free(model);
}

vmscope_status model_enter(struct profile *profile, struct model **model) {
  *model = profile->cache;
  if (*model) return VMSCOPE_OK;
  *model = calloc(1, sizeof **model);
  if (!*model) return error_no_memory();
  (*model)->profile = profile;
  profile->cache = *model;
  profile->free_cache = destroy;
  load_basics(*model);
  return (*model)->status;
}

vmscope_status model_leave(struct model *model) {
  if (!model) return VMSCOPE_NO_MEMORY;
  model_ok(model);
  vmscope_status status = model->status;
  model->status = VMSCOPE_OK;
  if (status == VMSCOPE_NO_MEMORY || status == VMSCOPE_BAD_FILE || model->pool.failed) {
    model->profile->cache = NULL;
    model->profile->free_cache = NULL;
    destroy(model);
  }
  return status;
}
