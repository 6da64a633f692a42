/* The CPython host. It runs no Python code, so it needs no way into the VM, and works alike on the
 * python command and on a program that embeds it. */
#include "vm-plugin/hosts/cpython/fork_warning.h"
#include "vm-plugin/hosts/cpython/functions.h"
#include "vm-plugin/hosts/cpython/shutdown.h"
#include "vm-plugin/hosts/cpython/stack.h"
#include "vm-plugin/hosts/cpython/tags.h"
#include "vm-plugin/kit/definitions.h"
#include "vm-plugin/kit/labels.h"
#include "vm-plugin/kit/runtime.h"

#define NOTE "cpython"

enum { STATE_SEARCHED = 320 }; /* bytes of a thread's state, among which is its context */

static enum layout_result layout;
static char version[VERSION_SIZE];
static bool is_described, is_explained;

/* ---- Finding the VM. All under LOCK_UPKEEP. ---- */

static bool is_still_loaded(void) {
  struct runtime_library library;
  return layout && runtime_at(cpython.loop.hot.start, &library) &&
         library.start == cpython.library.start && library.end == cpython.library.end;
}

/* It runs under the loader's lock, so that the VM cannot be unloaded meanwhile. */
static bool find_vm(struct runtime_library *library) {
  layout = cpython_find(version, library);
  if (layout == LAYOUT_KNOWN) cpython_guard_shutdown(library);
  if (layout && cpython.minor > OLDEST_MINOR) cpython_hide_our_threads(library);
  return true;
}

static void look_for_vm(void) {
  static uint64_t counts[2];
  if (!runtime_has_new_libraries(counts) || is_still_loaded()) return;
  runtime_search(find_vm, &(struct runtime_library){0});
  is_described = false;
  if (layout) sources_note_start();
}

static void mark(struct runtime_library *library, struct routine routine, enum category category,
                 const char *name) {
  for (int i = 0; i < 2; i++) {
    struct code_range range = i ? routine.cold : routine.hot;
    struct record_symbol symbol = {
        .address = range.start, .size = range.end - range.start, .category = category};
    if (symbol.size) runtime_mark(library, symbol, name);
  }
}

static void describe(void) {
  struct runtime_library library;
  if (is_described || layout != LAYOUT_KNOWN || !runtime_at(cpython.loop.hot.start, &library))
    return;
  is_described = true;
  if (!cpython.shares_file) runtime_mark_whole(&library);
  mark(&library, cpython.loop, CATEGORY_INTERPRETER, "_PyEval_EvalFrameDefault");
  mark(&library, cpython.collector, CATEGORY_GC, "gc_collect_main");
  runtime_report(&library);
}

/* A program may be linked with CPython and never use it. */
static void explain(void) {
  if (is_explained || !cpython.has_run) return;
  is_explained = true;
  report_property("vm", version);
  if (layout == LAYOUT_OTHER_RELEASE)
    report_note_format(NOTE,
                       "This is %s, so the profile has its C functions and no Python functions. "
                       "vmscope reads those of CPython 3.%d to 3.%d.",
                       version, OLDEST_MINOR, NEWEST_MINOR);
  else if (layout == LAYOUT_OTHER_BUILD)
    report_note_format(NOTE,
                       "This build of %s does not lay out its objects as vmscope expects, so the "
                       "profile has its C functions and no Python functions. Use a final release, "
                       "built without --with-trace-refs.",
                       version);
  else if (!cpython.collector.hot.end)
    report_note(NOTE, "vmscope could not find the collector in this CPython, so its time counts "
                      "as the runtime's.");
}

/* Before the recorder's own constructor, which may start sampling. */
__attribute__((constructor(102))) static void on_load(void) {
  if (sandbox_keeps_us_out()) return;
  lock(LOCK_UPKEEP);
  look_for_vm();
  unlock(LOCK_UPKEEP);
}

static void preload(char **arguments) {
  (void)arguments;
  lock(LOCK_UPKEEP);
  describe();
  unlock(LOCK_UPKEEP);
}

/* The file has the last part of a qualified name. */
static void report_source(const struct record *message) {
  const struct source_request *request = (const struct source_request *)message;
  struct text name = {request->texts, request->name_size};
  struct text file = {name.data + name.size, request->file_size};
  const char *dot = memrchr(name.data, '.', name.size), *last = dot ? dot + 1 : name.data;
  struct record_function function = request->function;
  function.source = definition_report_source(file, (struct text){last, (size_t)(file.data - last)},
                                             function.line);
  if (!function.source) return;
  struct buffer record = {0};
  record_add_function(&record, function, name, file);
  report_once(&record);
  buffer_free(&record);
}

static void upkeep(bool is_last) {
  (void)is_last;
  look_for_vm();
  if (!layout) return;
  describe();
  explain();
  queue_drain(&cpython_requests, report_source);
  source_files_forget();
}

/* ---- For the viewer's _cpython.py ---- */

static int is_known(void) {
  lock(LOCK_UPKEEP);
  look_for_vm();
  unlock(LOCK_UPKEEP);
  return cpython.is_known;
}

/* The caller has entered `context` in its `state`, and has there given the variable that set. */
static int use_variable(uint64_t address, uint64_t hash, uint64_t state, uint64_t context,
                        uint64_t set) {
  struct memory memory;
  memory_begin(&memory, NULL);
  struct label_variable variable = {address, hash, 0};
  while (variable.context < STATE_SEARCHED &&
         memory_u64(&memory, state + variable.context) != context)
    variable.context += WORD;
  if (cpython_read_labels(&memory, &variable, state) != set) return false;
  cpython_labels.hash = hash;
  cpython_labels.context = variable.context;
  cpython_labels.address = address;
  return true;
}

static uint64_t label(uint64_t set, const char *key, size_t key_size, const char *value,
                      size_t value_size) {
  return labels_with(set, (struct text){key, key_size}, (struct text){value, value_size});
}

static const void *const exports[] = {is_known, use_variable, label};

const struct host cpython_host = {.name = "cpython",
                                  .entry = exports,
                                  .preload = preload,
                                  .upkeep = upkeep,
                                  .visit = cpython_stack_visit,
                                  .recover = cpython_stack_recover,
                                  .finish = cpython_stack_finish};
HOST(cpython_host);
