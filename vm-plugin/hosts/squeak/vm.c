#include "vm-plugin/hosts/squeak/vm.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#include <fnmatch.h>
#include <stdio.h>

struct squeak_vm squeak;

/* ---- Dividing its code into interpreter, collector, compiler, and the runtime ---- */

enum { LANDMARK = 1, MOVES_OBJECTS = 2, COLLECTS_YOUNG = 4 };

/* The first pattern that fits a function's name decides. */
static const struct function_role {
  const char *pattern;
  enum category category;
  unsigned flags;
} roles[] = {
    {"incrementalGC*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS},
    {"incCompBody*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS | COLLECTS_YOUNG},
    {"scavengingGC*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS | COLLECTS_YOUNG},
    {"doScavenge*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS | COLLECTS_YOUNG},
    {"fullGC*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS},
    {"sufficientSpaceAfterGC*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS},
    {"markPhase*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS},
    {"sweepPhase*", CATEGORY_GC, LANDMARK | MOVES_OBJECTS},

    {"becomewith*", CATEGORY_NONE, LANDMARK | MOVES_OBJECTS},
    {"primitiveArrayBecome*", CATEGORY_NONE, LANDMARK | MOVES_OBJECTS},
    {"primitive*ImageSegment*", CATEGORY_NONE, LANDMARK | MOVES_OBJECTS},
    {"snapshot*", CATEGORY_NONE, LANDMARK | MOVES_OBJECTS},

    {"compactCogCompiledCode*", CATEGORY_COMPILER, LANDMARK | MOVES_OBJECTS},
    {"commenceCogCompiledCodeCompaction*", CATEGORY_COMPILER, LANDMARK | MOVES_OBJECTS},
    {"cogselector*", CATEGORY_COMPILER, LANDMARK},
    {"cogFullBlockMethod*", CATEGORY_COMPILER, LANDMARK},
    {"cog*PIC*", CATEGORY_COMPILER, LANDMARK},
    {"compileCog*", CATEGORY_COMPILER, LANDMARK},

    {"interpret", CATEGORY_INTERPRETER, 0},
    {"interpret.*", CATEGORY_INTERPRETER, 0},
    {"activateNew*", CATEGORY_INTERPRETER, 0},
    {"executeNewMethod*", CATEGORY_INTERPRETER, 0},
    {"allocateOrRecycleContext*", CATEGORY_INTERPRETER, 0},
    {"lookup*Method*", CATEGORY_INTERPRETER, 0},
    {"findNewMethod*", CATEGORY_INTERPRETER, 0},
    {"addNewMethodToCache*", CATEGORY_INTERPRETER, 0},
    {"commonVariable*", CATEGORY_INTERPRETER, 0},
    {"installinAtCache*", CATEGORY_INTERPRETER, 0},
};

struct survey {
  struct runtime_library library;
  bool knows_collector;
};

static void survey_function(void *context, const char *name, uint64_t start, uint64_t size) {
  struct survey *survey = context;
  const struct function_role *role = roles, *end = roles + sizeof roles / sizeof *roles;
  while (role < end && fnmatch(role->pattern, name, 0) != 0) role++;
  if (role == end) return;
  struct record_symbol symbol = {.address = start, .size = size, .category = role->category};
  if (role->category) runtime_mark(&survey->library, symbol, "");
  if (strcmp(name, "interpret") == 0) {
    squeak.interpret = start;
    squeak.interpret_end = start + size;
  }
  if (!(role->flags & LANDMARK) || squeak.landmark_count == LANDMARKS_MAX) return;
  squeak.landmarks[squeak.landmark_count++] =
      (struct squeak_landmark){start, start + size, role->category, role->flags & MOVES_OBJECTS};
  survey->knows_collector |= (role->flags & COLLECTS_YOUNG) != 0;
}

/* The primitives of the built-in plugins are static, but the VM has a table of them. */
static void name_built_in_primitives(struct runtime_library *library) {
  const struct primitive_export {
    const char *plugin, *name;
    const void *function;
  } *const *plugins = runtime_symbol("pluginExports");
  for (; plugins && *plugins; plugins++)
    for (const struct primitive_export *at = *plugins; at->plugin && at->name; at++) {
      if (!*at->plugin || !at->function || strncmp(at->name, "prim", strlen("prim")) != 0) continue;
      char name[200];
      (void)snprintf(name, sizeof name, "%s.%s", at->plugin, at->name);
      struct record_symbol symbol = {.address = (uintptr_t)at->function,
                                     .category = CATEGORY_RUNTIME};
      runtime_mark(library, symbol, name);
    }
}

/* Reports the file that holds the function `interpret`, and fills in `squeak`'s landmarks. Returns
 * whether they cover the collector. */
static bool symbols_report_vm(const void *interpret) {
  struct survey survey = {0};
  if (!runtime_at((uintptr_t)interpret, &survey.library)) return false;
  runtime_mark_whole(&survey.library);
  runtime_each_function(&survey.library, survey_function, &survey); /* Cog's collector is static */
  name_built_in_primitives(&survey.library);
  runtime_report(&survey.library);
  return survey.knows_collector && squeak.interpret == (uintptr_t)interpret;
}

/* A plugin exports setInterpreter, and a library's first segment holds the names of its exports.
 * Returns false, so that the search goes on. */
static bool report_if_plugin(struct runtime_library *library) {
  enum { SEARCHED_BYTES = 256 << 10 };
  static const char mark[] = "\0setInterpreter";
  const Elf64_Phdr *segment = library->segments, *end = segment + library->segment_count;
  while (segment < end && segment->p_type != PT_LOAD) segment++;
  bool is_vm = squeak.interpret >= library->start && squeak.interpret < library->end;
  if (is_vm || segment == end || !(segment->p_flags & PF_R)) return false;
  size_t searched = segment->p_filesz < SEARCHED_BYTES ? segment->p_filesz : SEARCHED_BYTES;
  if (memmem((const void *)(library->bias + segment->p_vaddr), searched, mark, sizeof mark)) {
    runtime_mark_whole(library);
    runtime_report(library);
  }
  return false;
}

void symbols_report_plugins(void) {
  static uint64_t searched_at;
  uint64_t load_count = runtime_load_count();
  if (load_count != searched_at) runtime_search(report_if_plugin, &(struct runtime_library){0});
  searched_at = load_count;
}

/* ---- Finding the VM ---- */

/* All that printCallStack does is to pass the active context on, so its first instructions show
 * where that is: mov rax, [rip + foo]; mov edi, [rax + offset]. `foo` points to the interpreter's
 * variables. Each sample checks that what it finds there is a context. */
static uint64_t find_active_context(void) {
  struct __attribute__((packed)) {
    char load_variables[3];
    int32_t distance;
    char load_context[2];
    int32_t offset;
  } code;
  const char *start = runtime_symbol("printCallStack");
  const uint64_t *variables = runtime_symbol("foo");
  if (!variables || !memory_is_readable((uintptr_t)start, sizeof code + 4)) return 0;
  if (memcmp(start, "\xf3\x0f\x1e\xfa", 4) == 0) start += 4; /* endbr64 */
  memcpy(&code, start, sizeof code);
  const char *loaded = start + sizeof code.load_variables + sizeof code.distance + code.distance;
  if (memcmp(code.load_variables, "\x48\x8b\x05", 3) != 0 || loaded != (const char *)variables ||
      memcmp(code.load_context, "\x8b\xb8", 2) != 0)
    return 0;
  uint64_t address = *variables + (uint64_t)(int64_t)code.offset;
  return memory_is_readable(address, sizeof(uint32_t)) ? address : 0;
}

static bool find_interpreter(void) {
  squeak.heap_base = runtime_symbol("sqMemoryBase");
  squeak.special_object = runtime_symbol("splObj");
  squeak.active_context = find_active_context();
  return squeak.heap_base && squeak.special_object && squeak.active_context;
}

/* In a 64-bit process, Cog's heap is always Spur. Each sample checks the frames that it reads. */
static bool find_cog(void) {
  uint64_t (*frame_pointer)(void) = runtime_symbol("framePointerAddress");
  squeak.zone_start = runtime_symbol("cogCodeBase");
  squeak.methods_start = runtime_symbol("minCogMethodAddress");
  squeak.methods_end = runtime_symbol("maxCogMethodAddress");
  squeak.c_stack_pointer = (uintptr_t)runtime_symbol("CStackPointer");
  squeak.frame_pointer = frame_pointer ? frame_pointer() : 0;
  return squeak.zone_start && squeak.methods_start && squeak.methods_end &&
         squeak.c_stack_pointer && squeak.frame_pointer;
}

static void report_version(void) {
  const char *const *version = runtime_symbol("interpreterVersion");
  char text[200];
  (void)snprintf(text, sizeof text, "%s (%s)", squeak.zone_start ? "Cog" : "Squeak",
                 version && *version ? *version : "no version");
  report_property("vm", text);
}

void vm_find(void) {
  void *interpret = runtime_symbol("sqGetInterpreterProxy") ? runtime_symbol("interpret") : NULL;
  if (!interpret || squeak.is_found) return;
  bool knows_collector = symbols_report_vm(interpret);
  squeak.heap = !knows_collector     ? HEAP_UNKNOWN
                : find_interpreter() ? HEAP_V3
                : find_cog()         ? HEAP_SPUR
                                     : HEAP_UNKNOWN;
  report_version();
  if (squeak.heap == HEAP_UNKNOWN)
    report_note(
        "squeak layout",
        knows_collector
            ? "This VM's stack is not laid out as expected, so it names no methods."
            : "This VM has no symbols for its garbage collector, so that counts as "
              "runtime, and its stack, which is then never safe to read, names no methods.");
  squeak.is_found = true;
}
