/* launcher WAY CHANGE PROGRAM ARGUMENT: makes a change to itself, starts the program by one of the
 * C library's ways, and exits as that does. The ways that exec do so after vfork, and any use of
 * the allocator there is fatal. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { NOBODY = 65534 };

static pid_t parent; /* a child of vfork shares this */

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

void *malloc(size_t size) {
  if (parent && getpid() != parent) _exit(99);
  return __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
  if (parent && getpid() != parent) _exit(99);
  return __libc_calloc(count, size);
}

static bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void read_only_under_usr(void) {
  struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE};
  struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, open("/usr", O_PATH)};
  long rules = syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
  EXPECT(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0);
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(syscall(SYS_landlock_restrict_self, rules, 0) == 0);
}

static void change(const char *what) {
  if (is(what, "user")) EXPECT(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
  if (is(what, "environment")) EXPECT(clearenv() == 0 && setenv("ONLY", "this", 1) == 0);
  if (is(what, "landlock")) read_only_under_usr();
}

static void exec(const char *way, char **words) {
  const char *path = words[0], *name = basename(path);
  if (is(way, "execve")) execve(path, words, environ);
  if (is(way, "execv")) execv(path, words);
  if (is(way, "execvp")) execvp(name, words);
  if (is(way, "execvpe")) execvpe(name, words, environ);
  if (is(way, "execl")) execl(path, path, words[1], NULL);
  if (is(way, "execlp")) execlp(name, path, words[1], NULL);
  if (is(way, "execle")) execle(path, path, words[1], NULL, environ);
  if (is(way, "fexecve")) fexecve(open(path, O_PATH | O_CLOEXEC), words, environ);
  if (is(way, "execveat"))
    execveat(open("/", O_PATH | O_CLOEXEC), path + strlen("/"), words, environ, 0);
}

static int through_pipe(const char *command) {
  FILE *pipe = popen(command, "r");
  EXPECT(pipe);
  for (int byte; (byte = getc(pipe)) != EOF;) putchar(byte);
  return pclose(pipe);
}

static int start(const char *way, char **words) {
  char command[4096];
  snprintf(command, sizeof command, "%s %s", words[0], words[1]);
  if (is(way, "system")) return system(command);
  if (is(way, "popen")) return through_pipe(command);
  static volatile int error;
  pid_t child;
  if (is(way, "posix_spawn")) {
    error = posix_spawn(&child, words[0], NULL, NULL, words, environ);
  } else if (is(way, "posix_spawnp")) {
    error = posix_spawnp(&child, basename(words[0]), NULL, NULL, words, environ);
  } else if ((child = vfork()) == 0) { // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    exec(way, words);
    error = errno;
    _exit(1);
  }
  if (error) printf("%s\n", strerror(error));
  int status = 0;
  if (!error) EXPECT(waitpid(child, &status, 0) == child);
  return status;
}

int main(int count, char **arguments) {
  EXPECT(count == 5);
  parent = getpid();
  change(arguments[2]);
  int status = start(arguments[1], arguments + 3);
  EXPECT(WIFEXITED(status));
  return WEXITSTATUS(status);
}
