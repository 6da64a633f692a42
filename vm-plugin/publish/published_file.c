#include "vm-plugin/publish/published_file.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/code_maps/writer_process.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FLAGS = O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };

static vmscope_status refuse(const struct published_file *file, const char *reason) {
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: %s", file->path, reason);
}

static bool is_left_over(const struct stat *status) {
  if (!status->st_size) return false;
  struct writer_process process;
  writer_process_open(&process, 0);
  return file_time(status->st_mtim) + FILE_TIME_LAG < process.born;
}

static const char *take_over(int descriptor, struct stat *status) {
  if (fstat(descriptor, status) != 0) return strerror(errno);
  if (!S_ISREG(status->st_mode)) return "it is not a regular file";
  if (status->st_uid != geteuid()) return "it belongs to another user";
  if (status->st_nlink != 1) return "it is a link";
  if (!is_left_over(status)) return NULL;
  status->st_size = 0;
  return ftruncate(descriptor, 0) == 0 && fchmod(descriptor, 0600) == 0 ? NULL : strerror(errno);
}

vmscope_status published_file_begin(struct published_file *file, int *descriptor, uint64_t *size) {
  *descriptor = open(file->path, FLAGS | O_CREAT, 0600);
  if (*descriptor < 0) return refuse(file, errno == ELOOP ? "it is a link" : strerror(errno));
  struct stat status;
  const char *problem = take_over(*descriptor, &status);
  if (problem) {
    close(*descriptor);
    return refuse(file, problem);
  }
  file->device = status.st_dev;
  file->inode = status.st_ino;
  *size = (uint64_t)status.st_size;
  return VMSCOPE_OK;
}

static const char *append(const struct published_file *file, int descriptor,
                          const struct buffer *bytes) {
  struct stat status;
  struct rlimit limit;
  if (fstat(descriptor, &status) != 0) return strerror(errno);
  if (status.st_dev != file->device || status.st_ino != file->inode || status.st_uid != geteuid())
    return "it was replaced, or the program has changed its user";
  /* A write past the limit would kill the program with SIGXFSZ. */
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)status.st_size + bytes->size > limit.rlim_cur)
    return "it has reached the limit on the size of files (ulimit -f)";
  for (size_t done = 0; done < bytes->size;) {
    ssize_t size = TEMP_FAILURE_RETRY(write(descriptor, bytes->data + done, bytes->size - done));
    if (size <= 0) {
      int error = size < 0 ? errno : ENOSPC;
      return strerror(ftruncate(descriptor, status.st_size) == 0 ? error : errno);
    }
    done += (size_t)size;
  }
  return NULL;
}

vmscope_status published_file_append(const struct published_file *file,
                                     const struct buffer *bytes) {
  if (bytes->failed) return error_no_memory();
  int descriptor = open(file->path, FLAGS);
  if (descriptor < 0) return refuse(file, strerror(errno));
  const char *problem = append(file, descriptor, bytes);
  close(descriptor);
  return problem ? refuse(file, problem) : VMSCOPE_OK;
}
