#include "vm-plugin/hosts/dotnet/jitdump.h"

#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/patch.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define VARIABLE "DOTNET_PerfMapEnabled"

enum { NAME_SIZE = 32 };

/* The parts in which the runtime writes a record. */
enum { PART_FIXED, PART_NAME, PART_CODE, PART_COUNT };

static char setting[] = VARIABLE "=2";
static char **own_environment, **our_environment;
static char *runtimes_copy; /* of `setting` */
static _Atomic int dump = -1;
static struct stat dump_file;

/* Other threads may be reading either array, so neither is changed or freed. */
static bool add_setting(void) {
  size_t count = 0;
  while (environ && environ[count]) count++;
  our_environment = calloc(count + 2, sizeof *environ);
  if (!our_environment) return false;
  for (size_t i = 0; i < count; i++) our_environment[i] = environ[i];
  our_environment[count] = setting;
  own_environment = environ;
  environ = our_environment;
  return true;
}

/* The runtime copies the environment, and may show the program its copy. */
static char *strdup_instead(const char *text) {
  char *copy = strdup(text);
  if (text == setting) runtimes_copy = copy;
  return copy;
}

/* .NET passes over an entry that has no name. */
static void remove_setting(void) {
  if (runtimes_copy) memcpy(runtimes_copy, "=", sizeof "=");
  size_t count = 0;
  while (own_environment && own_environment[count] && own_environment[count] == environ[count])
    count++;
  if (environ == our_environment && environ[count] == setting)
    environ = own_environment;
  else
    unsetenv(VARIABLE); /* a variable was set meanwhile */
  our_environment = NULL;
}

static bool is_dump(const char *path) {
  char name[NAME_SIZE];
  (void)snprintf(name, sizeof name, "jit-%d.dump", getpid());
  return strcmp(basename(path), name) == 0;
}

/* The runtime writes a header, and maps the file as code. If it cannot, it goes on without. */
static int open_instead(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  if (!our_environment || !is_dump(path)) return open(path, flags, mode);
  remove_setting();
  int descriptor = memfd_create("vmscope-code", MFD_CLOEXEC);
  if (descriptor >= 0 && fstat(descriptor, &dump_file) == 0) dump = descriptor;
  return descriptor;
}

/* The runtime may have closed its descriptor, and the number be another file's. */
static bool is_load(int descriptor, const struct iovec *parts, int count) {
  struct stat file;
  return descriptor == dump && count >= PART_CODE &&
         parts[PART_FIXED].iov_len == sizeof(struct dump_load) && parts[PART_NAME].iov_len &&
         fstat(descriptor, &file) == 0 && file.st_ino == dump_file.st_ino &&
         file.st_dev == dump_file.st_dev;
}

/* Stubs are written after their block is announced. A dynamic method may be gone soon after. */
static ssize_t writev_instead(int descriptor, const struct iovec *parts, int count) {
  if (!is_load(descriptor, parts, count)) return writev(descriptor, parts, count);
  struct dump_load load;
  memcpy(&load, parts[PART_FIXED].iov_base, sizeof load);
  struct text name = {parts[PART_NAME].iov_base, parts[PART_NAME].iov_len - 1};
  bool has_bytes = count == PART_COUNT && parts[PART_CODE].iov_len == load.size &&
                   !text_has_prefix(name, "stub");
  if (load.prefix.kind == DUMP_LOAD)
    code_map_queue_load(load.address, load.size, name,
                        has_bytes ? parts[PART_CODE].iov_base : NULL);
  size_t size = 0;
  for (int i = 0; i < count; i++) size += parts[i].iov_len;
  return (ssize_t)size;
}

bool jitdump_turn_on(const struct runtime_library *runtime) {
  if (!patch_import(runtime, "writev", writev_instead) ||
      !patch_import(runtime, "strdup", strdup_instead) ||
      !(patch_import(runtime, "open64", open_instead) ||
        patch_import(runtime, "open", open_instead)))
    return false;
  code_map_expect_queue();
  return add_setting();
}
