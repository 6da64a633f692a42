#include "vm-plugin/kit/vm_switches.h"

#include "protocol/base/cursor.h"
#include "protocol/code_maps/temporary_file.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define PERF_MAP "/tmp/perf-%d.map"
#define JITDUMP "/tmp/jit-%d.dump"
/* Holds the name of the process across the exec, and is gone again before main. */
#define ADDED_VARIABLE "VMSCOPE_SWITCHES_ADDED"

enum { PATH_SIZE = 64, PROCESS_NAME_SIZE = 16 };

static struct buffer file_list;

void switches_report_untried(const char *vm, const char *release, const char *tried) {
  report_note_format("vm release",
                     "This is %s %.40s, and vmscope knows only %s. Names, lines or stacks may be "
                     "missing or wrong.",
                     vm, release, tried);
}

void switches_report_added(const char *switches) {
  report_property("switches", switches);
  code_map_note_silence("The VM was asked to name its code, but has announced none, so generated "
                        "code has no names. An option of your own may have overruled ours.",
                        NULL);
}

static const char *find_in_segments(const struct runtime_library *library, unsigned flags,
                                    const char *text) {
  FOR_SEGMENTS(library, segment, flags) {
    const char *found = memmem((const void *)(library->bias + segment->p_vaddr), segment->p_filesz,
                               text, strlen(text));
    if (found) return found;
  }
  return NULL;
}

/* Some linkers put constants with the code. */
const char *switches_find_text(const void *inside, const char *text) {
  struct runtime_library library;
  if (!runtime_at((uintptr_t)inside, &library)) return NULL;
  return find_in_segments(&library, PF_R, text) ?: find_in_segments(&library, PF_R | PF_X, text);
}

bool switches_can_write_code(void) {
  void *page =
      mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return page != MAP_FAILED && munmap(page, 1) == 0;
}

static void tell_collector(struct temporary_file entry, const char *path) {
  int list = shared_open_file_list(&entry.pid);
  if (list < 0) return;
  (void)!writev(list, (struct iovec[]){{&entry, sizeof entry}, {(char *)path, entry.path_size}}, 2);
  close(list);
}

void switches_remove_at_exit(const char *path) {
  struct stat file;
  if (lstat(path, &file) != 0) return;
  struct temporary_file entry = {getpid(), (unsigned)strlen(path) + 1, file.st_dev, file.st_ino};
  buffer_add(&file_list, &entry, sizeof entry);
  buffer_add(&file_list, path, entry.path_size);
  tell_collector(entry, path);
}

static bool is_another(pid_t pid) { return pid != getpid(); }

/* It runs after the recorder's own destructor, which reads the files for the last time. */
__attribute__((destructor(101))) static void remove_temporary_files(void) {
  if (!file_list.failed) temporary_files_remove(buffer_text(&file_list), is_another);
}

/* A VM maps its jitdump as code, so that perf finds it, and may abort if it cannot. */
static bool can_map_as_code(int descriptor) {
  void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0);
  return page != MAP_FAILED && munmap(page, 1) == 0;
}

/* Returns what would keep the VM from using the file, or NULL. The VM would empty a file that was
 * left over, so removing it loses no more. */
static const char *make_temporary(const char *path, bool is_mapped) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    return "it could be killed for passing the limit on the size of files (ulimit -f)";
  struct stat old;
  if (lstat(path, &old) == 0 && old.st_uid == geteuid()) unlink(path);
  int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return errno == EEXIST ? "that name is taken" : strerror(errno);
  fchmod(descriptor, 0600); /* whatever the umask, the VM must be able to open it again */
  bool is_usable = !is_mapped || can_map_as_code(descriptor);
  close(descriptor);
  if (is_usable)
    switches_remove_at_exit(path);
  else
    unlink(path);
  return is_usable ? NULL : "files there cannot be mapped as code (noexec)";
}

static bool make_or_report(const char *path, bool is_mapped) {
  const char *problem = make_temporary(path, is_mapped);
  if (problem) switches_report_not_added("it would write to %s: %s", path, problem);
  return !problem;
}

bool switches_make_perf_map(void) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, PERF_MAP, getpid());
  if (!make_or_report(path, false)) return false;
  code_map_expect_temporary(path);
  return true;
}

bool switches_make_jitdump(const char *path) { return !make_temporary(path, true); }

void switches_add_arguments(char **arguments, const char *option, const char *value) {
  char dump[PATH_SIZE], map[PATH_SIZE], name[PROCESS_NAME_SIZE] = "";
  (void)snprintf(dump, sizeof dump, JITDUMP, getpid());
  (void)snprintf(map, sizeof map, PERF_MAP, getpid());
  /* The program's file is then the loader's. */
  if (!getauxval(AT_BASE))
    switches_report_not_added("it was started by running the loader as a command");
  if (!*arguments || !getauxval(AT_BASE) || !make_or_report(dump, true) ||
      !make_or_report(map, false))
    return;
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
  switches_remove_at_exit(path);
  code_map_expect_temporary(path);
  (void)snprintf(path, sizeof path, JITDUMP, getpid());
  switches_remove_at_exit(path);
  code_map_expect_temporary(path);
  return true;
}
