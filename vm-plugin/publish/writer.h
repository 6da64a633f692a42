/* What the writers of the formats share. A writer is given each piece of code as other profilers
 * take it: a name, bytes and one line for each address. publish.c calls them. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/stream/records.h"
#include "protocol/vmscope.h"

#include <limits.h>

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
bool announcements_visit(const struct buffer *records, bool wants_lines,
                         announcement_visitor *visit, void *context);

/* Appends the RECORD_CODE with spans in place of its evidence, if it can. Set at load time. */
extern void (*announcement_decode)(const struct record *record, struct buffer *decoded);

/* Appends a name and `end`. Control characters are replaced: these formats have no escapes. */
void announcement_add_text(struct buffer *out, struct text text, char end);

/* A file that we append to, at a path that anyone can foresee, in a folder that all may write to.
 *
 * It is open only during a write, so the program can do as it likes with its descriptors. Call
 * these under LOCK_OUTPUT. */
struct published_file {
  char path[PATH_MAX];
  _Atomic uint64_t device, inode;
};

/* Makes the file at `path`, for its owner only, and gives a descriptor to be closed. One that an
 * earlier process left is emptied. One that this process wrote, maybe before an exec, is kept, and
 * `size` tells. A link, or a file of another user, is refused. */
vmscope_status published_file_begin(struct published_file *file, int *descriptor, uint64_t *size);

/* Appends all of `bytes` or none, and only if the path still leads to the same file. */
vmscope_status published_file_append(const struct published_file *file, const struct buffer *bytes);

/* One format of publishing. */
struct writer {
  /* With a file, `begin` is called under LOCK_OUTPUT, and what `add` leaves in `out` is appended to
   * the file. Without one both are called with no lock, maybe by several threads at once. */
  struct published_file *file;
  vmscope_status (*begin)(void); /* before the first code, and again in a forked child */
  void (*add)(struct buffer *out, const struct announcement *code);
  void (*end)(void); /* at exit; may be NULL */
};

extern const struct writer jitdump_writer, perf_map_writer, vtune_writer;
