#include "vm-plugin/kit/file_claim.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_FLAGS = O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

static _Atomic off_t own_length; /* of our locks, by which we know them; 0 before the first */

/* Where files have no locks, nothing is claimed. */
static bool lock_file(int descriptor, off_t length) {
  struct stat file;
  if (fcntl(descriptor, F_OFD_SETLK, &(struct flock){F_WRLCK, .l_len = length}) != 0 &&
      (errno == EAGAIN || errno == EACCES))
    return false;
  return fstat(descriptor, &file) == 0 && file.st_nlink > 0;
}

/* The lock belongs to the open file, which a mapping keeps open. */
bool file_claim(int descriptor) {
  if (!own_length) own_length = (off_t)clock_now();
  if (!lock_file(descriptor, own_length)) return false;
  fcntl(descriptor, F_OFD_SETLK, &(struct flock){F_UNLCK, .l_start = own_length});
  void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
  if (page != MAP_FAILED) madvise(page, 1, MADV_DONTFORK);
  return true;
}

void file_remove_unclaimed(const char *path) {
  struct stat file;
  if (lstat(path, &file) != 0 || file.st_uid != geteuid()) return;
  int descriptor = S_ISREG(file.st_mode) ? open(path, O_RDWR | O_NOFOLLOW | OPEN_FLAGS) : -1;
  bool is_gone = descriptor < 0 && S_ISREG(file.st_mode) && errno == ENOENT;
  if (descriptor < 0 ? !is_gone : lock_file(descriptor, 1)) unlink(path);
  if (descriptor >= 0) close(descriptor);
}

bool file_is_claimed_by_another(const char *path) {
  struct stat file;
  int descriptor =
      stat(path, &file) == 0 && S_ISREG(file.st_mode) ? open(path, O_RDONLY | OPEN_FLAGS) : -1;
  if (descriptor < 0) return false;
  struct flock lock = {F_RDLCK, .l_len = 1};
  bool is_claimed = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  close(descriptor);
  /* A VM's own lock has a pid, or no end. */
  return is_claimed && lock.l_pid == -1 && lock.l_len && lock.l_len != own_length;
}
