#include "vm-plugin/hosts/node/builtins.h"

#include "protocol/base/process_facts.h"

struct copy_search {
  uint64_t inside;
  struct memory_range text; /* the mapping that holds that */
  size_t count;
};

static void find_text(void *context, const struct memory_range *range) {
  struct copy_search *search = context;
  if (search->inside >= range->start && search->inside < range->end) search->text = *range;
}

static void find_copy(void *context, const struct memory_range *range) {
  struct copy_search *search = context;
  uint64_t original = search->text.start + range->offset - search->text.offset;
  if (!range->is_executable || range->inode != search->text.inode || original == range->start ||
      search->count == COPIES_MOST)
    return;
  struct builtins_copy *copy = &builtins_copies[search->count++];
  copy->start = range->start;
  copy->size = range->end - range->start;
  copy->original = original;
}

void builtins_find_copies(const void *inside) {
  struct copy_search search = {.inside = (uintptr_t)inside};
  memory_map_each("/proc/thread-self", find_text, &search);
  if (search.text.inode) memory_map_each("/proc/thread-self", find_copy, &search);
  builtins_copy_count = search.count;
}

/* Each isolate makes its copy, and then announces all the built-ins in a row. */
void builtins_amend(const void *inside, struct load *load) {
  static bool was_builtin;
  bool is_builtin =
      text_has_prefix(load->name, "Builtin:") || text_has_prefix(load->name, "BytecodeHandler:");
  if (is_builtin && !was_builtin) builtins_find_copies(inside);
  was_builtin = is_builtin;
  for (size_t i = 0; is_builtin && i < builtins_copy_count; i++) {
    uint64_t offset = load->address - builtins_copies[i].start;
    if (offset < builtins_copies[i].size) load->address = builtins_copies[i].original + offset;
  }
}
