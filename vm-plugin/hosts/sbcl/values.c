#include "vm-plugin/hosts/sbcl/values.h"

#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/sbcl/heap.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

enum { NAME_SIZE = 128, CONSES_MOST = 256, NAMES_MOST = 1024, SYMBOLS_MOST = 1 << 14 };

/* Copies a name as the reader would have it, up to the first character that ends one. */
static void read_name(const char *at, const char *end, char name[NAME_SIZE]) {
  size_t size = 0;
  while (at < end && is_char_in(*at, "#:\" \t\n")) at++;
  while (at < end && size + 1 < NAME_SIZE && !is_char_in(*at, ":\") \t\r\n"))
    name[size++] = (char)toupper((unsigned char)*at++);
  name[size] = '\0';
}

static void find_package(struct text preceding, char package[NAME_SIZE]) {
  static const char form[] = "in-package ";
  const char *end = preceding.data + preceding.size;
  *package = '\0';
  for (size_t at = preceding.size; at >= sizeof form && !*package; at--) {
    const char *word = preceding.data + at - strlen(form);
    if (is_char_in(word[-1], "(:") && strncasecmp(word, form, strlen(form)) == 0)
      read_name(preceding.data + at, end, package);
  }
  if (!*package || strcmp(package, "CL-USER") == 0)
    memcpy(package, "COMMON-LISP-USER", sizeof "COMMON-LISP-USER");
}

static int count_lists(struct memory *memory, lisp_object value) {
  enum { POINTER_BITS = 3 }; /* that every pointer's tag has */
  lisp_object lists[CONSES_MOST] = {value}, first, rest;
  int count = heap_cons(memory, value, &first, &rest), left = CONSES_MOST;
  for (int i = 0; i < count; i++)
    for (lisp_object list = lists[i], item; heap_cons(memory, list, &item, &list);) {
      if (!--left) return -1;
      if (heap_cons(memory, item, &first, &rest)) lists[count++] = item;
    }
  bool is_bound = heap_is_fixnum(value) || (value & POINTER_BITS) == POINTER_BITS;
  return is_bound ? count : -1;
}

/* Nothing holds up a collection meanwhile, so the kernel makes every copy. That is slow, and so all
 * searches share one allowance. Returns false if a collection may have spoilt the answer. */
static bool read_count(const char *package, const char *name, int *count) {
  static uint64_t allowance = SYMBOLS_MOST;
  int ends[2];
  if (*sbcl.is_collecting || pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
  struct memory memory;
  memory_begin(&memory, ends);
  uint64_t collection = *sbcl.next_collection;
  lisp_object symbol = heap_find_symbol(&memory, package, name, &allowance);
  uint64_t found_at = *sbcl.next_collection;
  *count = -1;
  if (heap_is_named(&memory, symbol, name)) {
    collection = found_at;
    *count = count_lists(&memory, heap_value(&memory, symbol));
  }
  close(ends[0]);
  close(ends[1]);
  return !*sbcl.is_collecting && *sbcl.next_collection == collection;
}

int value_count_lists(struct text preceding, struct text name) {
  static struct map known; /* 2 + the count */
  char package[NAME_SIZE] = "", symbol[NAME_SIZE] = "";
  const char *end = name.data + name.size, *colon = memchr(name.data, ':', name.size);
  if (colon)
    read_name(name.data, end, package);
  else
    find_package(preceding, package);
  read_name(colon ? colon : name.data, end, symbol);
  if (text_has_prefix(text_of(package), "SB-")) return -1; /* too large to go through */
  uint64_t key = hash_bytes(hash_bytes(0, package, strlen(package)), symbol, strlen(symbol));
  if (map_get(&known, key)) return (int)map_get(&known, key) - 2;
  int count;
  if (known.count == NAMES_MOST || !read_count(package, symbol, &count)) return -1;
  map_put(&known, key, (uint64_t)count + 2);
  return count;
}
