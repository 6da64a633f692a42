/* One format of publishing. */
#ifndef VM_PLUGIN_PUBLISH_WRITER_H
#define VM_PLUGIN_PUBLISH_WRITER_H

#include "vm-plugin/publish/announcement.h"
#include "vm-plugin/publish/published_file.h"

struct writer {
  /* With a file, `begin` is called under LOCK_OUTPUT, and what `add` leaves in `out` is appended to
   * the file. Without one both are called with no lock, maybe by several threads at once. */
  struct published_file *file;
  vmscope_status (*begin)(void); /* before the first code, and again in a forked child */
  void (*add)(struct buffer *out, const struct announcement *code);
  void (*end)(void); /* at exit; may be NULL */
};

extern const struct writer jitdump_writer, perf_map_writer, vtune_writer;

#endif
