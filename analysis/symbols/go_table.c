/* The layouts are pcHeader, moduledata and _func in Go's runtime/symtab.go and runtime2.go. */
#include "analysis/symbols/go_table.h"

#include "analysis/symbols/extents.h"

#define MAGIC_1_18 UINT64_C(0x08010000fffffff0) /* with the sizes of instructions and pointers */
#define MAGIC_1_20 UINT64_C(0x08010000fffffff1)

enum { MODULE_TEXT = 176 };
enum { FUNCTION_NAME = 4, FUNCTION_FRAME_SIZES = 16, FLAGS_1_18 = 37, FLAGS_1_20 = 41 };
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };

struct go_header {
  uint64_t magic, function_count, file_count, text_start;
  uint64_t names, units, files, values, functions; /* offsets from the header */
};

static struct text section_bytes(const struct elf_file *file, const char *name) {
  GElf_Shdr header;
  const Elf_Data *data = elf_rawdata(elf_file_section(file, name, &header), NULL);
  return data && data->d_buf ? (struct text){data->d_buf, data->d_size} : text_of("");
}

static struct cursor cursor_at(struct text bytes, uint64_t offset) {
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  cursor_take(&cursor, offset);
  return cursor;
}

static struct text text_from(struct text bytes, uint64_t offset) {
  struct cursor cursor = cursor_at(bytes, offset);
  return cursor_take(&cursor, cursor.left);
}

static uint32_t u32_at(struct text bytes, uint64_t offset) {
  struct cursor cursor = cursor_at(bytes, offset);
  return cursor_u32(&cursor);
}

/* In a position-independent program the system's linker may have joined it to other data. */
static struct text find_table(const struct elf_file *file) {
  static const char *const sections[] = {".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro"};
  static const uint64_t magics[] = {MAGIC_1_20, MAGIC_1_18};
  GElf_Shdr header;
  if (!elf_file_section(file, ".go.buildinfo", &header)) return text_of("");
  for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
    struct text bytes = section_bytes(file, sections[i]);
    for (size_t at = 0; at + sizeof *magics <= bytes.size; at += sizeof *magics)
      if (memcmp(bytes.data + at, &magics[0], sizeof *magics) == 0 ||
          memcmp(bytes.data + at, &magics[1], sizeof *magics) == 0)
        return text_from(bytes, at);
  }
  return text_of("");
}

struct go_table go_table_read(const struct elf_file *file) {
  struct text bytes = find_table(file);
  struct go_header header;
  struct cursor cursor = cursor_at(bytes, 0), module;
  if (!cursor_read(&cursor, &header, sizeof header)) return (struct go_table){0};
  module = cursor_at(section_bytes(file, ".go.module"), MODULE_TEXT); /* from Go 1.26 on */
  if (!header.text_start) cursor_read(&module, &header.text_start, sizeof header.text_start);
  struct text functions = text_from(bytes, header.functions);
  if (!header.text_start || header.function_count >= functions.size / sizeof(uint64_t))
    return (struct go_table){0};
  return (struct go_table){text_from(bytes, header.names),
                           text_from(bytes, header.values),
                           functions,
                           header.function_count,
                           header.text_start,
                           header.magic == MAGIC_1_18 ? FLAGS_1_18 : FLAGS_1_20};
}

/* The table begins with a pair for each function: its start, and where its entry is. */
static uint64_t start_of(const struct go_table *table, size_t index) {
  return table->text_start + u32_at(table->functions, index * sizeof(uint64_t));
}

static bool function_at(const struct go_table *table, size_t index, struct go_function *function) {
  struct text entry = text_from(
      table->functions, u32_at(table->functions, index * sizeof(uint64_t) + sizeof(uint32_t)));
  struct text name = text_from(table->names, u32_at(entry, FUNCTION_NAME));
  struct cursor cursor = cursor_at(entry, table->flags_offset);
  uint8_t flags = cursor_u8(&cursor);
  *function = (struct go_function){
      start_of(table, index), start_of(table, index + 1), name.data,
      flags & FLAG_TOP_FRAME, flags & FLAG_WRITES_SP,     u32_at(entry, FUNCTION_FRAME_SIZES)};
  /* C code that Go's own linker has linked is listed too, with no frame sizes. */
  return !cursor.failed && function->frame_sizes && memchr(name.data, '\0', name.size);
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function) {
  size_t after = PARTITION_POINT(i, table->count, start_of(table, i) <= address);
  return after && function_at(table, after - 1, function) && address < function->end;
}

/* A list of pairs: how the value changes, in zigzag form, and for how many bytes it then holds. */
int32_t go_frame_size(const struct go_table *table, const struct go_function *function,
                      uint64_t address) {
  struct cursor cursor = cursor_at(table->values, function->frame_sizes);
  uint32_t size = UINT32_MAX;
  for (uint64_t at = function->start; at <= address; at += cursor_varint(&cursor)) {
    uint32_t change = (uint32_t)cursor_varint(&cursor);
    if (cursor.failed || (!change && at != function->start)) return -1;
    size += change & 1 ? ~(change >> 1) : change >> 1;
  }
  return (int32_t)size;
}

void extents_add_go_functions(struct buffer *list, const struct elf_file *file) {
  struct go_table table = go_table_read(file);
  struct go_function function;
  for (size_t i = 0; i < table.count; i++)
    if (function_at(&table, i, &function))
      extents_add(list,
                  (struct extent){function.start, function.end, function.name, 0, UINT32_MAX});
}
