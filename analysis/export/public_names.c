/* What an export calls a program and its threads. A command line or a process's title may hold a
 * secret anywhere, so no text is taken from one: it only chooses among the names of files that ran.
 */
#include "analysis/export/exporting.h"
#include "analysis/views/database.h"
#include "analysis/views/ranking.h"

enum { MAX_NAMED = 3, MAX_EXAMINED = 64 }; /* processes */

/* For interpreters whose functions the profile may not have, most of which have no host. Only a
 * list is safe: any general rule also names data files, as in `unzip salaries.zip`. */
static const struct {
  const char *program; /* without its version */
  const char *extension;
} SCRIPT_KINDS[] = {
    {"python", ".py"}, {"pypy", ".py"},   {"perl", ".pl"},    {"ruby", ".rb"}, {"php", ".php"},
    {"node", ".js"},   {"lua", ".lua"},   {"luajit", ".lua"}, {"sh", ".sh"},   {"bash", ".sh"},
    {"dash", ".sh"},   {"java", ".java"}, {"lli", ".ll"},
};

/* ---- The program ---- */

const char *export_program(struct export_job *export, uint32_t process) {
  struct model *model = export->model;
  if (export->programs[process]) return export->programs[process];
  struct table_reading reading =
      READING(model, "SELECT library FROM mapping WHERE process = ?1 ORDER BY rowid LIMIT 1",
              model->process_ids.of[process]);
  uint32_t library = 0;
  while (reading_next(&reading)) library = field_index(reading.fields[0], &model->library_ids);
  return export->programs[process] = model_program(model, process, library);
}

static uint64_t key_of_name(const struct model *model, const struct model_thread *thread) {
  return hash_string((uint64_t)model->processes[thread->process].pid, thread->name);
}

/* The kernel cuts a thread's name short. */
static bool is_called_like_process(const struct model *model, const struct model_thread *thread) {
  enum { NAME_SIZE = 15 };
  const char *called = model->processes[thread->process].name;
  return called && strncmp(thread->name, called, NAME_SIZE) == 0;
}

/* A process's title is the name of its main thread, and a new thread inherits its maker's name. */
static const bool *find_titled_threads(struct export_job *export) {
  const struct model *model = export->model;
  const struct model_thread *threads = model->threads;
  struct pool *pool = &export->view->pool;
  struct map titles = {0};
  bool *is_titled = POOL_ARRAY(pool, bool, model->thread_ids.count);
  for (uint32_t i = 1; i < model->thread_ids.count; i++)
    if (threads[i].tid == model->processes[threads[i].process].pid)
      pool_put(pool, &titles, key_of_name(model, &threads[i]), true);
  for (uint32_t i = 1; is_titled && i < model->thread_ids.count; i++)
    is_titled[i] = map_get(&titles, key_of_name(model, &threads[i])) ||
                   is_called_like_process(model, &threads[i]);
  map_free(&titles);
  return is_titled;
}

const char *export_thread_name(struct export_job *export, uint32_t thread) {
  const struct model_thread *known = &export->model->threads[thread];
  if (!export->is_titled) export->is_titled = find_titled_threads(export);
  bool is_title = !export->is_titled || export->is_titled[thread];
  return is_title ? export_program(export, known->process) : known->name;
}

/* ---- The script ---- */

static const char *start_of_word(const char *arguments, const char *at) {
  while (at > arguments && at[-1] != ' ') at--;
  return at;
}

/* The first argument that is a path to a file called `name`, or NULL. */
static const char *find_argument(const char *arguments, const char *name) {
  for (const char *at = arguments; *name && (at = strstr(at + 1, name));) {
    const char *word = start_of_word(arguments, at);
    char after = at[strlen(name)];
    if ((at == word || at[-1] == '/') && (!after || after == ' ') && *word != '-' &&
        !memchr(word, '=', (size_t)(at - word)))
      return word;
  }
  return NULL;
}

/* An argument that names the file of a guest function. One that follows an option may be its value,
 * and counts only if it is the only such argument. */
static const char *script_that_ran(const struct model *model, const char *arguments) {
  const char *first = NULL, *first_name = NULL, *after_option = NULL, *tried = "";
  bool is_ambiguous = false;
  for (uint32_t i = 1; i < model->function_count; i++) {
    const struct model_function *function = &model->functions[i];
    if (function->library || !function->file || strcmp(function->file, tried) == 0) continue;
    tried = function->file;
    const char *name = basename(tried), *word = find_argument(arguments, name);
    if (!word) continue;
    if (*start_of_word(arguments, word - 1) == '-') {
      is_ambiguous |= after_option && strcmp(after_option, name) != 0;
      after_option = name;
    } else if (!first || word < first) {
      first = word;
      first_name = name;
    }
  }
  return first ? first_name : is_ambiguous ? NULL : after_option;
}

/* The first argument, if it has the extension of the interpreter's language. */
static const char *script_by_extension(struct pool *pool, const char *program,
                                       const char *arguments) {
  const char *path = pool_string(pool, (struct text){arguments + 1, strcspn(arguments + 1, " ")});
  const char *extension = strrchr(path, '.');
  size_t size = strcspn(program, "0123456789-.");
  for (size_t i = 0; extension && i < sizeof SCRIPT_KINDS / sizeof *SCRIPT_KINDS; i++)
    if (*path != '-' && !strpbrk(path, "=:@") && strlen(SCRIPT_KINDS[i].program) == size &&
        strncmp(program, SCRIPT_KINDS[i].program, size) == 0 &&
        strcmp(extension, SCRIPT_KINDS[i].extension) == 0)
      return basename(path);
  return NULL;
}

static const char *script_of(struct export_job *export, uint32_t process) {
  const char *command = export->model->processes[process].command;
  const char *arguments = command ? strchr(command, ' ') : NULL; /* with the blank before them */
  if (!arguments) return NULL;
  const char *script =
      script_by_extension(&export->view->pool, export_program(export, process), arguments);
  return script ? script : script_that_ran(export->model, arguments);
}

/* ---- The whole run ---- */

static uint32_t process_of(const struct ranking *ranking, uint32_t tally) {
  return ranking->model->threads[ranking->model->tallies[tally].thread].process ?: NO_KEY;
}

/* A launcher such as env or sh takes next to none of the time, and is left out. */
const char *export_title(struct export_job *export) {
  static const double MIN_PERCENT = 5;
  struct view *view = export->view;
  struct ranking processes = {.key_count = export->model->process_ids.count,
                              .self_key = process_of};
  if (!ranking_count(view, &processes)) return NULL;
  for (uint32_t i = 1; i < processes.key_count; i++) ranking_get(&processes, i);
  const struct rank *const *ranked = ranking_sort(&processes, BY_SELF);
  const char *named[MAX_NAMED], *command = NULL;
  size_t count = 0;
  for (uint32_t i = 0; ranked[i] && i < MAX_EXAMINED; i++) {
    if (count == MAX_NAMED || (count && view_percent(view, ranked[i]->self.weight) < MIN_PERCENT))
      break;
    const char *name = export_program(export, ranked[i]->key);
    const char *script = script_of(export, ranked[i]->key);
    if (script) name = pool_format(&view->pool, "%s %s", name, script);
    size_t same = 0;
    while (same < count && strcmp(named[same], name) != 0) same++;
    if (same < count) continue;
    named[count++] = name;
    command = command ? pool_format(&view->pool, "%s; %s", command, name) : name;
  }
  return command;
}

bool export_is_script(struct export_job *export, const char *file) {
  const struct model *model = export->model;
  for (uint32_t i = 1; i < model->process_ids.count && i <= MAX_EXAMINED; i++) {
    const char *command = model->processes[i].command;
    const char *arguments = command ? strchr(command, ' ') : NULL;
    if (arguments && find_argument(arguments, basename(file))) return true;
  }
  return false;
}
