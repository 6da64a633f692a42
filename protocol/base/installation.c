#include "protocol/base/installation.h"

#include "protocol/base/error.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

vmscope_status installation_find(const char *part, struct buffer *path) {
  char *self = realpath("/proc/self/exe", NULL);
  if (!self) return error_set(VMSCOPE_SYSTEM, "cannot read /proc/self/exe: %s", strerror(errno));
  buffer_format(path, "%s/%s", dirname(dirname(self)), part);
  free(self);
  if (access(buffer_string(path), R_OK) == 0) return VMSCOPE_OK;
  if (path->failed) return error_no_memory();
  return error_set(VMSCOPE_SYSTEM, "cannot read %s, which is a part of vmscope: %s", path->data,
                   strerror(errno));
}
