#include "vm-plugin/hosts/cpython/tags.h"

#include "vm-plugin/hosts/cpython/objects.h"
#include "vm-plugin/kit/labels.h"
#include "vm-plugin/kit/threads.h"

enum { FIRST_DIGIT = 8 }; /* of an integer, from the end of its header */

struct label_variable cpython_labels;

uint64_t cpython_read_labels(struct memory *memory, const struct label_variable *variable,
                             uint64_t state) {
  uint64_t context = variable->address ? memory_u64(memory, state + variable->context) : 0;
  uint64_t number =
      context ? cpython_context_value(memory, context, variable->address, variable->hash) : 0;
  /* The viewer adds 1, since 0 has no digits. */
  uint32_t digit = number ? memory_u32(memory, number + cpython.header + FIRST_DIGIT) : 0;
  return digit && digit <= LABEL_SETS_MAX ? digit - 1 : 0;
}

/* Such as "Thread-3" or "Thread-3 (work)". */
static bool is_made_up(struct text name) {
  size_t start = strlen("Thread-"), at = start;
  if (!text_has_prefix(name, "Thread-")) return false;
  while (at < name.size && name.data[at] >= '0' && name.data[at] <= '9') at++;
  return at > start &&
         (at == name.size || text_has_prefix((struct text){name.data + at, name.size - at}, " ("));
}

void cpython_name_thread(struct walk *walk, uint64_t thread) {
  static _Atomic uint64_t key;
  char room[THREAD_NAME_SIZE];
  uint64_t string = cpython_instance_attribute(&walk->memory, thread, "_name", &key);
  struct text name = cpython_string_read(&walk->memory, string, room, sizeof room - 1);
  if (name.data) walk_name_thread(walk, is_made_up(name) ? text_of("") : name);
}
