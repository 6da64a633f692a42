#include "vm-plugin/hosts/pypy/routines.h"

#include "protocol/base/containers.h"
#include "protocol/base/fixed_writer.h"
#include "vm-plugin/kit/functions.h"

struct routine_table pypy_routines;

/* ---- Labels ---- */

enum { LABEL_TEXT_MOST = 128 };

/* The last entry only ends the one before it. */
size_t routine_at(uint64_t address) {
  size_t count = pypy_routines.count;
  size_t after = PARTITION_POINT(i, count, routine_start(i) <= address);
  return after && after < count ? after - 1 : NO_ROUTINE;
}

static bool is_loaded(uint64_t address, size_t size) {
  const struct runtime_library *library = &pypy_routines.library;
  for (const Elf64_Phdr *at = library->segments; at < library->segments + library->segment_count;
       at++)
    if (at->p_type == PT_LOAD && at->p_flags & PF_R && at->p_filesz >= size &&
        address - library->bias - at->p_vaddr <= at->p_filesz - size)
      return true;
  return false;
}

/* Empty unless it is a short string in the library. */
static struct text constant_text(const char *string) {
  size_t size =
      is_loaded((uintptr_t)string, LABEL_TEXT_MOST) ? strnlen(string, LABEL_TEXT_MOST) : 0;
  return size && size < LABEL_TEXT_MOST ? (struct text){string, size} : text_of("");
}

static bool has_suffix(struct text text, const char *suffix) {
  size_t size = strlen(suffix);
  return text.size > size && memcmp(text.data + text.size - size, suffix, size) == 0;
}

static const struct routine_label *label_at(uint64_t address) {
  if (address % WORD || !is_loaded(address, sizeof(struct routine_label))) return NULL;
  const struct routine_label *label = (const struct routine_label *)address;
  return has_suffix(constant_text(label->file), ".c") && constant_text(label->name).size ? label
                                                                                         : NULL;
}

size_t routine_labels(size_t routine, const struct routine_label *labels[ROUTINE_LABELS]) {
  uint64_t start = routine_start(routine), end = routine_start(routine + 1);
  size_t count = 0, most = 0, loads[ROUTINE_LABELS] = {0};
  if (!is_loaded(start, end - start)) return 0;
  for (uint64_t at = start; at + LEA_SIZE <= end; at++) {
    uint64_t address = pypy_address_loaded_by((const uint8_t *)at);
    const struct routine_label *label = address ? label_at(address) : NULL;
    if (!label) continue;
    size_t i = 0;
    while (i < count && strcmp(labels[i]->name, label->name) != 0) i++;
    if (i == ROUTINE_LABELS) continue;
    if (i == count) labels[count++] = label;
    if (++loads[i] > loads[most]) most = i;
  }
  if (most) {
    const struct routine_label *first = labels[0];
    labels[0] = labels[most];
    labels[most] = first;
  }
  return count;
}

/* The translator adds a number to a name that it has used before. */
static struct text without_number(struct text name) {
  size_t size = name.size;
  while (size && name.data[size - 1] >= '0' && name.data[size - 1] <= '9') size--;
  if (size > 1 && size < name.size && name.data[size - 1] == '_') name.size = size - 1;
  return name;
}

struct text routine_package(const struct routine_label *label) {
  return without_number((struct text){label->file, strlen(label->file) - strlen(".c")});
}

/* ---- Names ---- */

enum { NEIGHBOURS_MOST = 256, CACHED_ROUTINES = 8192 };

/* What the packages do, by how their names begin. The first that fits counts. */
static const struct purpose {
  const char *prefix, *text;
} purposes[] = {{"implement", "calling built-ins"},
                {"pypy_interpreter_", "compiling to bytecode"},
                {"pypy_interpreter", "interpreter"},
                {"pypy_module__sre", "regular expressions"},
                {"pypy_module", "built-in modules"},
                {"pypy_objspace", "built-in types"},
                {"rpython_jit", "JIT compiler"},
                {"rpython_memory", "memory management"},
                {"rpython_rlib_rsre", "regular expressions"},
                {"rpython_rlib", "support library"},
                {"rpython_rtyper", "strings, lists and dicts"}};

/* Of the nearest routine in one direction that has a label. NULL if that is not known. */
static const char *purpose_beside(size_t routine, int step) {
  const struct routine_label *labels[ROUTINE_LABELS];
  int left = NEIGHBOURS_MOST;
  do {
    routine += (size_t)step;
    if (!left-- || routine >= pypy_routines.count - 1) return NULL;
  } while (!routine_labels(routine, labels));
  for (size_t i = 0; i < sizeof purposes / sizeof *purposes; i++)
    if (text_has_prefix(routine_package(*labels), purposes[i].prefix)) return purposes[i].text;
  return NULL;
}

/* Returns false if it has no name of its own, and this says what it is for. */
static bool write_name(struct fixed_writer *name, size_t routine) {
  const struct routine_label *labels[ROUTINE_LABELS];
  size_t count = routine_labels(routine, labels);
  if (count) {
    const char more[] = {' ', '+', ' ', (char)('0' + count - 1), '\0'};
    fixed_write_string(name, labels[0]->name);
    fixed_write_string(name, count > 1 ? more : "");
    fixed_write_string(name, count > 1 ? " more" : "");
    return true;
  }
  const char *before = purpose_beside(routine, -1);
  const char *after = before ? purpose_beside(routine, 1) : NULL;
  fixed_write_string(name, "PyPy: ");
  fixed_write_string(name, after && strcmp(before, after) == 0 ? before : "other code");
  return false;
}

void routine_announce(size_t routine, uint64_t now) {
  static struct cache_entry announced[CACHED_ROUTINES];
  struct cache_key key = cache_key(&announced[routine % CACHED_ROUTINES], routine, now);
  if (cache_get(key)) return;
  struct record_symbol symbol = {.address = routine_start(routine), .category = CATEGORY_RUNTIME};
  bool is_marker = false; /* which the probe has named */
  for (size_t i = 0; pypy.is_known && i < pypy.marker_count; i++)
    is_marker |= pypy.markers[i].start == symbol.address;
  char bytes[2 * LABEL_TEXT_MOST];
  struct fixed_writer name = fixed_writer_over(bytes, sizeof bytes);
  if (!write_name(&name, routine)) symbol.flags = SYMBOL_PURPOSE;
  if (is_marker || symbol_announce(symbol, fixed_written(&name), now)) cache_put(key, true);
}

/* ---- Built-ins ---- */

enum { BUILTIN_NAME_MOST = 2 * LABEL_TEXT_MOST, CACHED_BUILTINS = 1024 };

/* By how the routine's name begins. A name that ends in a dot is followed by the method's. */
static const struct builtin {
  const char *prefix, *name;
} builtins[] = {{"W_UnicodeObject_descr_", "str."},
                {"W_BytesObject_descr_", "bytes."},
                {"W_BytearrayObject_descr_", "bytearray."},
                {"W_MemoryView_descr_", "memoryview."},
                {"W_ListObject_descr_", "list."},
                {"W_AbstractTupleObject_descr_", "tuple."},
                {"W_DictMultiObject_descr_", "dict."},
                {"W_BaseSetObject_descr_", "set."},
                {"W_SetObject_descr_", "set."},
                {"W_FloatObject_descr_", "float."},
                {"W_IntObject_descr_", "int."},
                {"W_LongObject_descr_", "int."},
                {"W_AbstractLongObject_descr_", "int."},
                {"W_SRE_Pattern_subx", "re.Pattern.sub"},
                {"W_SRE_Pattern_", "re.Pattern."},
                {"W_SRE_Match_", "re.Match."},
                {"TimSort_", "list.sort"},
                {"rbigint_", "(long integer arithmetic)"}};

/* Their time is that of the Python function, as it is once the JIT has inlined them. */
static const char operators[] =
    "abs add and bool call contains delitem divmod eq float floordiv ge getattribute getitem gt "
    "hash init inplace_add inplace_and inplace_mul inplace_or inplace_sub inplace_xor int invert "
    "ior iter le len lshift lt mod mul ne neg new next or pos pow radd rand rdivmod repr rfloordiv "
    "rlshift rmod rmul ror rpow rrshift rshift rsub rtruediv rxor setitem str sub truediv xor ";

/* What these do is run Python code, or is part of a statement. */
static const char interpreting_modules[] =
    "__builtin__ __pypy__ _continuation _vmprof cpyext exceptions imp pypyjit signal sys thread ";

/* Each word in the list has a space after it. */
static bool is_one_of(struct text word, const char *list) {
  for (const char *end = list; *end; end++) {
    if (*end != ' ') continue;
    if (text_equals(word, (struct text){list, (size_t)(end - list)})) return true;
    list = end + 1;
  }
  return false;
}

static bool take_prefix(struct text *text, const char *prefix) {
  if (!text_has_prefix(*text, prefix)) return false;
  *text = (struct text){text->data + strlen(prefix), text->size - strlen(prefix)};
  return true;
}

static void write_method(struct fixed_writer *writer, struct text method) {
  method = without_number(method);
  if (has_suffix(method, "_w")) method.size -= strlen("_w");
  fixed_write(writer, method.data, method.size);
}

static bool write_builtin(struct fixed_writer *writer, const struct routine_label *label) {
  struct text name = text_of(label->name), package = routine_package(label);
  if (text_equals(package, text_of("implement"))) return false;
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++) {
    if (!take_prefix(&name, builtins[i].prefix)) continue;
    bool is_class = has_suffix(text_of(builtins[i].name), ".");
    if (is_class && (*name.data == '_' || is_one_of(without_number(name), operators))) return false;
    fixed_write_string(writer, builtins[i].name);
    if (is_class) write_method(writer, name);
    return true;
  }
  if (text_equals(package, text_of("rpython_rlib_rsre"))) {
    fixed_write_string(writer, BUILTIN_MATCHING);
    return true;
  }
  if (text_has_prefix(package, "pypy_interpreter_")) {
    fixed_write_string(writer, "(compiling to bytecode)");
    return true;
  }
  if (!take_prefix(&package, "pypy_module_") || is_one_of(package, interpreting_modules))
    return false;
  fixed_write(writer, package.data, package.size);
  fixed_write_string(writer, ".");
  take_prefix(&name, "W_");
  write_method(writer, name);
  return true;
}

static uint64_t announce(struct text name, uint64_t now) {
  static struct cache_entry announced[CACHED_BUILTINS];
  uint64_t id = hash_bytes(CATEGORY_RUNTIME, name.data, name.size) | 1;
  struct cache_key key = cache_key(&announced[id / 2 % CACHED_BUILTINS], id, now);
  if (!cache_get(key) &&
      function_announce((struct record_function){.id = id}, name, text_of(""), now))
    cache_put(key, true);
  return id;
}

uint64_t builtin_named(const char *name, uint64_t now) { return announce(text_of(name), now); }

uint64_t builtin_of_routine(size_t routine, uint64_t now) {
  enum { NOT_READ, NO_BUILTIN }; /* or RUNS_BYTECODE, or else the label's offset in the library */
  static _Atomic uint32_t known[ROUTINES_MOST];
  uint64_t library = pypy_routines.library.start;
  uint32_t found = known[routine];
  if (found == NO_BUILTIN) return 0;
  if (found == RUNS_BYTECODE) return found;
  const struct routine_label *labels[ROUTINE_LABELS] = {(const void *)(library + found)};
  size_t count = found == NOT_READ ? routine_labels(routine, labels) : 1;
  if (count && text_has_prefix(text_of(labels[0]->name), "dispatch_bytecode")) {
    known[routine] = RUNS_BYTECODE;
    return RUNS_BYTECODE;
  }
  char name[BUILTIN_NAME_MOST];
  struct fixed_writer writer = fixed_writer_over(name, sizeof name);
  for (size_t i = 0; i < count; i++) {
    if (!write_builtin(&writer, labels[i])) continue;
    known[routine] = (uint32_t)((uintptr_t)labels[i] - library);
    return announce(fixed_written(&writer), now);
  }
  known[routine] = NO_BUILTIN;
  return 0;
}
