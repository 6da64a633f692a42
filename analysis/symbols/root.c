#include "analysis/symbols/root.h"

#include "protocol/base/sandbox.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each mount namespace has mounts of its own, even of the same folder. */
static bool is_ours(int root) {
  struct statx its, ours;
  return statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &its) != 0 ||
         statx(AT_FDCWD, "/", 0, STATX_INO | STATX_MNT_ID, &ours) != 0 ||
         (its.stx_mnt_id == ours.stx_mnt_id && its.stx_ino == ours.stx_ino);
}

int root_open(pid_t pid) {
  char path[32];
  (void)snprintf(path, sizeof path, "/proc/%d/root", pid);
  int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (root >= 0 && !is_ours(root)) return root;
  root_close(root);
  return OUR_ROOT;
}

void root_close(int root) {
  if (root >= 0) close(root);
}

bool root_find(int root, const char *path, struct rooted_file *file) {
  if (root == OUR_ROOT) return false;
  struct open_how how = {O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  file->descriptor = (int)SANDBOX_CALL(openat2, root, path, &how, sizeof how);
  (void)snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
  return file->descriptor >= 0;
}

void rooted_file_release(struct rooted_file *file) { close(file->descriptor); }

void root_add_real_path(int root, const char *path, struct buffer *real) {
  char resolved[PATH_MAX];
  struct rooted_file file;
  ssize_t size = 0;
  if (root_find(root, path, &file)) {
    size = readlink(file.path, resolved, sizeof resolved);
    rooted_file_release(&file);
  }
  if (size > 0)
    buffer_add(real, resolved, (size_t)size);
  else
    buffer_add_string(real, realpath(path, resolved) ? resolved : path);
}
