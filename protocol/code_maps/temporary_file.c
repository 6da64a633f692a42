#include "protocol/code_maps/temporary_file.h"

#include <sys/stat.h>
#include <unistd.h>

void stray_remove(const struct stray *stray, const char *path) {
  struct stat file;
  if (lstat(path, &file) == 0 && file.st_dev == stray->device && file.st_ino == stray->inode)
    unlink(path);
}
