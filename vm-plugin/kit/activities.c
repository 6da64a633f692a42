#include "vm-plugin/kit/activities.h"

#include "vm-plugin/kit/runtime.h"

#include <stdlib.h>

struct activity_search {
  activity_classifier *classify;
  struct buffer found;
};

bool symbol_skip(const char **symbol, const char *prefix) {
  if (**symbol != *prefix || strncmp(*symbol, prefix, strlen(prefix)) != 0) return false;
  *symbol += strlen(prefix);
  return true;
}

bool symbol_begins_with_any(const char *symbol, const char *const *prefixes) {
  while (*prefixes && !symbol_skip(&symbol, *prefixes)) prefixes++;
  return *prefixes;
}

static void add_function(void *context, const char *name, uint64_t start, uint64_t size) {
  struct activity_search *search = context;
  struct activity activity = {start, start + size, search->classify(name)};
  if (activity.category) buffer_add(&search->found, &activity, sizeof activity);
}

DEFINE_ORDER(compare_activities, struct activity, RISING(start));

void activities_find(struct activities *activities, const void *inside,
                     activity_classifier *classify) {
  struct activity_search search = {.classify = classify};
  struct runtime_library library;
  if (runtime_at((uintptr_t)inside, &library))
    runtime_each_function(&library, add_function, &search);
  size_t count = ITEM_COUNT(search.found, struct activity);
  if (count) qsort(search.found.data, count, sizeof(struct activity), compare_activities);
  activities->all = ITEMS(search.found, struct activity);
  activities->count = count;
}
