#include "vm-plugin/hosts/squeak/vm.h"

#include "protocol/base/clock.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

#include <fnmatch.h>
#include <stdio.h>

struct squeak_vm squeak;
struct cog_vm cog;

/* ---- Dividing its code into interpreter, collector, compiler, and the runtime ---- */

/* Beside the LANDMARK_ flags. */
enum {
  LANDMARK_FLAGS = 0xff,
  WITH_CALLEES = 1 << 8, /* its category is also that of all that it calls */
  COLLECTS_YOUNG = 1 << 9,
  COLLECTS_ALL = 1 << 10,
  COMPACTS_CODE = 1 << 11,
  BEATS = 1 << 12
};

/* The first pattern that fits a function's name decides. */
static const struct function_role {
  const char *pattern;
  enum category category;
  unsigned flags;
} roles[] = {
    {"incrementalGC*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES_V3},
    {"incCompBody*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES_V3 | COLLECTS_YOUNG},
    {"sufficientSpaceAfterGC*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES_V3},
    {"markPhase*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES_V3},
    {"sweepPhase*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES_V3},
    {"scavengingGC*", CATEGORY_GC, WITH_CALLEES | COLLECTS_YOUNG},
    {"doScavenge*", CATEGORY_GC, WITH_CALLEES | COLLECTS_YOUNG},
    {"fullGC*", CATEGORY_GC, WITH_CALLEES | LANDMARK_MOVES | COLLECTS_ALL},

    {"becomewith*", CATEGORY_NONE, LANDMARK_MOVES_V3},
    {"primitiveArrayBecome*", CATEGORY_NONE, LANDMARK_MOVES_V3},
    {"primitive*ImageSegment*", CATEGORY_NONE, LANDMARK_MOVES_V3},
    {"snapshot*", CATEGORY_NONE, LANDMARK_MOVES_V3},

    {"compactCogCompiledCode*", CATEGORY_COMPILER, WITH_CALLEES | LANDMARK_MOVES | COMPACTS_CODE},
    {"cogselector*", CATEGORY_COMPILER, WITH_CALLEES},
    {"cogFullBlockMethod*", CATEGORY_COMPILER, WITH_CALLEES},
    {"cog*PIC*", CATEGORY_COMPILER, WITH_CALLEES},
    {"compileCog*", CATEGORY_COMPILER, WITH_CALLEES},

    {"primitiveRelinquishProcessor", CATEGORY_NONE, LANDMARK_IDLES},
    {"ioRelinquishProcessorForMicroseconds", CATEGORY_NONE, LANDMARK_IDLES},
    {"aioSleepForUsecs", CATEGORY_NONE, LANDMARK_IDLES},
    {"beatStateMachine", CATEGORY_NONE, BEATS},

    {"slowPrimitiveResponse*", CATEGORY_NONE, LANDMARK_DISPATCHES},
    {"retryPrimitiveOnFailure*", CATEGORY_NONE, LANDMARK_DISPATCHES},
    {"ceSend*", CATEGORY_NONE, LANDMARK_DISPATCHES},
    {"ce*FromPIC*", CATEGORY_NONE, LANDMARK_DISPATCHES},
    {"returnToExecutive*", CATEGORY_NONE, LANDMARK_ENTERS},
    {"activateCogged*", CATEGORY_NONE, LANDMARK_ENTERS},
    {"transferTo*", CATEGORY_NONE, LANDMARK_ENTERS},
    {"forProcessPrimitiveReturn*", CATEGORY_NONE, LANDMARK_ENTERS},

    {"interpret", CATEGORY_INTERPRETER, LANDMARK_DISPATCHES},
    {"interpret.*", CATEGORY_INTERPRETER, 0},
    {"interpretMethodFromMachineCode*", CATEGORY_INTERPRETER, LANDMARK_DISPATCHES},
    {"activateNew*", CATEGORY_INTERPRETER, LANDMARK_ENTERS},
    {"executeNewMethod*", CATEGORY_INTERPRETER, LANDMARK_DISPATCHES},
    {"allocateOrRecycleContext*", CATEGORY_INTERPRETER, 0},
    {"lookup*Method*", CATEGORY_INTERPRETER, 0},
    {"findNewMethod*", CATEGORY_INTERPRETER, 0},
    {"addNewMethodToCache*", CATEGORY_INTERPRETER, 0},
    {"commonVariable*", CATEGORY_INTERPRETER, 0},
    {"installinAtCache*", CATEGORY_INTERPRETER, 0},
};

struct survey {
  struct runtime_library library;
  unsigned flags; /* of all the functions that were found */
};

static void survey_function(void *context, const char *name, uint64_t start, uint64_t size) {
  struct survey *survey = context;
  const struct function_role *role = roles, *end = roles + sizeof roles / sizeof *roles;
  while (role < end && fnmatch(role->pattern, name, 0) != 0) role++;
  if (role == end) return;
  struct record_symbol symbol = {.address = start, .size = size, .category = role->category};
  if (role->category) runtime_mark(&survey->library, symbol, "");
  struct squeak_range range = {start, start + size};
  if (strcmp(name, "interpret") == 0) squeak.interpret = range;
  if (role->flags & BEATS) squeak.heartbeat = range;
  if (role->flags & (LANDMARK_FLAGS | WITH_CALLEES)) {
    if (squeak.landmark_count == LANDMARKS_MAX) return;
    squeak.landmarks[squeak.landmark_count++] = (struct squeak_landmark){
        range, role->flags & WITH_CALLEES ? role->category : CATEGORY_NONE, role->flags};
  }
  survey->flags |= role->flags;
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
 * the flags of their roles. */
static unsigned symbols_report_vm(const void *interpret) {
  struct survey survey = {0};
  if (!runtime_at((uintptr_t)interpret, &survey.library)) return 0;
  squeak.library = (struct squeak_range){survey.library.start, survey.library.end};
  runtime_mark_whole(&survey.library);
  runtime_each_function(&survey.library, survey_function, &survey); /* Cog's collector is static */
  name_built_in_primitives(&survey.library);
  runtime_report(&survey.library);
  return squeak.interpret.start == (uintptr_t)interpret ? survey.flags : 0;
}

/* A plugin exports setInterpreter, and a library's first segment holds the names of its exports.
 * Returns false, so that the search goes on. */
static bool report_if_plugin(struct runtime_library *library) {
  enum { SEARCHED_BYTES = 256 << 10 };
  static const char mark[] = "\0setInterpreter";
  const Elf64_Phdr *segment = library->segments, *end = segment + library->segment_count;
  while (segment < end && segment->p_type != PT_LOAD) segment++;
  bool is_vm = library->start == squeak.library.start;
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

static const char *first_missing;

static void *needed_symbol(const char *name) {
  void *found = runtime_symbol(name);
  if (!found && !first_missing) first_missing = name;
  return found;
}

/* Most of Cog's variables are static, and a function tells its compiler where each is. */
static const volatile uint64_t *variable_from(const char *function) {
  const volatile uint64_t *(*address)(void) = needed_symbol(function);
  return address ? address() : NULL;
}

/* In a 64-bit process, Cog's heap is always Spur. Pharo and the releases before October 2019 export
 * CStackPointer itself. Pharo and those before July 2021 have minCogMethodAddress. */
static bool find_cog(void) {
  cog.code_start = needed_symbol("cogCodeBase");
  cog.methods_end = needed_symbol("maxCogMethodAddress");
  cog.methods_start = runtime_symbol("minCogMethodAddress");
  if (!cog.methods_start) cog.methods_base = needed_symbol("methodZoneBase");
  cog.trampoline_start = needed_symbol("codeEntryFor");
  cog.trampoline_name = needed_symbol("codeEntryNameFor");
  cog.miss_offset = needed_symbol("missOffset");
  cog.unchecked_entry = needed_symbol("cmNoCheckEntryOffset");
  cog.c_stack_pointer = runtime_symbol("CStackPointer");
  if (!cog.c_stack_pointer) cog.c_stack_pointer = variable_from("cStackPointerAddress");
  cog.frame_pointer = variable_from("framePointerAddress");
  cog.stack_pointer = variable_from("stackPointerAddress");
  cog.instruction_pointer = variable_from("instructionPointerAddress");
  cog.new_method = variable_from("newMethodAddress");
  return !first_missing;
}

#define NOTE "squeak layout"

/* Spur's scavenger leaves every object readable, so only the other two must be known. */
static enum heap_format examine_cog(unsigned found) {
  if (!(found & COLLECTS_ALL)) first_missing = "fullGC";
  if (!(found & COMPACTS_CODE)) first_missing = "compactCogCompiledCode";
  if (!find_cog()) {
    report_note_format(NOTE, "This Cog does not export %s, so vmscope names no methods.",
                       first_missing);
    return HEAP_UNKNOWN;
  }
  if (!(found & COLLECTS_YOUNG))
    report_note(NOTE, "This Cog is stripped of its symbols. So its scavenger counts as runtime, "
                      "and its heartbeat thread has no name.");
  return HEAP_SPUR;
}

static enum heap_format examine_interpreter(unsigned found) {
  if (found & COLLECTS_YOUNG && find_interpreter()) return HEAP_V3;
  report_note(NOTE, found & COLLECTS_YOUNG
                        ? "This VM's stack is not laid out as expected, so it names no methods."
                        : "This VM has no symbols for its garbage collector, so that counts as "
                          "runtime, and its stack, which is then never safe to read, names no "
                          "methods.");
  return HEAP_UNKNOWN;
}

static void report_version(bool is_cog) {
  const char *const *version = runtime_symbol("interpreterVersion");
  char text[200];
  (void)snprintf(text, sizeof text, "%s (%s)", is_cog ? "Cog" : "Squeak",
                 version && *version ? *version : "no version");
  report_property("vm", text);
}

void vm_find(void) {
  void *interpret = runtime_symbol("sqGetInterpreterProxy") ? runtime_symbol("interpret") : NULL;
  if (!interpret || squeak.is_found) return;
  host_work_begin();
  unsigned found = symbols_report_vm(interpret);
  bool is_cog = found & COMPACTS_CODE || runtime_symbol("cogCodeBase");
  squeak.heap = is_cog ? examine_cog(found) : examine_interpreter(found);
  report_version(is_cog);
  squeak.found_at = clock_now();
  squeak.is_found = true;
  host_work_end();
}
