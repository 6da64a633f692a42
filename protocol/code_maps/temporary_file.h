/* The files that VMs write only because we asked them to. A process removes its own when it exits.
 * For those that are killed, `vmscope run` keeps a list: a memfd of this name, which recorders find
 * among its descriptors, and to which they append `struct temporary_file`s. */
#pragma once

#include <limits.h>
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

/* Removes the file, unless another has taken its name. */
static inline void temporary_file_remove(const struct temporary_file *entry, const char *path) {
  struct stat file;
  if (lstat(path, &file) == 0 && file.st_dev == entry->device && file.st_ino == entry->inode)
    unlink(path);
}
