/* Tells a VM's collector and compilers from the rest of it, on any thread, by the functions through
 * which a thread enters them. A sample belongs to the innermost of those on its stack, whatever
 * helper that has called. */
#pragma once

#include "protocol/base/containers.h"
#include "vm-plugin/kit/frames.h"

struct activity {
  uint64_t start, end;
  enum category category;
};

/* Start from zeros. They ascend, and do not change once the count is set. */
struct activities {
  const struct activity *all;
  _Atomic size_t count;
};

/* Gives the category that a function begins, by its symbol, or CATEGORY_NONE. */
typedef enum category activity_classifier(const char *symbol);

/* Reads the symbols of the library that holds `inside`. Call it once; not in the signal handler. */
void activities_find(struct activities *activities, const void *inside,
                     activity_classifier *classify);

/* For a classifier. The first moves `*symbol` past the prefix; the list of the second ends in NULL.
 */
bool symbol_skip(const char **symbol, const char *prefix);
bool symbol_begins_with_any(const char *symbol, const char *const *prefixes);

/* From `visit`, for a frame in a library: gives the sample its category, if it has none yet. */
static inline void activities_apply(const struct activities *activities, struct walk *walk) {
  if (walk->sample.category) return;
  uint64_t address = frame_instruction(walk_last_frame(walk));
  size_t past = PARTITION_POINT(i, activities->count, activities->all[i].start <= address);
  if (past && address < activities->all[past - 1].end)
    walk->sample.category = activities->all[past - 1].category;
}
