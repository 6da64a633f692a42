#include "vm-plugin/kit/vm_switches.h"

#include "protocol/base/cursor.h"
#include "protocol/code_maps/temporary_file.h"
#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/file_access.h"
#include "vm-plugin/kit/file_claim.h"
#include "vm-plugin/kit/runtime.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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
/* Holds two descriptors with the claims on those files, and the name of the process, across the
 * exec. It is gone again before main. */
#define ADDED_VARIABLE "VMSCOPE_SWITCHES_ADDED"

enum { PATH_SIZE = 64, PROCESS_NAME_SIZE = 16 };

static struct buffer file_list;

unsigned long switches_release_of(const char *name) {
  char *rest;
  unsigned long major = strtoul(name, &rest, 10);
  return *rest == '.' ? major * 100 + strtoul(rest + 1, NULL, 10) : 0;
}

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

/* Some linkers put constants with the code, and some texts are not declared constant. */
const char *switches_find_text(const void *inside, const char *text) {
  struct runtime_library library;
  if (!runtime_at((uintptr_t)inside, &library)) return NULL;
  return find_in_segments(&library, PF_R, text) ?: find_in_segments(&library, PF_R | PF_X, text) ?: find_in_segments(&library, PF_R | PF_W, text);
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

static void forget_parents_files(void) { file_list.size = 0; }

void switches_remove_at_exit(const char *path) {
  struct stat file;
  if (lstat(path, &file) != 0) return;
  if (!file_list.data) pthread_atfork(NULL, NULL, forget_parents_files);
  struct temporary_file entry = {0, (unsigned)strlen(path) + 1, file.st_dev, file.st_ino};
  buffer_add(&file_list, &entry, sizeof entry);
  buffer_add(&file_list, path, entry.path_size);
  tell_collector(entry, path);
}

/* A claim keeps its file's inode in use, so one that takes the name is not mistaken for it. */
void switches_remove_files(void) {
  if (!file_list.failed && output_is_ours()) temporary_files_remove(buffer_text(&file_list), NULL);
}

/* It runs after the recorder's own destructor, which reads the files for the last time. */
__attribute__((destructor(101))) static void at_exit(void) { switches_remove_files(); }

/* A VM maps its jitdump as code, so that perf finds it, and may abort if it cannot. */
static bool can_map_as_code(int descriptor) {
  void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0);
  return page != MAP_FAILED && munmap(page, 1) == 0;
}

/* Returns what would keep the VM from using the file, or NULL. The VM would empty a file that was
 * left over, so removing it loses no more. `kept`, if not NULL, receives a descriptor of the file.
 */
static const char *make_temporary(const char *path, bool is_mapped, int *kept) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    return "it could be killed for passing the limit on the size of files (ulimit -f)";
  file_remove_unclaimed(path);
  int descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0 && errno != EEXIST) return strerror(errno);
  if (descriptor < 0 || !file_claim(descriptor)) {
    if (descriptor >= 0) close(descriptor);
    return file_is_claimed_by_another(path) ? "a process with the same pid in another pid "
                                              "namespace uses that. Give each a /tmp of its own"
                                            : "that name is taken";
  }
  fchmod(descriptor, 0600); /* whatever the umask, the VM must be able to open it again */
  bool is_usable = !is_mapped || can_map_as_code(descriptor);
  if (is_usable && !kept) file_access_follow_user(descriptor, false);
  if (kept)
    *kept = descriptor;
  else
    close(descriptor);
  if (is_usable)
    switches_remove_at_exit(path);
  else
    unlink(path);
  return is_usable ? NULL : "files there cannot be mapped as code (noexec)";
}

static bool make_or_report(const char *path, bool is_mapped, int *kept) {
  const char *problem = make_temporary(path, is_mapped, kept);
  if (problem) switches_report_not_added("it would write to %s: %s", path, problem);
  return !problem;
}

bool switches_make_perf_map(void) {
  char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, PERF_MAP, getpid());
  if (!make_or_report(path, false, NULL)) return false;
  code_map_expect_temporary(path);
  return true;
}

bool switches_make_jitdump(const char *path) { return !make_temporary(path, true, NULL); }

const char *switches_make_usual_jitdump(void) {
  static char path[PATH_SIZE];
  (void)snprintf(path, sizeof path, JITDUMP, getpid());
  if (!make_or_report(path, true, NULL)) return NULL;
  code_map_expect_temporary(path);
  return path;
}

static void start_again(char **arguments, const char *option, const char *value,
                        const int claims[2]) {
  char name[PROCESS_NAME_SIZE] = "", added[PATH_SIZE];
  struct buffer words = {0};
  buffer_add(&words, (const char *[]){arguments[0], option, value}, 3 * sizeof *arguments);
  do buffer_add(&words, (const void *)++arguments, sizeof *arguments);
  while (*arguments);
  prctl(PR_GET_NAME, name);
  (void)snprintf(added, sizeof added, "%d %d %s", claims[0], claims[1], name);
  for (size_t i = 0; i < 2; i++) fcntl(claims[i], F_SETFD, 0);
  if (!words.failed && setenv(ADDED_VARIABLE, added, true) == 0)
    execv(process_program, (char **)words.data);
  unsetenv(ADDED_VARIABLE);
  buffer_free(&words);
}

void switches_add_arguments(char **arguments, const char *option, const char *value) {
  char dump[PATH_SIZE], map[PATH_SIZE];
  (void)snprintf(dump, sizeof dump, JITDUMP, getpid());
  (void)snprintf(map, sizeof map, PERF_MAP, getpid());
  int claims[2] = {-1, -1};
  /* The program's file is then the loader's. */
  if (!getauxval(AT_BASE))
    switches_report_not_added("it was started by running the loader as a command");
  else if (*arguments && make_or_report(dump, true, &claims[0]) &&
           make_or_report(map, false, &claims[1]))
    start_again(arguments, option, value, claims);
  for (size_t i = 0; i < 2; i++)
    if (claims[i] >= 0) close(claims[i]);
}

/* Takes the next descriptor from the value of ADDED_VARIABLE. */
static void keep_file(const char *path, char **added) {
  int descriptor = (int)strtol(*added, added, 10);
  struct stat named, kept;
  if (stat(path, &named) != 0 || fstat(descriptor, &kept) != 0 || named.st_ino != kept.st_ino)
    return;
  file_claim(descriptor);
  file_access_follow_user(descriptor, true);
  close(descriptor);
  switches_remove_at_exit(path);
  code_map_expect_temporary(path);
}

bool switches_were_added(void) {
  char *added = getenv(ADDED_VARIABLE), dump[PATH_SIZE], map[PATH_SIZE];
  if (!added) return false;
  (void)snprintf(dump, sizeof dump, JITDUMP, getpid());
  (void)snprintf(map, sizeof map, PERF_MAP, getpid());
  keep_file(dump, &added);
  keep_file(map, &added);
  prctl(PR_SET_NAME, added + (*added == ' '));
  unsetenv(ADDED_VARIABLE);
  return true;
}
