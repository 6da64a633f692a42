/* HotSpot: finds the JVM, and starts the agent in it.
 *
 * The JVM gets no option, since with an agent among them it prints a line, passes the option on to
 * children, and refuses to write a class archive. Instead, whoever creates it calls `create_jvm`
 * here. A JVM that is created in some other way is found by `upkeep`, and has stacks but no agent.
 */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "protocol/base/source_path.h"
#include "vm-plugin/hosts/hotspot/activities.h"
#include "vm-plugin/hosts/hotspot/agent.h"
#include "vm-plugin/hosts/hotspot/code_cache.h"
#include "vm-plugin/hosts/hotspot/compiled.h"
#include "vm-plugin/hosts/hotspot/entry.h"
#include "vm-plugin/hosts/hotspot/stack.h"
#include "vm-plugin/hosts/hotspot/stubs.h"
#include "vm-plugin/hosts/hotspot/work.h"
#include "vm-plugin/kit/exports.h"
#include "vm-plugin/kit/patch.h"
#include "vm-plugin/kit/vm_switches.h"

#include <dlfcn.h>

#define CREATE "JNI_CreateJavaVM"
#define TABLES "gHotSpotVMStructs"

enum { OLDEST_TRIED = 11, NEWEST_TRIED = 25 };

typedef int32_t creator(jvm *machine, jni *java, void *arguments);

static bool is_met; /* set under LOCK_UPKEEP */
static creator *real_create;
static _Atomic bool is_being_created;
static uint64_t not_loaded_at; /* the latest time at which there was no JVM */

/* ---- Meeting the JVM ---- */

static void read_layout(const struct runtime_library *library) {
  const char *lacking = layout_read(library);
  if (lacking) {
    report_note_format("hotspot",
                       "This JVM does not say where it keeps %s, so its stacks are cut and "
                       "interpreted methods have no names. Java %d to %d are known to work.",
                       lacking, OLDEST_TRIED, NEWEST_TRIED);
    return;
  }
  int release = (int)field_of(0, hotspot.version);
  char number[DECIMAL_MOST], tried[32];
  (void)snprintf(number, sizeof number, "%d", release);
  (void)snprintf(tried, sizeof tried, "Java %d to %d", OLDEST_TRIED, NEWEST_TRIED);
  report_property("java", number);
  if (release < OLDEST_TRIED || release > NEWEST_TRIED)
    switches_report_untried("Java", number, tried);
}

/* Under LOCK_UPKEEP, so it must not wait for the loader, as dlopen and dlsym would: a library's
 * constructor may fork. Returns false unless `inside` is in HotSpot. */
static bool meet(const void *inside) {
  if (is_met) return is_in_libjvm((uintptr_t)inside);
  struct runtime_library library;
  if (!runtime_at((uintptr_t)inside, &library) || !exports_find_in(&library, TABLES)) return false;
  is_met = true;
  hotspot.loaded_by = not_loaded_at;
  hotspot.library_start = library.start;
  hotspot.library_end = library.end;
  runtime_name_vm("HotSpot", inside);
  report_property(FIRST_LINES_KEY, "in *.java *.kt *.scala *.groovy");
  activities_find(&hotspot_activities, inside, hotspot_activity_of);
  read_layout(&library);
  return true;
}

static bool meet_from_program(const void *inside) {
  if (sandbox_keeps_us_out()) return false;
  uint64_t begun = work_begin();
  lock(LOCK_UPKEEP);
  bool is_hotspot = meet(inside);
  unlock(LOCK_UPKEEP);
  work_end(begun);
  return is_hotspot;
}

/* ---- The ways in ---- */

/* An agent has the compilers note the bytecode of every instruction, not only of calls. This does
 * the same for what they compile before it begins. The code stays as it is, and an option wins. */
static void ask_for_all_scopes(void) {
  bool *is_on = hotspot.is_known ? layout_option("DebugNonSafepoints") : NULL;
  if (is_on) *is_on = true;
}

static int32_t create_jvm(jvm *machine, jni *java, void *arguments) {
  is_being_created = true;
  bool is_hotspot = meet_from_program((const void *)real_create);
  if (is_hotspot && !agent_has_begun()) ask_for_all_scopes();
  int32_t error = real_create(machine, java, arguments);
  if (is_hotspot && !error) agent_begin(*machine, *java);
  is_being_created = false;
  return error;
}

/* The launcher's dlsym. It always names a library, so it does not matter who calls. */
static void *find_for_launcher(void *handle, const char *name) {
  void *found = dlsym(handle, name);
  if (!found || strcmp(name, CREATE) != 0) return found;
  real_create = (creator *)found;
  is_being_created = true;
  return (void *)create_jvm;
}

static bool redirect_creation(struct runtime_library *library) {
  patch_import(library, CREATE, (const void *)create_jvm);
  return false;
}

static void preload(char **arguments) {
  (void)arguments;
  struct runtime_library library;
  if (runtime_at((uintptr_t)runtime_symbol("JLI_Launch"), &library)) {
    hotspot.launcher_start = library.start;
    hotspot.launcher_end = library.end;
    patch_import(&library, "dlsym", (const void *)find_for_launcher);
  }
  /* For a program at a fixed address, dlsym may give the program's own jump through the slot. */
  real_create = (creator *)exports_find(CREATE);
  if (real_create) runtime_search(redirect_creation, &library);
}

static void load_agent(jvm machine) {
  if (meet_from_program((*machine)[PLACE_OF_GetEnv])) agent_begin_later(machine);
}

/* ---- Upkeep ---- */

static bool is_java_library(struct runtime_library *library) {
  return strcmp(basename(library->path), "libjava.so") == 0;
}

/* The handler reads the JVM's variables, and a program may open libjvm only to close it again. But
 * a JVM that starts opens libjava, which needs libjvm, before it makes any code, and never closes
 * it. */
static void look_for_jvm(void) {
  static uint64_t counts[2];
  uint64_t now = clock_now();
  if (!runtime_has_new_libraries(counts))
    not_loaded_at = now;
  else if (runtime_search(is_java_library, &(struct runtime_library){0}))
    meet((const void *)exports_find(TABLES));
}

static void do_without_agent(void) {
  static bool is_told;
  if (is_told || is_being_created || agent_has_begun() || !hotspot_has_run_java) return;
  is_told = true;
  stubs_report_interpreter();
  report_note_format(
      "hotspot agent",
      "This program created its JVM without vmscope's agent, so compiled methods have "
      "no lines, inlined methods or listings. To add it, set "
      "JAVA_TOOL_OPTIONS=-agentpath:%s/" HOTSPOT_AGENT,
      recorder_folder());
}

static void upkeep(bool is_last) {
  (void)is_last;
  if (!is_met && !is_being_created) look_for_jvm();
  if (!hotspot.is_known) return;
  compiled_refresh();
  do_without_agent();
  if (atomic_exchange(&hotspot_has_cut_virtual_thread, false))
    report_note(
        "virtual threads",
        "Some stacks of virtual threads are cut, since their outer frames were in the heap. "
        "Those are not read during a native call, or under ZGC or Shenandoah.");
}

__attribute__((constructor)) static void note_start(void) { not_loaded_at = clock_now(); }

static const struct hotspot_entry entry = {load_agent};
static const struct host hotspot_host = {"hotspot",
                                         &entry,
                                         .preload = preload,
                                         .upkeep = upkeep,
                                         .visit = hotspot_visit,
                                         .recover = hotspot_recover};
HOST(hotspot_host);
