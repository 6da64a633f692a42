#include "analysis/profile/output.h"

#include "analysis/profile/format.h"
#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Claims ---- */

/* A folder cannot be opened for writing, so it can only have read locks. A writer takes one and
 * then asks whether anyone else has one too. If two do so at once, both unlock and retry. */

/* An offset is a hash of the name, then a bit for the kind, then the pid. */
enum { PID_BITS = 22, NAME_BITS = 39, PID_RANGE = 1 << PID_BITS };
enum { TRIES = 8, LONGEST_PAUSE_MICROSECONDS = 20000 };

static bool set_lock(int claim, short type, off_t start, off_t size) {
  return fcntl(claim, F_OFD_SETLK,
               &(struct flock){.l_type = type, .l_start = start, .l_len = size}) == 0;
}

/* The offset from `start` of a claim that excludes one of this kind, or -1. A wider lock is some
 * other program's. */
static off_t find_conflict(int claim, off_t start, enum claim_kind kind) {
  struct flock conflict = {.l_type = F_WRLCK,
                           .l_start = start,
                           .l_len = kind == CLAIM_SAVING ? PID_RANGE : 2 * PID_RANGE};
  bool is_found = fcntl(claim, F_OFD_GETLK, &conflict) == 0 && conflict.l_type != F_UNLCK;
  return is_found && conflict.l_len == 1 ? conflict.l_start - start : -1;
}

vmscope_status claim_take(int at, const char *folder, const char *name, enum claim_kind kind,
                          const char *shown, int *claim) {
  *claim = openat(at, folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  off_t start = (off_t)(hash_string(0, name) >> (64 - NAME_BITS) << (PID_BITS + 1));
  off_t own = start + (off_t)kind * PID_RANGE + getpid() % PID_RANGE, conflict = -1;
  for (int tries = 0; tries < TRIES && *claim >= 0; tries++) {
    if (tries)
      usleep((useconds_t)(hash_word(clock_now(), (uint64_t)own) % LONGEST_PAUSE_MICROSECONDS));
    conflict = find_conflict(*claim, start, kind);
    if (conflict >= 0) continue;
    if (!set_lock(*claim, F_RDLCK, own, 1)) break;
    conflict = find_conflict(*claim, start, kind);
    if (conflict < 0) return VMSCOPE_OK;
    set_lock(*claim, F_UNLCK, own, 1);
  }
  claim_release(*claim);
  *claim = -1;
  if (conflict < 0) return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: process %d is %s it; choose another name",
                   shown, (int)(conflict % PID_RANGE),
                   conflict < PID_RANGE ? "recording to" : "writing");
}

/* A child that was forked meanwhile shares the lock, so closing would not end it. */
void claim_release(int claim) {
  if (claim < 0) return;
  set_lock(claim, F_UNLCK, 0, 0);
  close(claim);
}

/* ---- Outputs ---- */

enum { MAX_LINKS = 40, MAX_NAME_TRIES = 100, COPY_SIZE = 64 << 10, NAME_KEPT = 200 };
enum { DESCRIPTOR_PATH_SIZE = 48, PRIVATE_MODE = 0600, ORDINARY_MODE = 0666 };

struct byte_range {
  uint64_t offset, size;
};

struct output {
  char *path; /* as it was given, for messages */
  enum output_kind kind;
  bool is_export;
  int claim; /* on the name, or -1 */
  mode_t mode;
  int directory;                                     /* -1 if the output is thrown away */
  char name[NAME_MAX + 1], draft_name[NAME_MAX + 1]; /* the latter empty if it has none */
  int draft, published;                              /* or -1 */
  bool drafting;   /* the draft is locked and has all that was written */
  bool has_leases; /* the file system grants them */
  uint64_t size;
  uint64_t size_limit;   /* the process's: a write past it would raise SIGXFSZ */
  struct buffer changes; /* the ranges in which the two files differ */
  struct buffer block;   /* for copying */
};

static vmscope_status fail_with(const struct output *output, int error) {
  if (error == ENOMEM) return error_no_memory();
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: %s", output->path, strerror(error));
}

static void close_file(int *descriptor) {
  if (*descriptor >= 0) close(*descriptor);
  *descriptor = -1;
}

/* Sets `directory` and `name` to where `path` leads, whether or not something is there. */
static vmscope_status resolve_path(struct output *output) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s", output->path) >= (int)sizeof path)
    return fail_with(output, ENAMETOOLONG);
  for (int links = 0; links < MAX_LINKS; links++) {
    char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    if (!name[0]) return fail_with(output, slash ? EISDIR : ENOENT);
    if (strlen(name) > NAME_MAX) return fail_with(output, ENAMETOOLONG);
    memcpy(output->name, name, strlen(name) + 1);
    if (slash) slash[1] = '\0';
    int directory = openat(links ? output->directory : AT_FDCWD, slash ? path : ".",
                           O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0) return fail_with(output, errno);
    close_file(&output->directory);
    output->directory = directory;
    ssize_t size = readlinkat(directory, output->name, path, sizeof path - 1);
    if (size < 0) return VMSCOPE_OK;
    path[size] = '\0';
  }
  return fail_with(output, ELOOP);
}

bool output_is_read_only(int at, const char *path) {
  struct stat status;
  if (fstatat(at, path, &status, 0) != 0) return false;
  return !(status.st_mode & S_IWUSR) ||
         (faccessat(at, path, W_OK, AT_EACCESS) != 0 && errno == EACCES);
}

static vmscope_status check_replaceable(const struct output *output) {
  struct stat status;
  if (fstatat(output->directory, output->name, &status, 0) != 0)
    return errno == ENOENT ? VMSCOPE_OK : fail_with(output, errno);
  if (!S_ISREG(status.st_mode))
    return error_set(VMSCOPE_INVALID, "cannot write %s: it is not a regular file", output->path);
  if (output->kind == OUTPUT_FORCED_RECORDING) return VMSCOPE_OK;
  if (output_is_read_only(output->directory, output->name))
    return error_set(VMSCOPE_INVALID, "%s is read-only, so it is not overwritten", output->path);
  if (status.st_size == 0) return VMSCOPE_OK;
  int file = openat(output->directory, output->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (file < 0) return fail_with(output, errno);
  unsigned char header[FORMAT_HEADER_SIZE];
  ssize_t size = read(file, header, sizeof header);
  close(file);
  bool is_profile = size > 0 && format_is_ours(header, (size_t)size);
  if (is_profile != output->is_export) return VMSCOPE_OK;
  return error_set(VMSCOPE_INVALID, "%s exists and is %s profile, so it is not overwritten",
                   output->path, is_profile ? "a" : "not a");
}

static void choose_draft_name(const struct output *output, char *name) {
  unsigned number = (unsigned)hash_word(clock_now(), (uint64_t)getpid()) & 0xffffff;
  size_t kept = strnlen(output->name, NAME_KEPT);
  memcpy(name, output->name, kept);
  (void)snprintf(name + kept, NAME_MAX + 1 - kept, ".draft-%06x", number);
}

static void remove_draft(struct output *output) {
  if (output->draft >= 0 && output->draft_name[0])
    unlinkat(output->directory, output->draft_name, 0);
  close_file(&output->draft);
}

/* A lease is granted only on a file that nobody else has open, so asking for one finds even readers
 * that take no lock, such as cp. If it is broken at once, we get only a harmless SIGURG. */
static bool is_open_only_here(int descriptor) {
  return fcntl(descriptor, F_SETSIG, SIGURG) == 0 && fcntl(descriptor, F_SETLEASE, F_WRLCK) == 0 &&
         fcntl(descriptor, F_SETLEASE, F_UNLCK) == 0;
}

static vmscope_status create_draft(struct output *output) {
  for (int tries = 0; tries < MAX_NAME_TRIES; tries++) {
    choose_draft_name(output, output->draft_name);
    output->draft = openat(output->directory, output->draft_name,
                           O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, output->mode);
    if (output->draft >= 0) return VMSCOPE_OK;
    if (errno != EEXIST) break;
  }
  return fail_with(output, errno);
}

/* The only way to give a name to an open file needs /proc. */
static const char *descriptor_path(int descriptor, char path[static DESCRIPTOR_PATH_SIZE]) {
  (void)snprintf(path, DESCRIPTOR_PATH_SIZE, "/proc/thread-self/fd/%d", descriptor);
  return path;
}

static bool create_nameless_draft(struct output *output) {
  char path[DESCRIPTOR_PATH_SIZE];
  output->draft = openat(output->directory, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, output->mode);
  if (output->draft >= 0 && access(descriptor_path(output->draft, path), F_OK) != 0)
    close_file(&output->draft);
  return output->draft >= 0;
}

static vmscope_status name_draft(struct output *output) {
  char path[DESCRIPTOR_PATH_SIZE];
  for (int tries = 0; tries < MAX_NAME_TRIES; tries++) {
    choose_draft_name(output, output->draft_name);
    if (linkat(AT_FDCWD, descriptor_path(output->draft, path), output->directory,
               output->draft_name, AT_SYMLINK_FOLLOW) == 0)
      return VMSCOPE_OK;
    if (errno != EEXIST) break;
  }
  output->draft_name[0] = '\0';
  return fail_with(output, errno);
}

static bool is_null_device(const struct stat *status) {
  struct stat null;
  return S_ISCHR(status->st_mode) && stat("/dev/null", &null) == 0 &&
         status->st_rdev == null.st_rdev;
}

static vmscope_status begin(struct output *output) {
  /* The kernel follows the links first, since it may have reasons to refuse. */
  struct stat found;
  if (stat(output->path, &found) != 0) {
    if (errno != ENOENT) return fail_with(output, errno);
  } else if (is_null_device(&found)) {
    output->draft = memfd_create("vmscope-profile", MFD_CLOEXEC);
    return output->draft >= 0 ? VMSCOPE_OK : fail_with(output, errno);
  } else if (!S_ISREG(found.st_mode)) {
    return error_set(VMSCOPE_INVALID, "cannot write %s: it is %s", output->path,
                     S_ISDIR(found.st_mode) ? "a directory" : "not a regular file");
  }
  bool is_once = output->is_export || output->kind == OUTPUT_SAVED;
  vmscope_status status = resolve_path(output);
  if (status == VMSCOPE_OK)
    status = claim_take(output->directory, ".", output->name,
                        is_once ? CLAIM_SAVING : CLAIM_RECORDING, output->path, &output->claim);
  if (status == VMSCOPE_OK) status = check_replaceable(output);
  if (status != VMSCOPE_OK || (output->is_export && create_nameless_draft(output))) return status;
  return create_draft(output);
}

vmscope_status output_create(const char *path, enum output_kind kind, struct output **result) {
  struct output *output = malloc(sizeof *output);
  if (!output) return error_no_memory();
  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  *output = (struct output){strdup(path), .kind = kind};
  output->is_export = kind == OUTPUT_PRIVATE_EXPORT || kind == OUTPUT_PUBLIC_EXPORT;
  output->mode = kind == OUTPUT_PUBLIC_EXPORT ? ORDINARY_MODE : PRIVATE_MODE;
  output->claim = output->directory = output->draft = output->published = -1;
  output->drafting = true;
  output->size_limit = limit.rlim_cur;
  vmscope_status status = output->path ? begin(output) : error_no_memory();
  if (status == VMSCOPE_OK)
    *result = output;
  else
    output_destroy(output);
  return status;
}

void output_destroy(struct output *output) {
  if (!output) return;
  remove_draft(output);
  close_file(&output->published);
  claim_release(output->claim);
  close_file(&output->directory);
  buffer_free(&output->changes);
  buffer_free(&output->block);
  free(output->path);
  free(output);
}

static vmscope_status write_draft(struct output *output, const char *bytes, size_t size,
                                  uint64_t offset) {
  if (offset + size > output->size_limit) return fail_with(output, EFBIG);
  for (size_t done = 0; done < size;) {
    ssize_t written = pwrite(output->draft, bytes + done, size - done, (off_t)(offset + done));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return fail_with(output, written < 0 ? errno : ENOSPC);
    done += (size_t)written;
  }
  return VMSCOPE_OK;
}

vmscope_status output_read(struct output *output, void *bytes, size_t size, uint64_t offset) {
  int file = output->drafting ? output->draft : output->published;
  ssize_t got = pread(file, bytes, size, (off_t)offset);
  if (got == (ssize_t)size) return VMSCOPE_OK;
  if (got < 0) return fail_with(output, errno);
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: something else cut it short", output->path);
}

uint64_t output_size(const struct output *output) { return output->size; }

static vmscope_status copy_to_draft(struct output *output, struct byte_range range) {
  if (!buffer_reserve(&output->block, COPY_SIZE)) return error_no_memory();
  vmscope_status status = VMSCOPE_OK;
  for (uint64_t done = 0; status == VMSCOPE_OK && done < range.size; done += COPY_SIZE) {
    size_t size = range.size - done < COPY_SIZE ? range.size - done : COPY_SIZE;
    status = output_read(output, output->block.data, size, range.offset + done);
    if (status == VMSCOPE_OK)
      status = write_draft(output, output->block.data, size, range.offset + done);
  }
  return status;
}

/* Locks the draft, unless it was removed, is linked elsewhere, or is open in a reader. */
static bool can_reuse_draft(const struct output *output) {
  struct stat status;
  return output->draft >= 0 && fstat(output->draft, &status) == 0 && status.st_nlink == 1 &&
         (!output->has_leases || is_open_only_here(output->draft)) &&
         format_lock(output->draft, F_WRLCK);
}

static vmscope_status update_draft(struct output *output) {
  vmscope_status status = VMSCOPE_OK;
  if (can_reuse_draft(output)) {
    for (EACH_ITEM(struct byte_range, change, output->changes))
      if (status == VMSCOPE_OK) status = copy_to_draft(output, *change);
  } else {
    remove_draft(output);
    status = create_draft(output);
    if (status == VMSCOPE_OK && !output->has_leases)
      output->has_leases = is_open_only_here(output->draft);
    if (status == VMSCOPE_OK) status = copy_to_draft(output, (struct byte_range){0, output->size});
  }
  if (status != VMSCOPE_OK) return status;
  output->changes.size = 0;
  output->drafting = true;
  return VMSCOPE_OK;
}

static void remember_change(struct output *output, struct byte_range range) {
  struct buffer *changes = &output->changes;
  struct byte_range *last =
      changes->size ? (struct byte_range *)(changes->data + changes->size) - 1 : NULL;
  if (last && last->offset + last->size == range.offset)
    last->size += range.size;
  else
    buffer_add(changes, &range, sizeof range);
}

vmscope_status output_write(struct output *output, const void *bytes, size_t size,
                            uint64_t offset) {
  vmscope_status status = output->drafting ? VMSCOPE_OK : update_draft(output);
  if (status != VMSCOPE_OK) return status;
  if (output->published >= 0) remember_change(output, (struct byte_range){offset, size});
  if (output->changes.failed) return error_no_memory();
  if (offset + size > output->size) output->size = offset + size;
  return write_draft(output, bytes, size, offset);
}

vmscope_status output_sync(struct output *output) {
  return fdatasync(output->draft) == 0 || errno == EINVAL ? VMSCOPE_OK : fail_with(output, errno);
}

static bool path_holds_published(const struct output *output) {
  struct stat ours, there;
  return output->published >= 0 && fstat(output->published, &ours) == 0 &&
         fstatat(output->directory, output->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
         ours.st_dev == there.st_dev && ours.st_ino == there.st_ino;
}

static bool swap_names(struct output *output) {
  int directory = output->directory;
  struct stat published; /* its owner may have changed the mode */
  if (fstat(output->published, &published) == 0)
    fchmod(output->draft, published.st_mode & ALLPERMS);
  if (renameat2(directory, output->draft_name, directory, output->name, RENAME_EXCHANGE) == 0)
    return true;
  char second_name[NAME_MAX + 1]; /* for file systems that cannot exchange, such as NFS */
  choose_draft_name(output, second_name);
  if (linkat(directory, output->name, directory, second_name, 0) != 0) return false;
  if (renameat(directory, output->draft_name, directory, output->name) != 0) {
    unlinkat(directory, second_name, 0);
    return false;
  }
  memcpy(output->draft_name, second_name, sizeof second_name);
  return true;
}

vmscope_status output_publish(struct output *output) {
  if (!output->drafting || output->directory < 0) return VMSCOPE_OK;
  format_lock(output->draft, F_UNLCK);
  if (!path_holds_published(output) || !swap_names(output)) {
    vmscope_status status = check_replaceable(output);
    if (status == VMSCOPE_OK && !output->draft_name[0]) status = name_draft(output);
    if (status != VMSCOPE_OK) return status;
    if (renameat(output->directory, output->draft_name, output->directory, output->name) != 0)
      return fail_with(output, errno);
    close_file(&output->published);
  }
  int published = output->draft;
  output->draft = output->published;
  output->published = published;
  output->drafting = false;
  return VMSCOPE_OK;
}
