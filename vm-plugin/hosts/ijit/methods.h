/* Copies of what a JIT passed for a method, and the one line table that a method and those inlined
 * in it come to. */
#ifndef HOSTS_IJIT_METHODS_H
#define HOSTS_IJIT_METHODS_H

#include "protocol/base/buffer.h"
#include "vm-plugin/kit/code_map_reader.h"

struct method {
  uint32_t id, parent; /* `parent` is 0 unless it is inlined */
  uint64_t address, size, time;
  struct inlined self; /* its caller is set by method_lines */
  struct text bytes;   /* none if it is inlined */
  const struct ijit_line *lines;
  size_t line_count;
  bool has_new_inlines;
};

/* One block, to be freed. NULL if the code cannot be read, or when out of memory. */
struct method *method_copy(const struct ijit_inline *given);

static inline bool method_holds(const struct method *method, uint64_t address) {
  return address - method->address < method->size;
}

/* Appends the load_lines of `method`. Of `inlines`, those that are NULL or not in it are ignored.
 */
void method_lines(const struct method *method, struct method *const *inlines, size_t count,
                  struct buffer *lines);

#endif
