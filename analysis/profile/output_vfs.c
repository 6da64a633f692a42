#include "analysis/profile/output_vfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct output_file {
  sqlite3_file base;
  struct output_vfs *vfs;
};

static struct output_vfs *vfs_of(sqlite3_file *file) { return ((struct output_file *)file)->vfs; }

static int file_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset) {
  struct output_vfs *vfs = vfs_of(file);
  if ((uint64_t)(offset + size) > output_size(vfs->output)) {
    memset(bytes, 0, (size_t)size);
    return SQLITE_IOERR_SHORT_READ;
  }
  if (!vfs->status) vfs->status = output_read(vfs->output, bytes, (size_t)size, (uint64_t)offset);
  return vfs->status ? SQLITE_IOERR_READ : SQLITE_OK;
}

static int file_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset) {
  struct output_vfs *vfs = vfs_of(file);
  if (!vfs->status) vfs->status = output_write(vfs->output, bytes, (size_t)size, (uint64_t)offset);
  return vfs->status ? SQLITE_IOERR_WRITE : SQLITE_OK;
}

static int file_size(sqlite3_file *file, sqlite3_int64 *size) {
  *size = (sqlite3_int64)output_size(vfs_of(file)->output);
  return SQLITE_OK;
}

/* Only a rollback or a vacuum makes a database smaller. */
static int file_truncate(sqlite3_file *file, sqlite3_int64 size) {
  (void)file, (void)size;
  return SQLITE_IOERR_TRUNCATE;
}

static int file_nothing(sqlite3_file *file) {
  (void)file;
  return 0;
}

static int file_ignore(sqlite3_file *file, int level) {
  (void)file, (void)level;
  return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *file, int *reserved) {
  (void)file;
  *reserved = 0;
  return SQLITE_OK;
}

static int file_control(sqlite3_file *file, int operation, void *argument) {
  (void)file, (void)operation, (void)argument;
  return SQLITE_NOTFOUND;
}

static int vfs_open(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags,
                    int *granted) {
  static const sqlite3_io_methods methods = {.iVersion = 1,
                                             .xClose = file_nothing,
                                             .xRead = file_read,
                                             .xWrite = file_write,
                                             .xTruncate = file_truncate,
                                             .xSync = file_ignore,
                                             .xFileSize = file_size,
                                             .xLock = file_ignore,
                                             .xUnlock = file_ignore,
                                             .xCheckReservedLock = file_is_reserved,
                                             .xFileControl = file_control,
                                             .xSectorSize = file_nothing,
                                             .xDeviceCharacteristics = file_nothing};
  (void)name;
  file->pMethods = NULL;
  if (!(flags & SQLITE_OPEN_MAIN_DB)) return SQLITE_CANTOPEN;
  *(struct output_file *)file = (struct output_file){{&methods}, (struct output_vfs *)vfs};
  if (granted) *granted = flags;
  return SQLITE_OK;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *name, int sync) {
  (void)vfs, (void)name, (void)sync;
  return SQLITE_OK;
}

static int vfs_access(sqlite3_vfs *vfs, const char *name, int flags, int *exists) {
  (void)vfs, (void)name, (void)flags;
  *exists = 0;
  return SQLITE_OK;
}

static int vfs_full_path(sqlite3_vfs *vfs, const char *name, int size, char *full) {
  (void)vfs;
  (void)snprintf(full, (size_t)size, "%s", name);
  return SQLITE_OK;
}

int output_vfs_create(struct output *output, struct output_vfs **result) {
  const sqlite3_vfs *system = sqlite3_vfs_find(NULL);
  struct output_vfs *vfs = *result = system ? malloc(sizeof *vfs) : NULL;
  if (!vfs) return SQLITE_NOMEM;
  *vfs = (struct output_vfs){.base = *system, .output = output};
  (void)snprintf(vfs->name, sizeof vfs->name, "vmscope-%p", (void *)vfs);
  vfs->base.zName = vfs->name;
  vfs->base.szOsFile = sizeof(struct output_file);
  vfs->base.xOpen = vfs_open;
  vfs->base.xDelete = vfs_delete;
  vfs->base.xAccess = vfs_access;
  vfs->base.xFullPathname = vfs_full_path;
  return sqlite3_vfs_register(&vfs->base, 0);
}

void output_vfs_destroy(struct output_vfs *vfs) {
  if (vfs) sqlite3_vfs_unregister(&vfs->base);
  free(vfs);
}
