/* /tmp/perf-PID.map: a line for each piece of code. A VM that writes one itself may share it. */
#include "vm-plugin/publish/writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static struct published_file file;

static vmscope_status begin(void) {
  int descriptor;
  uint64_t size;
  (void)snprintf(file.path, sizeof file.path, "/tmp/perf-%d.map", getpid());
  vmscope_status status = published_file_begin(&file, &descriptor, &size);
  if (!status) close(descriptor);
  return status;
}

static void add(struct buffer *out, const struct announcement *code) {
  buffer_format(out, "%" PRIx64 " %zx ", code->address, code->bytes.size);
  announcement_add_text(out, code->name, '\n');
}

const struct writer perf_map_writer = {&file, begin, add, NULL};
