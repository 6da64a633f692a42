/* Reads a process's list of mappings, /proc/PID/maps. */
#ifndef PROTOCOL_BASE_MEMORY_MAP_H
#define PROTOCOL_BASE_MEMORY_MAP_H

#include <stdbool.h>
#include <stdint.h>

struct memory_range {
  uint64_t start, end, offset, inode;
  const char *path; /* empty for none; valid during the visit */
  bool is_executable;
};

typedef void memory_range_visitor(void *context, const struct memory_range *range);

/* `folder` is the one in /proc. Returns whether there were any: a thread that has ended has none.
 */
bool memory_map_each(const char *folder, memory_range_visitor *visit, void *context);

#endif
