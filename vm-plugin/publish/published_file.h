/* A file that we append to, at a path that anyone can foresee, in a folder that all may write to.
 *
 * It is open only during a write, so the program can do as it likes with its descriptors. Call
 * these under LOCK_OUTPUT. */
#ifndef VM_PLUGIN_PUBLISH_PUBLISHED_FILE_H
#define VM_PLUGIN_PUBLISH_PUBLISHED_FILE_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <limits.h>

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

#endif
