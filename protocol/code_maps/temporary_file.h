/* The files that VMs write only because we asked them to. A process removes its own when it exits.
 * For those that are killed, `vmscope run` keeps a list: a memfd of this name, which recorders find
 * among its descriptors, and to which they append `struct temporary_file`s. */
#pragma once

#include "protocol/base/cursor.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_FILES_NAME "vmscope-temporary-files"

/* Followed by `path_size` bytes of absolute path, of which the last is NUL. */
struct temporary_file {
  pid_t pid;
  unsigned path_size;
  dev_t device;
  ino_t inode;
};

/* Removes each listed file or empty folder, unless `keeps` accepts its process or another has taken
 * its name. */
static inline void temporary_files_remove(struct text bytes, bool (*keeps)(pid_t)) {
  struct temporary_file entry;
  struct stat file;
  for (struct cursor list = cursor_over(bytes.data, bytes.size);
       list.left && cursor_read(&list, &entry, sizeof entry);) {
    struct text path = cursor_take(&list, entry.path_size);
    if (!path.size || path.data[path.size - 1] || (keeps && keeps(entry.pid))) continue;
    if (lstat(path.data, &file) == 0 && file.st_dev == entry.device && file.st_ino == entry.inode)
      (void)remove(path.data);
  }
}
