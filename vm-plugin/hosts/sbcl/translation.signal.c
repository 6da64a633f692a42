#include "vm-plugin/hosts/sbcl/translation.h"

/* The slots of SBCL's structures. Each is checked by the type of what is found there. */
enum { HOST_NAME = 12, HOST_PARSED_TRANSLATIONS = 14 };
enum { PATHNAME_SLOTS = 5, ITEMS_MOST = 256, SYMBOLS_MOST = 1 << 16 };

/* The package and its symbols came with the core, so they stay where they are, and even the sampler
 * thread can read them without the kernel copying each word. */
static struct vector logical_hosts(struct memory *memory) {
  static _Atomic lisp_object symbol;
  static _Atomic bool has_searched;
  if (!has_searched) {
    struct memory direct;
    memory_begin(&direct, NULL);
    symbol = heap_find_symbol(&direct, "SB-IMPL", "*LOGICAL-HOSTS*", &(uint64_t){SYMBOLS_MOST});
  }
  has_searched = true;
  return heap_vector(memory, heap_value(memory, symbol));
}

/* What is still to be matched of a logical namestring, which is in ASCII. */
struct namestring {
  struct memory *memory;
  struct vector string;
  uint64_t at;
};

/* Moves past a word and the mark after it, if those come next. */
static bool take_word(struct namestring *name, lisp_object word, char mark) {
  struct vector letters = heap_vector(name->memory, word);
  if (!heap_is_string(letters)) return false;
  for (uint64_t i = 0; i <= letters.length; i++)
    if (heap_element(name->memory, name->string, name->at + i) !=
        (i < letters.length ? heap_element(name->memory, letters, i) : (uint64_t)mark))
      return false;
  name->at += letters.length + 1;
  return true;
}

struct pathname {
  lisp_object folders; /* the list after :ABSOLUTE; 0 if it has none */
  bool is_any_name, is_any_type;
  lisp_object type;
};

static struct pathname pathname_of(struct memory *memory, lisp_object object) {
  for (unsigned slot = 0; slot < PATHNAME_SLOTS; slot++) {
    lisp_object directory, hash, first, folders;
    if (!heap_cons(memory, heap_slot(memory, object, slot), &directory, &hash) ||
        !heap_cons(memory, directory, &first, &folders) ||
        !heap_is_named(memory, first, "ABSOLUTE"))
      continue;
    lisp_object name = heap_slot(memory, object, slot + 1);
    lisp_object type = heap_slot(memory, object, slot + 2);
    return (struct pathname){
        folders, heap_is_nil(memory, name) || heap_is_named(memory, name, "WILD"),
        heap_is_nil(memory, type) || heap_is_named(memory, type, "WILD"), type};
  }
  return (struct pathname){0};
}

/* Whether all that is left of a list of folders is **, or nothing. */
static bool is_at_end(struct memory *memory, lisp_object folders, bool *is_deep) {
  lisp_object folder;
  *is_deep = heap_cons(memory, folders, &folder, &folders);
  return heap_is_nil(memory, folders) &&
         (!*is_deep || heap_is_named(memory, folder, "WILD-INFERIORS"));
}

static bool has_type(struct namestring name, lisp_object type) {
  while (name.at < name.string.length && heap_element(name.memory, name.string, name.at++) != '.') {
  }
  struct namestring versioned = name;
  return take_word(&name, type, '\0') || take_word(&versioned, type, '.');
}

/* The rest of the name goes into lower case, without its version. */
static bool write_path(struct namestring name, struct pathname target, bool is_deep,
                       struct fixed_writer *path) {
  struct memory *memory = name.memory;
  lisp_object folder, rest;
  bool goes_deep;
  for (int i = 0; i < ITEMS_MOST && heap_cons(memory, target.folders, &folder, &rest); i++) {
    struct vector letters = heap_vector(memory, folder);
    if (!heap_is_string(letters)) break;
    fixed_write_string(path, "/");
    for (uint64_t at = 0; at < letters.length && !path->failed; at++) {
      uint32_t letter = (uint32_t)heap_element(memory, letters, at);
      if (letter == '\\') fixed_write_character(path, letter);
      fixed_write_character(path, letter);
    }
    target.folders = rest;
  }
  if (!is_at_end(memory, target.folders, &goes_deep) || goes_deep != is_deep || !target.is_any_name)
    return false;
  fixed_write_string(path, "/");
  for (int dots = 0; name.at < name.string.length && !path->failed; name.at++) {
    uint32_t letter = (uint32_t)heap_element(memory, name.string, name.at);
    if (letter == '.' && dots++) break;
    fixed_write_character(path, letter == ';' ? '/' : letter - 'A' < 26 ? letter | 0x20 : letter);
  }
  return !path->failed;
}

static bool has_folder(struct namestring name) {
  for (; name.at < name.string.length; name.at++)
    if (heap_element(name.memory, name.string, name.at) == ';') return true;
  return false;
}

static bool translate(struct namestring whole, lisp_object translations,
                      struct fixed_writer *path) {
  struct memory *memory = whole.memory;
  lisp_object translation, from, to, folder, rest;
  for (int i = 0;
       i < ITEMS_MOST && heap_cons(memory, translations, &translation, &translations) &&
       heap_cons(memory, translation, &from, &rest) && heap_cons(memory, rest, &to, &rest);
       i++) {
    struct namestring name = whole;
    struct pathname pattern = pathname_of(memory, from);
    bool fits = true, is_deep;
    while (fits && heap_cons(memory, pattern.folders, &folder, &rest) &&
           heap_is_string(heap_vector(memory, folder))) {
      fits = take_word(&name, folder, ';');
      pattern.folders = rest;
    }
    if (!fits || (!pattern.is_any_type && !has_type(name, pattern.type))) continue;
    if (!is_at_end(memory, pattern.folders, &is_deep) || !pattern.is_any_name) return false;
    if (is_deep || !has_folder(name))
      return write_path(name, pathname_of(memory, to), is_deep, path);
  }
  return false;
}

bool logical_translate(struct memory *memory, struct vector namestring, struct fixed_writer *path) {
  if (heap_element(memory, namestring, 0) == '/') return false;
  struct vector hosts = logical_hosts(memory);
  for (uint64_t i = 0; hosts.widetag == WIDETAG_VECTOR && i < hosts.length && i < ITEMS_MOST; i++) {
    lisp_object host = heap_element(memory, hosts, i);
    struct namestring name = {memory, namestring, 0};
    if (take_word(&name, heap_slot(memory, host, HOST_NAME), ':'))
      return translate(name, heap_slot(memory, host, HOST_PARSED_TRANSLATIONS), path);
  }
  return false;
}
