#include "vm-plugin/hosts/sbcl/snapshot.h"

#include "vm-plugin/hosts/sbcl/translation.h"

enum { FUNCTIONS_MOST = 1 << 14, PROPERTIES_MOST = 32 };

/* The slots of SBCL's structures. Each is checked by the type of what is found there. */
enum { INFO_NAME, INFO_SOURCE, INFO_FIRST_VARYING, INFO_LAST_VARYING = 4 };
enum { SOURCE_FILE, SOURCE_DATE, SOURCE_POSITIONS, SOURCE_PROPERTIES, SOURCE_FORM };
enum { FUN_NAME, FUN_VARIABLES, FUN_BLOCKS, FUN_FORM, FUN_OFFSETS = 6, FUN_NEXT };
enum { VARIABLE_IS_NAMELESS = 0x33, VARIABLE_IS_INDIRECT = 0x80 };

/* What the cache says of code that has a recent snapshot. */
enum { KNOWN_PLAIN = 1, KNOWN_COMPILER };

struct lisp_snapshot {
  struct snapshot copy;
  bool is_compiler; /* one of the names so far is that of a way into the compiler */
};

static struct lisp_snapshot begin(const struct snapshot_taker *taker) {
  return (struct lisp_snapshot){snapshot_begin(taker->memory, taker->scratch, taker->time), false};
}

static void send_vector(struct lisp_snapshot *snapshot, enum part_kind kind, uint64_t number,
                        struct vector vector) {
  snapshot_send_memory(&snapshot->copy, kind, number, 0, heap_read, vector.data,
                       vector.length * vector.element_size);
}

static void send_string(struct lisp_snapshot *snapshot, enum part_kind kind, uint64_t number,
                        struct vector string) {
  enum { STEP = PART_MOST_BYTES / 4 };
  for (uint64_t done = 0; done < string.length && !snapshot->copy.failed; done += STEP) {
    struct fixed_writer writer = fixed_writer_over(snapshot->copy.scratch->bytes, PART_MOST_BYTES);
    for (uint64_t i = done; i < done + STEP && i < string.length; i++)
      fixed_write_character(&writer, (uint32_t)heap_element(snapshot->copy.memory, string, i));
    snapshot_send(&snapshot->copy, done ? PART_MORE : (uint32_t)kind, number, 0,
                  fixed_written(&writer).size);
  }
}

/* Prints into the scratch, and returns the size. A name that is too long ends in dots. */
static size_t print_name(struct lisp_snapshot *snapshot, lisp_object name) {
  static const char dots[] = "...";
  struct fixed_writer writer = fixed_writer_over(snapshot->copy.scratch->bytes, NAME_MOST_BYTES);
  snapshot->is_compiler |= heap_is_named(snapshot->copy.memory, name, "COMPILE-IN-LEXENV") ||
                           heap_is_named(snapshot->copy.memory, name, "SUB-COMPILE-FILE");
  struct vector string = heap_vector(snapshot->copy.memory, name);
  if (!heap_is_string(string)) heap_print(snapshot->copy.memory, name, PRINT_PLAIN, &writer);
  for (uint64_t i = 0; heap_is_string(string) && i < string.length && !writer.failed; i++)
    fixed_write_character(&writer, (uint32_t)heap_element(snapshot->copy.memory, string, i));
  size_t size = fixed_written(&writer).size;
  if (!writer.failed) return size;
  memcpy(writer.at, dots, sizeof dots);
  return size + sizeof dots - 1;
}

static lisp_object property(struct memory *memory, lisp_object list, const char *name) {
  lisp_object key, value;
  for (int i = 0; i < PROPERTIES_MOST && heap_cons(memory, list, &key, &list) &&
                  heap_cons(memory, list, &value, &list);
       i++)
    if (heap_is_named(memory, key, name)) return value;
  return 0;
}

static void send_source(struct lisp_snapshot *snapshot, lisp_object source) {
  struct memory *memory = snapshot->copy.memory;
  lisp_object form = heap_slot(memory, source, SOURCE_FORM), first, rest;
  if (heap_cons(memory, form, &first, &rest)) {
    /* Its file is only the one that was being loaded at the time. */
    struct fixed_writer writer = fixed_writer_over(snapshot->copy.scratch->bytes, PART_MOST_BYTES);
    heap_print(memory, form, PRINT_MARKS_SHARED, &writer);
    if (!writer.failed)
      snapshot_send(&snapshot->copy, PART_FORM, 0, 0, fixed_written(&writer).size);
    return;
  }
  struct vector file = heap_vector(memory, heap_slot(memory, source, SOURCE_FILE));
  lisp_object date = heap_slot(memory, source, SOURCE_DATE);
  if (!heap_is_string(file)) return;
  send_string(snapshot, PART_FILE, heap_is_fixnum(date) ? heap_fixnum(date) : 0, file);
  struct fixed_writer path = fixed_writer_over(snapshot->copy.scratch->bytes, PART_MOST_BYTES);
  if (logical_translate(memory, file, &path))
    snapshot_send(&snapshot->copy, PART_TRANSLATED, 0, 0, fixed_written(&path).size);
  struct vector starts = heap_vector(memory, heap_slot(memory, source, SOURCE_POSITIONS));
  if (starts.length) send_vector(snapshot, PART_POSITIONS, starts.element_size, starts);
  struct vector selection = heap_vector(
      memory, property(memory, heap_slot(memory, source, SOURCE_PROPERTIES), "EMACS-STRING"));
  if (heap_is_string(selection)) send_string(snapshot, PART_SELECTION, 0, selection);
}

/* They come as flags, then perhaps a name, then perhaps a second place. A lone word of flags has no
 * vector around it. */
static uint64_t count_variables(struct memory *memory, lisp_object variables) {
  struct vector vector = heap_vector(memory, variables);
  if (!vector.widetag) return !heap_is_nil(memory, variables);
  bool is_tagged = vector.widetag == WIDETAG_VECTOR || vector.widetag == WIDETAG_UNSIGNED_FIXNUM;
  uint64_t count = 0;
  for (uint64_t i = 0; i < vector.length; count++) {
    uint64_t flags = heap_element(memory, vector, i++) >> is_tagged;
    i += !(flags & VARIABLE_IS_NAMELESS) + !!(flags & VARIABLE_IS_INDIRECT);
  }
  return count;
}

static void send_function(struct lisp_snapshot *snapshot, lisp_object function) {
  struct memory *memory = snapshot->copy.memory;
  lisp_object form = heap_slot(memory, function, FUN_FORM);
  snapshot_send(&snapshot->copy, PART_FUNCTION, heap_is_fixnum(form) ? heap_fixnum(form) + 1 : 0,
                count_variables(memory, heap_slot(memory, function, FUN_VARIABLES)),
                print_name(snapshot, heap_slot(memory, function, FUN_NAME)));
  lisp_object offsets = heap_slot(memory, function, FUN_OFFSETS);
  if (heap_is_fixnum(offsets)) {
    memcpy(snapshot->copy.scratch->bytes, &(uint64_t){heap_fixnum(offsets)}, WORD);
    snapshot_send(&snapshot->copy, PART_OFFSETS, 0, 0, WORD);
  } else {
    send_vector(snapshot, PART_OFFSETS, 0, heap_vector(memory, offsets));
  }
  struct vector blocks = heap_vector(memory, heap_slot(memory, function, FUN_BLOCKS));
  if (blocks.element_size == 1)
    send_vector(snapshot, PART_LOCATIONS, blocks.widetag == WIDETAG_UNSIGNED_8, blocks);
}

static void send_contexts(struct lisp_snapshot *snapshot, lisp_object contexts) {
  struct vector vector = heap_vector(snapshot->copy.memory, contexts);
  if (vector.widetag != WIDETAG_VECTOR) { /* a lone one has no vector around it */
    snapshot_send(&snapshot->copy, PART_CONTEXT, 0, 0, print_name(snapshot, contexts));
    return;
  }
  for (uint64_t i = 0; i < vector.length && i < FUNCTIONS_MOST && !snapshot->copy.failed; i++)
    snapshot_send(&snapshot->copy, PART_CONTEXT, 0, 0,
                  print_name(snapshot, heap_element(snapshot->copy.memory, vector, i)));
}

static void send_functions(struct lisp_snapshot *snapshot, lisp_object info) {
  struct memory *memory = snapshot->copy.memory;
  for (unsigned slot = INFO_FIRST_VARYING + 1; slot <= INFO_LAST_VARYING; slot++) {
    struct vector map = heap_vector(memory, heap_slot(memory, info, slot));
    lisp_object package = heap_slot(memory, info, slot - 1);
    if (map.element_size != 1 || heap_is_string(map) ||
        !heap_is_string(heap_vector(memory, heap_slot(memory, package, 0))) ||
        heap_slot(memory, package, 1) % 2) /* the id of a package; a function has variables */
      continue;
    send_contexts(snapshot, heap_slot(memory, info, slot + 1));
    send_vector(snapshot, PART_MAP, map.widetag == WIDETAG_SIGNED_8, map);
    return;
  }
  lisp_object function = heap_slot(memory, info, INFO_FIRST_VARYING);
  for (int i = 0; i < FUNCTIONS_MOST && heap_slot(memory, function, FUN_NEXT); i++) {
    send_function(snapshot, function);
    function = heap_slot(memory, function, FUN_NEXT);
  }
}

/* Its place among the first words differs between versions. */
static lisp_object debug_info(struct memory *memory, const struct code_object *code) {
  lisp_object info = heap_word(memory, code->object + 2 * WORD);
  return (info & LOWTAG_MASK) == LOWTAG_INSTANCE ? info
                                                 : heap_word(memory, code->object + 3 * WORD);
}

bool snapshot_code(const struct snapshot_taker *taker, const struct code_object *code) {
  struct memory *memory = taker->memory;
  struct cache_key key = snapshot_key(code_id(code), code->text, taker->time);
  uint64_t known = cache_get(key);
  if (known) return known == KNOWN_COMPILER;

  /* Nothing holds up a collection while the sampler thread reads for a thread that waits. */
  uint64_t collection = *sbcl.next_collection;
  if (!taker->may_take || (memory->pipe && *sbcl.is_collecting)) return false;
  lisp_object info = debug_info(memory, code), name = heap_slot(memory, info, INFO_NAME);
  if (!name) return false;
  struct lisp_snapshot snapshot = begin(taker);
  snapshot_send_memory(&snapshot.copy, PART_CODE, code_id(code), code->text, heap_read, code->text,
                       code->size);
  snapshot_send(&snapshot.copy, PART_NAME, 0, 0, print_name(&snapshot, name));
  for (uint32_t i = 0; i < code->entry_count; i++)
    snapshot_send(&snapshot.copy, PART_ENTRY, code_entry(memory, code, i), 0, 0);
  send_source(&snapshot, heap_slot(memory, info, INFO_SOURCE));
  send_functions(&snapshot, info);
  snapshot.copy.failed |=
      memory->pipe && (*sbcl.is_collecting || *sbcl.next_collection != collection);
  if (snapshot_end(&snapshot.copy))
    cache_put(key, snapshot.is_compiler ? KNOWN_COMPILER : KNOWN_PLAIN);
  return snapshot.is_compiler;
}

void snapshot_stub(const struct snapshot_taker *taker, uint64_t address, uint32_t size,
                   const char *name) {
  uint64_t id = code_stub_id(address);
  struct cache_key key = snapshot_key(id, address, taker->time);
  if (cache_get(key)) return;
  struct lisp_snapshot snapshot = begin(taker);
  snapshot_send_memory(&snapshot.copy, PART_STUB, id, address, heap_read, address, size);
  memcpy(taker->scratch->bytes, name, strlen(name));
  snapshot_send(&snapshot.copy, PART_NAME, 0, 0, strlen(name));
  if (snapshot_end(&snapshot.copy)) cache_put(key, KNOWN_PLAIN);
}
