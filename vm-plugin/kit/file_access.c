#include "vm-plugin/kit/file_access.h"

#include "vm-plugin/kit/host.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define ATTRIBUTE "system.posix_acl_access"

enum { FILES_MOST = 4, ENTRIES_MOST = 256, LOCK_TRIES = 100, READ_WRITE = ACL_READ | ACL_WRITE };

static struct {
  dev_t device;
  ino_t inode;
  pid_t pid; /* or 0 for any */
} files[FILES_MOST];
static size_t file_count;

static void add_user(int descriptor, uid_t user) {
  struct {
    struct posix_acl_xattr_header header;
    struct posix_acl_xattr_entry entries[ENTRIES_MOST];
  } list = {{POSIX_ACL_XATTR_VERSION},
            {{ACL_USER_OBJ, READ_WRITE, 0},
             {ACL_GROUP_OBJ, 0, 0},
             {ACL_MASK, READ_WRITE, 0},
             {ACL_OTHER, 0, 0}}};
  ssize_t size = fgetxattr(descriptor, ATTRIBUTE, &list, sizeof list - sizeof *list.entries);
  size_t count = size > 0 ? ((size_t)size - sizeof list.header) / sizeof *list.entries : 4, at = 1;
  for (; list.entries[at].e_tag == ACL_USER && list.entries[at].e_id <= user; at++)
    if (list.entries[at].e_id == user) return;
  memmove(list.entries + at + 1, list.entries + at, (count - at) * sizeof *list.entries);
  list.entries[at] = (struct posix_acl_xattr_entry){ACL_USER, READ_WRITE, user};
  fsetxattr(descriptor, ATTRIBUTE, &list, sizeof list.header + ++count * sizeof *list.entries, 0);
}

/* Workers of several users start at once. The lock lies beyond any claim. */
static void add_user_in_turn(int descriptor, uid_t user) {
  struct flock turn = {F_WRLCK, .l_start = INT64_MAX - 1, .l_len = 1};
  for (int i = 0; i < LOCK_TRIES && fcntl(descriptor, F_SETLK, &turn) != 0; i++) usleep(1000);
  add_user(descriptor, user);
  turn.l_type = F_UNLCK;
  fcntl(descriptor, F_SETLK, &turn);
}

/* By the VM's descriptors, since the names are gone once a daemon's first process has ended. */
static void admit(uid_t user) {
  DIR *folder = user && !geteuid() ? opendir("/proc/self/fd") : NULL;
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    int descriptor = (int)strtol(entry->d_name, NULL, 10);
    struct stat file;
    if (fstat(descriptor, &file) != 0) continue;
    for (size_t i = 0; i < file_count; i++)
      if (file.st_dev == files[i].device && file.st_ino == files[i].inode &&
          (!files[i].pid || files[i].pid == getpid()))
        add_user_in_turn(descriptor, user);
  }
  closedir(folder);
}

void file_access_follow_user(int descriptor, bool is_for_children) {
  struct stat file;
  if (file_count == FILES_MOST || fstat(descriptor, &file) != 0) return;
  files[file_count].device = file.st_dev;
  files[file_count].inode = file.st_ino;
  files[file_count++].pid = is_for_children ? 0 : getpid();
  host_before_user_change = admit;
}
