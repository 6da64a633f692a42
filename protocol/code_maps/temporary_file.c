#include "protocol/code_maps/temporary_file.h"

#include <sys/stat.h>
#include <unistd.h>

void temporary_file_remove(const struct temporary_file *entry, const char *path) {
  struct stat file;
  if (lstat(path, &file) == 0 && file.st_dev == entry->device && file.st_ino == entry->inode)
    unlink(path);
}
