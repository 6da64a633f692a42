#include "vm-plugin/code/switches.h"

#include "protocol/base/hash.h"
#include "protocol/code_maps/strays.h"
#include "vm-plugin/code/announced.h"
#include "vm-plugin/code/describe.h"
#include "vm-plugin/code/libraries.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>

#define PERF_MAP "/tmp/perf-%d.map"
#define JITDUMP "/tmp/jit-%d.dump"
/* Holds the name of the process across the exec, and is gone again before main. */
#define ADDED_VARIABLE "VMSCOPE_SWITCHES_ADDED"

enum { PATH_SIZE = 64, PROCESS_NAME_SIZE = 16 };

static struct buffer strays;

void *switches_find(const char *symbol) {
  void *found = dlsym(RTLD_DEFAULT, symbol);
  if (!found) dlerror();
  return found;
}

void switches_name_vm(const char *name, const void *inside) {
  report_property("vm", name);
  struct dl_find_object object;
  if (!library_find_object((uintptr_t)inside, &object)) return;
  uint64_t start = (uintptr_t)object.dlfo_map_start, end = (uintptr_t)object.dlfo_map_end;
  struct buffer record = {0};
  describe_symbol(
      &record,
      (struct record_symbol){.address = start, .size = end - start, .category = CATEGORY_RUNTIME},
      text_of(""));
  standing_report(hash_word(RECORD_SYMBOL, start), STANDING_ALWAYS, &record);
  buffer_free(&record);
}

void switches_tell(const char *switches) { report_property("switches", switches); }

static void tell_collector(const char *bytes, size_t size) {
  static const char wanted[] = "/memfd:" STRAYS_NAME " (deleted)";
  const struct arena *arena = shared_arena();
  char path[PATH_SIZE], target[sizeof wanted];
  (void)snprintf(path, sizeof path, "/proc/%u/fd", arena ? arena->collector_pid : 0);
  DIR *folder = opendir(path);
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target) != sizeof wanted - 1 ||
        memcmp(target, wanted, sizeof wanted - 1) != 0)
      continue;
    int list = openat(dirfd(folder), entry->d_name, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (list < 0) break;
    (void)!write(list, bytes, size);
    close(list);
  }
  closedir(folder);
}

void switches_add_stray(const char *path) {
  struct stat file;
  if (lstat(path, &file) != 0) return;
  struct stray stray = {getpid(), (unsigned)strlen(path) + 1, file.st_dev, file.st_ino};
  size_t begin = strays.size;
  buffer_add(&strays, &stray, sizeof stray);
  buffer_add(&strays, path, stray.path_size);
  if (!strays.failed) tell_collector(strays.data + begin, strays.size - begin);
}

static void remove_strays(void) {
  struct stray stray;
  for (struct cursor list = cursor_over(strays.data, strays.failed ? 0 : strays.size);
       list.left && cursor_read(&list, &stray, sizeof stray);) {
    const char *path = cursor_take(&list, stray.path_size).data;
    if (stray.pid == getpid()) stray_remove(&stray, path);
  }
}

/* It runs after the recorder's own destructor, which reads the files for the last time. */
__attribute__((destructor(101))) static void on_exit_process(void) { remove_strays(); }

/* The VM would empty a file that was left over, so removing it loses no more. */
static bool make_stray(const char *path) {
  struct stat old;
  if (lstat(path, &old) == 0 && old.st_uid == geteuid()) unlink(path);
  int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor >= 0) {
    close(descriptor);
    switches_add_stray(path);
    return true;
  }
  char text[256];
  (void)snprintf(text, sizeof text,
                 "The VM was not asked to name its code, since it would write to %s: %s.", path,
                 errno == EEXIST ? "another user owns that file" : strerror(errno));
  report_note("switches", text);
  return false;
}

bool switches_make_perf_map(void) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, PERF_MAP, getpid());
  return make_stray(path);
}

void switches_add_arguments(char **arguments, const char *option, const char *value) {
  char dump[PATH_SIZE], name[PROCESS_NAME_SIZE] = "";
  (void)snprintf(dump, sizeof dump, JITDUMP, getpid());
  /* Where the loader was run as a command, the program's file is the loader's. */
  if (!*arguments || !getauxval(AT_BASE) || !make_stray(dump) || !switches_make_perf_map()) return;
  struct buffer words = {0};
  buffer_add(&words, (const char *[]){arguments[0], option, value}, 3 * sizeof *arguments);
  do buffer_add(&words, (const void *)++arguments, sizeof *arguments);
  while (*arguments);
  prctl(PR_GET_NAME, name);
  if (!words.failed && setenv(ADDED_VARIABLE, name, true) == 0)
    execv(process_program, (char **)words.data);
  unsetenv(ADDED_VARIABLE);
  buffer_free(&words);
}

bool switches_were_added(void) {
  const char *name = getenv(ADDED_VARIABLE);
  if (!name) return false;
  prctl(PR_SET_NAME, name);
  unsetenv(ADDED_VARIABLE);
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, PERF_MAP, getpid());
  switches_add_stray(path);
  (void)snprintf(path, sizeof path, JITDUMP, getpid());
  switches_add_stray(path);
  announced_expect_dump(path);
  return true;
}
