#include "vm-plugin/hosts/squeak/symbols.h"

#include "protocol/base/hash.h"
#include "vm-plugin/code/describe.h"
#include "vm-plugin/hosts/squeak/vm.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/stack/libraries.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LANDMARK = 1, MOVES_OBJECTS = 2, COLLECTS_YOUNG = 4 };

/* The first pattern that fits a function's name decides. */
static const struct role {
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
  struct buffer records;
  uint64_t bias;
  bool knows_collector;
};

static void describe_range(struct buffer *records, uint64_t start, uint64_t size,
                           enum category category) {
  describe_symbol(records,
                  (struct record_symbol){.address = start, .size = size, .category = category},
                  text_of(""));
}

static void survey_function(struct survey *survey, const char *name, uint64_t start,
                            uint64_t size) {
  const struct role *role = roles, *end = roles + sizeof roles / sizeof *roles;
  while (role < end && fnmatch(role->pattern, name, 0) != 0) role++;
  if (role == end) return;
  if (role->category) describe_range(&survey->records, start, size, role->category);
  if (strcmp(name, "interpret") == 0) {
    squeak.interpret = start;
    squeak.interpret_end = start + size;
  }
  if (!(role->flags & LANDMARK) || squeak.landmark_count == LANDMARKS_MAX) return;
  squeak.landmarks[squeak.landmark_count++] =
      (struct landmark){start, start + size, role->category, role->flags & MOVES_OBJECTS};
  survey->knows_collector |= (role->flags & COLLECTS_YOUNG) != 0;
}

static struct text part_of(struct text file, uint64_t offset, uint64_t size) {
  struct cursor cursor = cursor_over(file.data, file.size);
  cursor_take(&cursor, offset);
  return cursor_take(&cursor, size);
}

static Elf64_Shdr section_of(struct text file, uint64_t index) {
  Elf64_Ehdr header;
  Elf64_Shdr section;
  struct cursor cursor = cursor_over(file.data, file.size);
  cursor_read(&cursor, &header, sizeof header);
  struct text bytes = part_of(file, header.e_shoff + index * sizeof section, sizeof section);
  cursor = cursor_over(bytes.data, index < header.e_shnum ? bytes.size : 0);
  cursor_read(&cursor, &section, sizeof section);
  return section;
}

/* Cog's collector is static, so the loader does not know it, and the recorder has no libelf. */
static void survey_symbols(struct survey *survey, struct text file) {
  Elf64_Shdr table = {0}, section;
  for (uint64_t i = 1; (section = section_of(file, i)).sh_type; i++)
    if (section.sh_type == SHT_SYMTAB || (section.sh_type == SHT_DYNSYM && !table.sh_type))
      table = section;
  section = section_of(file, table.sh_link);
  struct text names = part_of(file, section.sh_offset, section.sh_size);
  struct text symbols = part_of(file, table.sh_offset, table.sh_size);
  if (!names.size || names.data[names.size - 1]) return;
  Elf64_Sym symbol;
  for (struct cursor cursor = cursor_over(symbols.data, symbols.size);
       cursor_read(&cursor, &symbol, sizeof symbol);)
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size && symbol.st_name < names.size)
      survey_function(survey, names.data + symbol.st_name, survey->bias + symbol.st_value,
                      symbol.st_size);
}

static void survey_file(struct survey *survey, const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return;
  struct stat status;
  size_t size = fstat(file, &status) == 0 ? (size_t)status.st_size : 0;
  void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return;
  survey_symbols(survey, (struct text){bytes, size});
  munmap(bytes, size);
}

/* The primitives of the built-in plugins are static, but the VM has a table of them. */
static void name_built_in_primitives(struct buffer *records) {
  const struct primitive_export {
    const char *plugin, *name;
    const void *function;
  } *const *plugins = dlsym(RTLD_DEFAULT, "pluginExports");
  for (; plugins && *plugins; plugins++)
    for (const struct primitive_export *at = *plugins; at->plugin && at->name; at++) {
      if (!*at->plugin || !at->function || strncmp(at->name, "prim", strlen("prim")) != 0) continue;
      char name[200];
      (void)snprintf(name, sizeof name, "%s.%s", at->plugin, at->name);
      describe_symbol(
          records,
          (struct record_symbol){.address = (uintptr_t)at->function, .category = CATEGORY_RUNTIME},
          text_of(name));
    }
}

static void report(uint64_t start, struct buffer *records) {
  report_retained(hash_bytes(start, "squeak", strlen("squeak")), RETAIN_ALWAYS, records);
  buffer_free(records);
}

bool symbols_report_vm(const void *interpret) {
  struct dl_find_object object;
  if (_dl_find_object((void *)interpret, &object) != 0) return false;
  const struct link_map *file = object.dlfo_link_map;
  uint64_t start = (uintptr_t)object.dlfo_map_start;
  struct survey survey = {.bias = file->l_addr};
  describe_range(&survey.records, start, (uintptr_t)object.dlfo_map_end - start, CATEGORY_RUNTIME);
  survey_file(&survey, *file->l_name ? file->l_name : "/proc/self/exe");
  name_built_in_primitives(&survey.records);
  report(start, &survey.records);
  return survey.knows_collector && squeak.interpret == (uintptr_t)interpret;
}

/* A plugin exports setInterpreter, and a library's first segment holds the names of its exports. */
static int report_if_plugin(struct dl_phdr_info *object, size_t size, void *context) {
  enum { SEARCHED_BYTES = 256 << 10 };
  static const char mark[] = "\0setInterpreter";
  static unsigned long long loads_seen;
  bool *is_first = context;
  (void)size;
  if (*is_first && object->dlpi_adds == loads_seen) return 1;
  *is_first = false;
  loads_seen = object->dlpi_adds;

  const ElfW(Phdr) *segment = object->dlpi_phdr, *end = segment + object->dlpi_phnum;
  while (segment < end && segment->p_type != PT_LOAD) segment++;
  if (segment == end || !(segment->p_flags & PF_R)) return 0;
  char *start = (char *)(object->dlpi_addr + segment->p_vaddr);
  size_t searched = segment->p_filesz < SEARCHED_BYTES ? segment->p_filesz : SEARCHED_BYTES;
  struct dl_find_object found;
  if (!memmem(start, searched, mark, sizeof mark) || _dl_find_object(start, &found) != 0) return 0;
  uint64_t first = (uintptr_t)found.dlfo_map_start, last = (uintptr_t)found.dlfo_map_end;
  if (squeak.interpret >= first && squeak.interpret < last) return 0;
  struct buffer records = {0};
  describe_range(&records, first, last - first, CATEGORY_RUNTIME);
  report(first, &records);
  return 0;
}

void symbols_report_plugins(void) { libraries_each(report_if_plugin, &(bool){true}); }
