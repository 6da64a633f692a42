/* The layouts are pcHeader, moduledata, _func and inlinedCall in Go's runtime/symtab.go and
 * runtime2.go. */
#include "analysis/symbols/go_table.h"

#include "analysis/symbols/extents.h"

#define MAGIC_1_18 UINT64_C(0x08010000fffffff0) /* with the sizes of instructions and pointers */
#define MAGIC_1_20 UINT64_C(0x08010000fffffff1)

enum { MODULE_FUNCTION_COUNT = 136, MODULE_TEXT = 176 };
enum {
  FUNCTION_NAME = 4,
  FUNCTION_FRAME_SIZES = 16,
  FUNCTION_FILES = 20,
  FUNCTION_LINES = 24,
  FUNCTION_LIST_COUNT = 28,
  FUNCTION_UNIT = 32
};
enum { FLAG_TOP_FRAME = 1, FLAG_WRITES_SP = 2 };
enum { LIST_OF_CALLS = 2, DATA_OF_CALLS = 3 }; /* inlined ones */

/* The offsets that differ between releases. That of a first line is 0 where there is none. */
struct go_layout {
  size_t module_function_data;
  size_t function_first_line, function_flags, function_size;
  size_t call_name, call_place, call_first_line, call_size;
};

static const struct go_layout layout_1_18 = {304, 0, 37, 40, 12, 16, 0, 20};
static const struct go_layout layout_1_20 = {320, 36, 41, 44, 4, 8, 12, 16};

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

static uint64_t u64_at(struct text bytes, uint64_t offset) {
  return u32_at(bytes, offset) | (uint64_t)u32_at(bytes, offset + sizeof(uint32_t)) << 32;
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

/* It has a section of its own from Go 1.26 on. */
static struct text find_module(const struct elf_file *file, const struct go_header *header) {
  struct text own = section_bytes(file, ".go.module");
  struct text data = own.size ? text_of("") : section_bytes(file, ".noptrdata");
  for (size_t at = 0; at < data.size; at += sizeof(uint64_t))
    if (u64_at(data, at + MODULE_FUNCTION_COUNT) == header->function_count + 1 &&
        u64_at(data, at + MODULE_TEXT) == header->text_start)
      return text_from(data, at);
  return own;
}

struct go_table go_table_read(const struct elf_file *file) {
  struct text bytes = find_table(file);
  struct go_header header;
  struct cursor cursor = cursor_at(bytes, 0);
  if (!cursor_read(&cursor, &header, sizeof header)) return (struct go_table){0};
  struct text module = find_module(file, &header);
  if (!header.text_start) header.text_start = u64_at(module, MODULE_TEXT);
  struct text functions = text_from(bytes, header.functions);
  if (!header.text_start || header.function_count >= functions.size / sizeof(uint64_t))
    return (struct go_table){0};
  const struct go_layout *layout = header.magic == MAGIC_1_18 ? &layout_1_18 : &layout_1_20;
  return (struct go_table){file,
                           text_from(bytes, header.names),
                           text_from(bytes, header.units),
                           text_from(bytes, header.files),
                           text_from(bytes, header.values),
                           functions,
                           header.function_count,
                           header.text_start,
                           u64_at(module, layout->module_function_data),
                           layout};
}

/* NULL unless a string begins there. */
static const char *string_at(struct text strings, uint64_t offset) {
  struct text rest = text_from(strings, offset);
  return rest.size && memchr(rest.data, '\0', rest.size) && (!offset || !rest.data[-1]) ? rest.data
                                                                                        : NULL;
}

/* The table begins with a pair for each function: its start, and where its entry is. */
static uint64_t start_of(const struct go_table *table, size_t index) {
  return table->text_start + u32_at(table->functions, index * sizeof(uint64_t));
}

static bool function_at(const struct go_table *table, size_t index, struct go_function *function) {
  struct text entry = text_from(
      table->functions, u32_at(table->functions, index * sizeof(uint64_t) + sizeof(uint32_t)));
  const char *name = string_at(table->names, u32_at(entry, FUNCTION_NAME));
  struct cursor cursor = cursor_at(entry, table->layout->function_flags);
  uint8_t flags = cursor_u8(&cursor);
  *function = (struct go_function){start_of(table, index), start_of(table, index + 1), name,
                                   flags & FLAG_TOP_FRAME, flags & FLAG_WRITES_SP,     entry};
  /* C code that Go's own linker has linked is listed too, with no frame sizes. */
  return !cursor.failed && u32_at(entry, FUNCTION_FRAME_SIZES) && name;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function) {
  size_t after = PARTITION_POINT(i, table->count, start_of(table, i) <= address);
  return after && function_at(table, after - 1, function) && address < function->end;
}

/* A value that holds for the code up to `end`. It is -1 where there is none. */
struct go_value {
  int32_t value;
  uint64_t end;
};

/* The entry's `field` leads to a list of pairs: how the value changes, in zigzag form, and for how
 * many bytes it then holds. */
static struct go_value value_at(const struct go_table *table, const struct go_function *function,
                                size_t field, uint64_t address) {
  uint32_t list = u32_at(function->entry, field), value = UINT32_MAX;
  struct cursor cursor = cursor_at(table->values, list);
  uint64_t at = function->start;
  for (; at <= address; at += cursor_varint(&cursor)) {
    uint32_t change = (uint32_t)cursor_varint(&cursor);
    if (!list || cursor.failed || (!change && at != function->start))
      return (struct go_value){-1, function->end};
    value += change & 1 ? ~(change >> 1) : change >> 1;
  }
  return (struct go_value){(int32_t)value, at};
}

int32_t go_frame_size(const struct go_table *table, const struct go_function *function,
                      uint64_t address) {
  return value_at(table, function, FUNCTION_FRAME_SIZES, address).value;
}

/* ---- Lines ---- */

struct place_search {
  const struct go_table *table;
  struct go_function function;
  uint64_t end; /* of the code that has the places found */
  struct buffer call;
};

/* An entry ends with the offsets of its further lists, and then with those of its data. */
static size_t field_after(const struct go_table *table, uint64_t count) {
  return table->layout->function_size + count * sizeof(uint32_t);
}

static bool read_call(struct place_search *search, uint32_t index) {
  const struct go_table *table = search->table;
  struct text entry = search->function.entry;
  size_t field = field_after(table, u32_at(entry, FUNCTION_LIST_COUNT) + DATA_OF_CALLS);
  size_t size = table->layout->call_size;
  search->call.size = 0;
  return table->function_data &&
         elf_file_read(table->file, table->function_data + u32_at(entry, field) + index * size,
                       size, &search->call);
}

static uint32_t first_line(struct text record, size_t field) {
  return field ? u32_at(record, field) : 0;
}

/* Each inlined call names an instruction that has the place of the call itself. */
static size_t find_places(struct place_search *search, uint64_t address,
                          struct native_place *places) {
  const struct go_table *table = search->table;
  const struct go_layout *layout = table->layout;
  const struct go_function *function = &search->function;
  bool has_calls = u32_at(function->entry, FUNCTION_LIST_COUNT) > LIST_OF_CALLS;
  for (size_t count = 0; count < LINES_MAX_DEPTH && address < function->end;) {
    struct go_value file = value_at(table, function, FUNCTION_FILES, address),
                    line = value_at(table, function, FUNCTION_LINES, address),
                    call = {-1, function->end};
    if (has_calls) call = value_at(table, function, field_after(table, LIST_OF_CALLS), address);
    if (!count) search->end = minimum(minimum(file.end, line.end), call.end);
    if (file.value < 0 || line.value < 0) return 0;
    uint64_t index = u32_at(function->entry, FUNCTION_UNIT) + (uint64_t)file.value;
    struct native_place *place = &places[count++];
    *place = (struct native_place){
        .file = string_at(table->files, u32_at(table->units, index * sizeof(uint32_t))),
        .line = (uint32_t)line.value};
    if (call.value < 0) { /* the compiler leaves some inlined code unmarked, with its own file */
      if (file.value == value_at(table, function, FUNCTION_FILES, function->start).value)
        place->function_line = first_line(function->entry, layout->function_first_line);
      return count;
    }
    if (!read_call(search, (uint32_t)call.value)) return 0;
    struct text record = buffer_text(&search->call);
    place->function = string_at(table->names, u32_at(record, layout->call_name));
    place->function_line = first_line(record, layout->call_first_line);
    if (!place->function) return 0;
    address = function->start + u32_at(record, layout->call_place);
  }
  return 0;
}

bool go_table_visit(const struct go_table *table, uint64_t start, uint64_t end,
                    lines_visitor *visit, void *context) {
  struct place_search search = {.table = table};
  for (uint64_t at = start; at < end; at = search.end) {
    struct native_place places[LINES_MAX_DEPTH];
    search.end = end;
    visit(context, at, places,
          go_table_find(table, at, &search.function) ? find_places(&search, at, places) : 0);
  }
  bool has_failed = search.call.failed;
  buffer_free(&search.call);
  return !has_failed;
}

void extents_add_go_functions(struct buffer *list, const struct elf_file *file) {
  struct go_table table = go_table_read(file);
  struct go_function function;
  for (size_t i = 0; i < table.count; i++)
    if (function_at(&table, i, &function))
      extents_add(list,
                  (struct extent){function.start, function.end, function.name, 0, UINT32_MAX});
}
