/* The PyPy host: gets hooks.py into the VM, serves its calls, and describes what was sampled. */
#include "protocol/base/clock.h"
#include "protocol/base/embed.h"
#include "protocol/base/hash.h"
#include "vm-plugin/hosts/pypy/blocks.h"
#include "vm-plugin/hosts/pypy/routines.h"
#include "vm-plugin/kit/labels.h"
#include "vm-plugin/kit/sources.h"
#include "vm-plugin/kit/threads.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

EMBED(pypy_hooks_source, "vm-plugin/hosts/pypy/hooks.py");

#define NOTE "pypy"
#define RELEASE_NOTE "pypy release"
#define SEARCH_AFTER (300 * MILLISECOND) /* of CPU time; more than PyPy takes to start */
/* What may be spent at a time on code that no sample is in. */
#define ALLOWANCE_CHEAP (50 * MICROSECOND)
#define ALLOWANCE (2 * MILLISECOND)
#define ALLOWANCE_THOROUGH (50 * MILLISECOND)

static _Atomic bool has_searched;

static void take_request(const struct record *request) {
  if (request->kind == REQUEST_FUNCTION)
    pypy_function_answer((const struct function_request *)request);
  else
    pypy_blocks_request((const struct block_request *)request);
}

static void update(uint64_t allowance, bool is_thorough) {
  queue_drain(&pypy_requests, take_request);
  pypy_blocks_update(allowance, is_thorough);
  pypy_functions_trim();
}

static bool is_cheap(const struct options *options) {
  return options->attached || (options->budget > 0 && !options->exact_lines);
}

static void upkeep(bool is_last) {
  const struct options *options = host_options();
  if (pypy.is_known && host_is_publishing())
    update(is_last ? SECOND : ALLOWANCE_THOROUGH, is_last || !options);
  else if (pypy.is_known)
    update(!options || is_cheap(options) ? ALLOWANCE_CHEAP : ALLOWANCE, false);
  if (has_searched || clock_read(CLOCK_PROCESS_CPUTIME_ID) < (is_last ? 0 : SEARCH_AFTER)) return;
  has_searched = true;
  pypy.is_starting = false;
  if (runtime_search(pypy_is_library, &(struct runtime_library){0}))
    report_note(NOTE, "This program has a PyPy that vmscope could not enter, so Python code has no "
                      "names or lines. Run it without -E, -I and -S, or have it call vmscope.start "
                      "or vmscope.listen.");
}

/* ---- For hooks.py ---- */

static void before_fork(void) {
  if (!sandbox_keeps_us_out()) codemap_before_fork();
}

static void in_parent(void) { codemap_after_fork(false); }

static void new_salt(void) { pypy_request_salt = hash_word(clock_now(), (uint64_t)getpid()); }

static void in_child(void) {
  codemap_after_fork(true);
  if (!sandbox_keeps_us_out()) new_salt();
}

static void report_failure(const char *missing, const char *consequence) {
  if (missing)
    report_note_format(NOTE, "vmscope could not find %s in this PyPy, so %s.", missing,
                       consequence);
  else
    report_note(NOTE, "");
}

static int probe_frames(const char *name, const char *file, const char *bytecode,
                        size_t bytecode_size, const char *lines, size_t lines_size,
                        uint32_t first_line, uint32_t line, uint32_t position) {
  struct known_frame known = {
      text_of(name), text_of(file), {bytecode, bytecode_size}, {lines, lines_size}, first_line,
      line,          position};
  if (!pypy_request_salt) pthread_atfork(before_fork, in_parent, in_child);
  lock(LOCK_UPKEEP);
  has_searched = true;
  new_salt();
  sources_note_start();
  report_failure(pypy_probe_frames(&known), "Python code has no names or lines");
  unlock(LOCK_UPKEEP);
  return pypy.is_known;
}

static void use_instructions(const uint8_t *traits, uint32_t jump_unit) {
  lock(LOCK_UPKEEP);
  memcpy(pypy.instructions.traits, traits, OPCODE_COUNT);
  pypy.instructions.jump_unit = jump_unit;
  unlock(LOCK_UPKEEP);
}

static int probe_compiled(void) {
  lock(LOCK_UPKEEP);
  bool is_done = pypy_probe_compiled();
  unlock(LOCK_UPKEEP);
  return is_done;
}

static void entered(const char *version, int is_supported, int has_jit) {
  const struct options *options = host_options();
  report_property("vm", version);
  pypy.is_hooked_from_start = pypy.is_starting && options && !is_cheap(options);
  pypy.is_starting = false;
  if (!is_supported)
    report_note_format(RELEASE_NOTE,
                       "vmscope does not know %s, so lines and stacks in compiled code may be "
                       "wrong. It knows PyPy 7 with Python 3.9 to 3.11.",
                       version);
  if (!pypy.is_known) return;
  if (has_jit && !pypy.codemap)
    report_failure("the map of generated code", "that has no names or lines");
  else if (!pypy.code_objects)
    report_failure("the list of code objects", "some functions have no names");
  else if (!pypy.code_lines)
    report_failure("a table of lines that it can read", "Python code has no lines");
  else if (!pypy.instructions.jump_unit)
    report_failure("the opcodes", "compiled code has wide ranges of lines, and lacks the callers "
                                  "that wait in yield from or await");
  else if (!pypy.marker_count)
    report_failure("the collector and the compiler", "their time counts as the interpreter's");
  else if (has_jit && !pypy.numbering_type)
    report_failure("the guards' data", "code that the compile hook did not see has wide ranges");
}

/* Whether to hear of every compilation: with these options of `start`, or as things are now. */
static int wants_operations(const char *query) {
  struct options options;
  if (query) return pypy.is_known && !host_parse_options(query, &options) && !is_cheap(&options);
  const struct options *running = host_options();
  return pypy.is_known && (host_is_publishing() || (running && !is_cheap(running)));
}

/* Our Python code is not sampled. Returns what end_work needs to count its time as cost, or 0 if
 * the work must be left undone. */
static uint64_t begin_work(void) {
  if (sandbox_keeps_us_out()) return 0;
  host_work_begin();
  return clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void end_work(uint64_t begun) {
  if (!begun) return;
  uint64_t cpu = clock_read(CLOCK_THREAD_CPUTIME_ID);
  if (host_options() && cpu > begun) host_charge_cpu(cpu - begun);
  host_work_end();
}

static void catch_up(void) {
  lock(LOCK_UPKEEP);
  if (pypy.is_known) update(ALLOWANCE_THOROUGH, true);
  unlock(LOCK_UPKEEP);
}

static uint64_t function(const char *name, const char *file, const char *bytecode,
                         size_t bytecode_size, const char *lines, size_t lines_size,
                         uint32_t line) {
  const struct text parts[PART_COUNT] = {text_of(name),
                                         text_of(file),
                                         {bytecode, bytecode_size},
                                         {lines, pypy.code_lines ? lines_size : 0}};
  lock(LOCK_UPKEEP);
  const struct python_function *made = pypy_function_make(parts, line);
  uint64_t id = made ? made->id : 0;
  unlock(LOCK_UPKEEP);
  return id;
}

static void compiled(uint64_t address, uint64_t time, const char *driver, const char *listing) {
  lock(LOCK_UPKEEP);
  pypy_probe_codemap(address);
  pypy_blocks_compiled(address, time, &(struct compilation){driver, listing});
  pypy_functions_trim();
  unlock(LOCK_UPKEEP);
}

static struct position position_in(uint64_t id, uint32_t position, struct buffer *records) {
  const struct python_function *found = pypy_function_by_id(id);
  if (!found) return (struct position){0};
  pypy_function_describe(found, records);
  return pypy_function_lines(found, position, position);
}

static void aborted(uint64_t begins, uint32_t begins_at, uint64_t where, uint32_t where_at,
                    const char *reason) {
  struct code_writer writer = {0};
  struct record_event event = {.kind = EVENT_ABORT};
  lock(LOCK_UPKEEP);
  event.begins = position_in(begins, begins_at, &writer.records);
  event.where = position_in(where, where_at, &writer.records);
  code_report_event(&writer, event, reason);
  pypy_functions_trim();
  unlock(LOCK_UPKEEP);
  code_writer_free(&writer);
}

static uint64_t label(uint64_t set, const char *key, size_t key_size, const char *value,
                      size_t value_size) {
  return labels_with(set, (struct text){key, key_size}, (struct text){value, value_size});
}

/* Names the calling thread if it is `ident`, and otherwise `other`, unless that is 0. The id
 * that Python has kept for the calling thread is wrong after a fork. */
static void name_thread(pthread_t ident, pid_t other, const char *name) {
  if (sandbox_keeps_us_out()) return;
  pid_t tid = pthread_equal(ident, pthread_self()) ? gettid() : other;
  if (tid) thread_set_name(tid, text_of(name));
}

/* What vmscope_host("pypy") gives: the text of hooks.py with the function to call before compiling
 * it, and the functions with their types. */
static const struct hook_export {
  const char *name, *type;
  const void *function;
} exports[] = {
    {pypy_hooks_source, NULL, begin_work},
    {"probe_frames", "int(*)(char*,char*,char*,size_t,char*,size_t,uint32_t,uint32_t,uint32_t)",
     probe_frames},
    {"use_instructions", "void(*)(char*,uint32_t)", use_instructions},
    {"probe_compiled", "int(*)(void)", probe_compiled},
    {"entered", "void(*)(char*,int,int)", entered},
    {"wants_operations", "int(*)(char*)", wants_operations},
    {"begin_work", "uint64_t(*)(void)", begin_work},
    {"end_work", "void(*)(uint64_t)", end_work},
    {"catch_up", "void(*)(void)", catch_up},
    {"function", "uint64_t(*)(char*,char*,char*,size_t,char*,size_t,uint32_t)", function},
    {"compiled", "void(*)(uint64_t,uint64_t,char*,char*)", compiled},
    {"aborted", "void(*)(uint64_t,uint32_t,uint64_t,uint32_t,char*)", aborted},
    {"label", "int64_t(*)(int64_t,char*,size_t,char*,size_t)", label},
    {"use_labels", "void(*)(int64_t)", labels_use_for_task},
    {"name_thread", "void(*)(uint64_t,int,char*)", name_thread},
    {NULL, NULL, NULL},
};

/* ---- Under `vmscope run` ---- */

/* Whether the pypy command, given these arguments, imports sitecustomize from PYTHONPATH. */
static bool reads_path(char **arguments) {
  for (char **at = arguments + !!*arguments; *at && **at == '-' && (*at)[1]; at++) {
    if (strcmp(*at, "--") == 0) break;
    if ((*at)[1] == '-') {
      at += at[1] && (strcmp(*at, "--jit") == 0 || strcmp(*at, "--check-hash-based-pycs") == 0);
      continue;
    }
    const char *option = *at + strcspn(*at, "EIScmWX");
    if (*option && strchr("EIS", *option)) return false;
    if (*option == 'c' || *option == 'm') break;
    at += *option && !option[1] && at[1];
  }
  return true;
}

/* Our sitecustomize puts the user's PYTHONPATH back before anything can see. An empty one would
 * mean the current folder after a colon, so it is marked by a slash. */
static void preload(char **arguments) {
  void *start = runtime_symbol("pypy_main_startup");
  const char *program = basename(process_program);
  if (!start) return;
  routines_find((uintptr_t)start);
  pypy.library_start = pypy_routines.library.start;
  pypy.library_end = pypy_routines.library.end;
  if (!(strstr(program, "pypy") || strstr(program, "python")) || !reads_path(arguments)) return;
  pypy.is_starting = true;
  const char *users = getenv("PYTHONPATH"), *mark = !users ? "" : *users ? ":" : "/";
  struct buffer path = {0};
  buffer_format(&path, "%s/../share/vmscope/pypy%s%s", recorder_folder(), mark, users ? users : "");
  if (!path.failed) setenv("PYTHONPATH", buffer_string(&path), true);
  buffer_free(&path);
}

const struct host pypy_host = {.name = "pypy",
                               .entry = exports,
                               .preload = preload,
                               .upkeep = upkeep,
                               .visit = pypy_stack_visit,
                               .recover = pypy_stack_recover,
                               .finish = pypy_stack_finish};
HOST(pypy_host);
