#include "analysis/profile/image.h"

#include "analysis/profile/format.h"
#include "analysis/symbols/elf_file.h"
#include "protocol/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
  /* A copy is safe from whatever happens to the file, but a large one takes too long. A mapping is
   * safe from vmscope and SQLite, which respect its lock, but not from being cut short. */
  COPY_MAX_SIZE = 32 << 20,
  CHECK_MAX_SIZE = 4 << 20, /* in a larger file, damage is found by the view that meets it */
  LOCK_TRIES = 200,
  AT_WRITE_VERSION = 18,
  AT_READ_VERSION = 19
};

static vmscope_status fail_with(const char *path, int error) {
  switch (error) {
  case ENOMEM: return error_no_memory();
  case EISDIR: return error_set(VMSCOPE_BAD_FILE, "%s is a directory, not a profile", path);
  case ENOEXEC:
    return error_set(VMSCOPE_BAD_FILE, "%s is not a regular file, so not a profile", path);
  default:
    return error_set(error == ENOENT ? VMSCOPE_NOT_FOUND : VMSCOPE_SYSTEM, "cannot open %s: %s",
                     path, strerror(error));
  }
}

/* The lock is refused if the writer has just taken this file back as its draft. By then the path
 * leads to a newer one. */
static vmscope_status open_locked(const char *path, int *descriptor, struct stat *status) {
  for (int tries = 0; tries < LOCK_TRIES; tries++) {
    *descriptor = regular_file_open(path, status);
    if (*descriptor < 0 && errno == EWOULDBLOCK) continue;
    if (*descriptor < 0) return fail_with(path, errno);
    if (format_lock(*descriptor, F_RDLCK) && fstat(*descriptor, status) == 0 &&
        (status->st_nlink > 0 || tries > 0))
      return VMSCOPE_OK;
    close(*descriptor);
    nanosleep(&(struct timespec){.tv_nsec = tries * 100000L}, NULL);
  }
  return error_set(VMSCOPE_SYSTEM, "cannot open %s: another program has locked it", path);
}

static vmscope_status load(int descriptor, size_t size, const char *path, struct image *image) {
  if (size == 0) return format_check_header(NULL, 0, path);
  bool copy = size <= COPY_MAX_SIZE;
  void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | (copy ? MAP_ANONYMOUS | MAP_POPULATE : MAP_NORESERVE),
                     copy ? -1 : descriptor, 0);
  if (bytes == MAP_FAILED) return fail_with(path, errno);
  *image = (struct image){bytes, size};
  size_t done = copy ? 0 : size;
  while (done < size) {
    ssize_t got = read(descriptor, image->bytes + done, size - done);
    if (got < 0 && errno != EINTR) return fail_with(path, errno);
    if (got == 0) break;
    if (got > 0) done += (size_t)got;
  }
  return format_check_header(image->bytes, done, path);
}

static int note_damage(void *damaged, int count, char **values, char **names) {
  (void)count, (void)names;
  if (!values[0] || strcmp(values[0], "ok") != 0) *(bool *)damaged = true;
  return 0;
}

static vmscope_status connect_to(struct image *image, const char *path, sqlite3 **database) {
  /* Someone may have switched the file to a write-ahead log, which memory cannot have. */
  if (image->bytes[AT_READ_VERSION] == 2)
    image->bytes[AT_READ_VERSION] = image->bytes[AT_WRITE_VERSION] = 1;
  int result = format_connect(NULL, database);
  sqlite3_int64 size = (sqlite3_int64)image->size;
  if (result == SQLITE_OK)
    result = sqlite3_deserialize(*database, "main", image->bytes, size, size,
                                 SQLITE_DESERIALIZE_READONLY);
  if (result == SQLITE_OK) /* reads pages in place */
    result = sqlite3_exec(*database, "PRAGMA mmap_size = 0x7fff0000", NULL, NULL, NULL);
  if (result != SQLITE_OK) return format_error(result, path);
  vmscope_status status = format_check_tables(*database, path);
  if (status != VMSCOPE_OK || image->size > CHECK_MAX_SIZE) return status;
  bool damaged = false;
  result = sqlite3_exec(*database, "PRAGMA quick_check(1)", note_damage, &damaged, NULL);
  if (result == SQLITE_OK && damaged) result = SQLITE_CORRUPT;
  return result == SQLITE_OK ? VMSCOPE_OK : format_error(result, path);
}

vmscope_status image_open(const char *path, struct image *image, sqlite3 **database) {
  int descriptor;
  struct stat file;
  *image = (struct image){0};
  *database = NULL;
  vmscope_status status = open_locked(path, &descriptor, &file);
  if (status != VMSCOPE_OK) return status;
  status = load(descriptor, (size_t)file.st_size, path, image);
  close(descriptor);
  if (status == VMSCOPE_OK) status = connect_to(image, path, database);
  if (status == VMSCOPE_OK) return status;
  sqlite3_close(*database);
  image_free(image);
  return status;
}

void image_free(struct image *image) {
  if (image->bytes) munmap(image->bytes, image->size);
  *image = (struct image){0};
}

struct image image_of(sqlite3 *database, void **copy) {
  sqlite3_int64 size = 0;
  unsigned char *bytes = sqlite3_serialize(database, "main", &size, SQLITE_SERIALIZE_NOCOPY);
  *copy = bytes ? NULL : sqlite3_serialize(database, "main", &size, 0);
  return (struct image){bytes ? bytes : *copy, (size_t)size};
}
