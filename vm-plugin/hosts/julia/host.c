/* Julia: has LLVM write a jitdump, and asks Julia which functions are inlined where. The generated
 * code stays as it is. libjulia has loaded the rest of Julia by the time of `preload`. */
#include "vm-plugin/kit/host.h"
#include "vm-plugin/hosts/julia/inlining.h"
#include "vm-plugin/hosts/julia/jitdump.h"
#include "vm-plugin/hosts/julia/visit.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/kit/vm_switches.h"

#include <stdlib.h>

/* As from switches_release_of. */
enum { OLDEST_TRIED = 110, NEWEST_TRIED = 112 };

static const void *_Atomic inside_runtime; /* until its functions have been read */
static _Atomic bool is_julia;

static bool is_runtime(struct runtime_library *library) {
  return text_has_prefix(text_of(basename(library->path)), "libjulia-internal");
}

static bool is_code_generator(struct runtime_library *library) {
  return text_has_prefix(text_of(basename(library->path)), "libjulia-codegen");
}

static bool is_llvm(struct runtime_library *library) {
  return text_has_prefix(text_of(basename(library->path)), "libLLVM");
}

static enum category classify(const char *name) {
  static const char *const collector[] = {
      "ijl_gc_collect",       "jl_parallel_gc_threadfun", "jl_concurrent_gc_threadfun",
      "jl_gc_mark_threadfun", "jl_gc_sweep_threadfun",    NULL};
  static const char *const compiler[] = {"jl_compile_method_internal", "jl_type_infer", NULL};
  return symbol_begins_with_any(name, collector)  ? CATEGORY_GC
         : symbol_begins_with_any(name, compiler) ? CATEGORY_COMPILER
                                                  : CATEGORY_NONE;
}

/* The system image and packages' images hold what Julia has compiled before. Never matches. */
static bool mark_if_image(struct runtime_library *library) {
  if (strcmp(basename(library->path), "sys.so") == 0 || strstr(library->path, "/compiled/v1."))
    runtime_report_whole(library, CATEGORY_JIT);
  return false;
}

static void find_task_start(void *unused, const char *name, uint64_t start, uint64_t size) {
  (void)unused;
  if (strcmp(name, "start_task") == 0) host_mark_outermost(start, size);
}

static void read_functions(const void *inside) {
  struct runtime_library runtime;
  activities_find(&julia_activities, inside, classify);
  if (runtime_at((uintptr_t)inside, &runtime))
    runtime_each_function(&runtime, find_task_start, NULL);
}

static void upkeep(bool is_last) {
  (void)is_last;
  static uint64_t load_count;
  if (!is_julia) return;
  if (load_count != runtime_load_count()) {
    load_count = runtime_load_count();
    runtime_search(mark_if_image, &(struct runtime_library){0});
  }
  const void *inside = inside_runtime ? atomic_exchange(&inside_runtime, NULL) : NULL;
  if (inside) read_functions(inside);
}

static void preload(char **unused) {
  (void)unused;
  const char *(*version)(void) = (const char *(*)(void))runtime_symbol("jl_ver_string");
  struct runtime_library runtime, code_generator, llvm;
  if (!version || !runtime_search(is_runtime, &runtime)) return;
  runtime_name_vm("Julia", (const void *)runtime.start);
  inside_runtime = (const void *)runtime.start;
  is_julia = true;
  unsigned long release = switches_release_of(version());
  if (release < OLDEST_TRIED || release > NEWEST_TRIED) {
    switches_report_untried("Julia", version(), "Julia 1.10 to 1.12");
  } else {
    inlining_begin(runtime.path);
    code_map_set_amender(inlining_amend);
  }
  if (getenv("ENABLE_JITPROFILING"))
    code_map_note_silence("Julia has announced no code, so its functions have no names. Leave out "
                          "your ENABLE_JITPROFILING.",
                          NULL);
  else if (runtime_search(is_code_generator, &code_generator) && runtime_search(is_llvm, &llvm))
    jitdump_ask_julia(&runtime, &code_generator, &llvm);
}

static const struct host julia_host = {"julia", .preload = preload, .upkeep = upkeep,
                                       .visit = julia_visit};
HOST(julia_host);
