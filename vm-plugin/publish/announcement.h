/* A piece of code as other profilers take it: a name, bytes and one line for each address. */
#ifndef VM_PLUGIN_PUBLISH_ANNOUNCEMENT_H
#define VM_PLUGIN_PUBLISH_ANNOUNCEMENT_H

#include "protocol/stream/records.h"

/* It holds up to the next one's offset. Where the JIT knows only a range of lines, this is the
 * first of them; where it knows nothing, `line` is 0. */
struct announced_line {
  uint32_t offset, line;
  struct text file;       /* of the innermost function; never empty */
  uint32_t own_file_line; /* the innermost line that is in the announcement's own file, or 0 */
};

struct announcement {
  uint64_t id, time, address;
  uint64_t old_address; /* if not 0, it was announced before, there */
  struct text name, bytes;
  struct text file; /* in which the code begins; may be empty */
  const struct announced_line *lines;
  size_t line_count;
};

typedef void announcement_visitor(void *context, struct announcement *code);

/* Visits each RECORD_CODE in `records`, which are the registry's. False when out of memory. */
bool announcements_visit(const struct buffer *records, announcement_visitor *visit, void *context);

/* Appends a name and `end`. Control characters are replaced: these formats have no escapes. */
void announcement_add_text(struct buffer *out, struct text text, char end);

#endif
