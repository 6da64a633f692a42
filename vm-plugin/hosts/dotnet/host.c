/* .NET: has the runtime announce its methods, precompiled ones too. The generated code stays as it
 * is.
 *
 * A single-file program has the runtime in it. `dotnet` and an apphost load libhostfxr, that loads
 * libhostpolicy, and that the runtime. Each asks the next for a function, which is how we follow.
 */
#include "vm-plugin/kit/host.h"
#include "vm-plugin/hosts/dotnet/jitdump.h"
#include "vm-plugin/hosts/dotnet/visit.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/fault_exits.h"
#include "vm-plugin/kit/patch.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/auxv.h>

#define VERSION_MARK "@(#)Version "
#define TO_TRY "To try it, set DOTNET_PerfMapEnabled=3"

/* As from switches_release_of. */
enum { OLDEST_TRIED = 800, NEWEST_TRIED = 1000 };

/* Before this patch, .NET 10 can deadlock with its collector as it announces a stub. */
enum { WITH_DEADLOCK = 1000, FIRST_SAFE_PATCH = 10 };

enum { LAUNCHER_MOST = 1 << 20 };

static _Atomic bool seeks_compiler;

/* 10.0.1226.42308 is 10.0.12, built in 2026. */
static unsigned long patch_of(const char *version) {
  const char *minor = strchr(version, '.'), *build = minor ? strchr(minor + 1, '.') : NULL;
  return build ? strtoul(build + 1, NULL, 10) / 100 : 0;
}

static void add_switch(const struct runtime_library *runtime) {
  const char *mark = switches_find_text((const void *)runtime->start, VERSION_MARK);
  const char *version = mark ? mark + strlen(VERSION_MARK) : "";
  unsigned long release = switches_release_of(version), patch = patch_of(version);
  if (release < OLDEST_TRIED || release > NEWEST_TRIED)
    switches_report_not_added("this is not .NET 8 to 10, and might be harmed. " TO_TRY);
  else if (release == WITH_DEADLOCK && patch < FIRST_SAFE_PATCH)
    switches_report_not_added(".NET 10.0.%lu can then hang. Update it to 10.0.%d or later", patch,
                              FIRST_SAFE_PATCH);
  else if (!jitdump_turn_on(runtime))
    switches_report_not_added("this build of .NET is not as vmscope knows it. " TO_TRY);
  else
    switches_report_added("DOTNET_PerfMapEnabled=2");
}

static void enter_runtime(const void *inside) {
  struct runtime_library runtime;
  if (atomic_exchange(&dotnet_is_entered, true) || sandbox_keeps_us_out() ||
      !runtime_at((uintptr_t)inside, &runtime))
    return;
  fault_exits_follow(&runtime);
  runtime_name_vm(".NET", inside);
  seeks_compiler = true;
  if (getenv("DOTNET_PerfMapEnabled") || getenv("COMPlus_PerfMapEnabled"))
    code_map_note_silence(
        ".NET has announced no code, so its methods have no names. Leave out your "
        "DOTNET_PerfMapEnabled.",
        ".NET has announced only stubs, so its methods "
        "have no names. Leave out your DOTNET_PerfMapEnabled, or set it to 3.");
  else
    add_switch(&runtime);
}

static void *dlsym_instead(void *library, const char *name);

static void follow(const void *inside) {
  struct runtime_library library;
  if (!sandbox_keeps_us_out() && runtime_at((uintptr_t)inside, &library))
    patch_import(&library, "dlsym", dlsym_instead);
}

/* They pass the handle of a library, so it does not matter who calls. */
static void *dlsym_instead(void *library, const char *name) {
  void *found = dlsym(library, name);
  if (found && strcmp(name, "coreclr_initialize") == 0)
    enter_runtime(found);
  else if (found &&
           symbol_begins_with_any(name, (const char *[]){"hostfxr_main", "corehost_main", NULL}))
    follow(found);
  return found;
}

/* A launcher exports nothing. It is small, and written in C++. */
static bool is_launcher(const void *inside) {
  struct runtime_library program;
  return runtime_at((uintptr_t)inside, &program) && program.end - program.start < LAUNCHER_MOST &&
         runtime_symbol("__cxa_begin_catch") &&
         switches_find_text(inside, "hostfxr_main_startupinfo");
}

static void preload(char **unused) {
  (void)unused;
  const void *program = (const void *)getauxval(AT_ENTRY);
  const void *runtime = runtime_symbol("DotNetRuntimeInfo");
  if (runtime && runtime_symbol("MetaDataGetDispenser"))
    enter_runtime(runtime);
  else if (is_launcher(program))
    follow(program);
}

static bool is_compiler(struct runtime_library *library) {
  return strcmp(basename(library->path), "libclrjit.so") == 0;
}

static void upkeep(bool is_last) {
  (void)is_last;
  struct runtime_library library;
  if (!seeks_compiler || !runtime_search(is_compiler, &library)) return;
  seeks_compiler = false;
  runtime_report_whole(&library, CATEGORY_COMPILER);
  static struct activity compiling;
  compiling = (struct activity){library.start, library.end, CATEGORY_COMPILER};
  dotnet_activities.all = &compiling;
  dotnet_activities.count = 1;
}

static const struct host dotnet_host = {"dotnet", .preload = preload, .upkeep = upkeep,
                                        .visit = dotnet_visit};
HOST(dotnet_host);
