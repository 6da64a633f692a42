/* What an export calls a file. Its reader runs in another folder and opens whatever looks like a
 * path, so a VM's own name will often not do: it may be relative, or a name for a string. */
#include "analysis/export/exporting.h"
#include "analysis/views/database.h"
#include "protocol/base/source_file.h"
#include "protocol/base/source_path.h"

static const char *bracketed(struct pool *pool, const char *name) {
  bool has_brackets = *name && strchr("<([", *name) && strchr(">)]", name[strlen(name) - 1]);
  return has_brackets ? name : pool_format(pool, "<%s>", name);
}

/* In another process these lead nowhere, or to something else, such as its own input. */
static bool is_only_for_process(const char *path) {
  struct text text = text_of(path);
  const char *deleted = strstr(path, " (deleted)");
  return text_has_prefix(text, "/proc/") || text_has_prefix(text, "/memfd:") ||
         (text_has_prefix(text, "/dev/") && !text_has_prefix(text, "/dev/shm/")) ||
         (deleted && !deleted[strlen(" (deleted)")]);
}

/* Not `stdin`, `node:fs`, `SYS:SRC;CODE;LIST.LISP` or `evalmachine.<anonymous>`. */
static bool can_be_relative_path(const char *name) {
  return strpbrk(name, "./") && !strpbrk(name, "<>\"") && name[strcspn(name, ":/")] != ':';
}

static const char *as_path(struct pool *pool, const char *name) {
  bool is_path = *name == '/' ? !is_only_for_process(name) : can_be_relative_path(name);
  return is_path ? name : bracketed(pool, name);
}

/* Fills `paths` with the hash of each REAL_PATH_KEY -> its value. */
static void read_real_paths(struct export_job *export, struct map *paths) {
  struct pool *pool = &export->view->pool;
  struct table_reading reading =
      reading_begin(export->model,
                    "SELECT key, value FROM property WHERE key GLOB '" REAL_PATH_PREFIX "*'", NULL);
  while (reading_next(&reading)) {
    struct text key = field_bytes(reading.fields[0]);
    pool_put(pool, paths, hash_bytes(0, key.data, key.size),
             (uintptr_t)pool_string(pool, field_bytes(reading.fields[1])));
  }
}

/* Fills `ids` with each source's row -> its source_id. */
static void read_source_ids(struct export_job *export, struct map *ids) {
  struct table_reading reading =
      reading_begin(export->model, "SELECT id, content FROM source", NULL);
  while (reading_next(&reading))
    pool_put(&export->view->pool, ids, field_number(reading.fields[0]),
             source_id(field_bytes(reading.fields[1])));
}

/* The keys have each name as the VM gave it, which the model does not. */
static void find_paths(struct export_job *export) {
  const struct model *model = export->model;
  struct pool *pool = &export->view->pool;
  struct map paths = {0}, source_ids = {0};
  struct buffer key = {0};
  read_real_paths(export, &paths);
  if (paths.count) read_source_ids(export, &source_ids);
  struct table_reading reading =
      reading_begin(export->model, "SELECT id, file, source FROM function", NULL);
  while (reading_next(&reading)) {
    uint32_t function = field_index(reading.fields[0], &model->function_ids);
    const char *name = model->functions[function].file;
    if (!name) continue;
    struct text file = field_bytes(reading.fields[1]);
    buffer_reset(&key);
    buffer_format(&key, REAL_PATH_KEY, map_get(&source_ids, field_number(reading.fields[2])),
                  (int)file.size, file.data);
    pool->failed |= key.failed;
    const char *path = map_get_pointer(&paths, hash_bytes(0, key.data, key.size));
    export->paths[function] =
        path && !*path ? bracketed(pool, name) : as_path(pool, path ? path : name);
  }
  buffer_free(&key);
  map_free(&paths);
  map_free(&source_ids);
}

const char *export_file(struct export_job *export, uint32_t function) {
  if (!export->paths) {
    export->paths = POOL_ARRAY(&export->view->pool, const char *, export->model->function_count);
    if (!export->paths) return NULL;
    find_paths(export);
  }
  return export->paths[function];
}

const char *export_library_file(struct export_job *export, uint32_t library) {
  const struct model_library *known = &export->model->libraries[library];
  struct pool *pool = &export->view->pool;
  return known->path ? as_path(pool, known->path) : bracketed(pool, known->name);
}
