/* The functions of the C library that start a program. Each goes through launch_program, which says
 * why. The library's own calls among them do not pass the loader, so all must be overridden. */
#include "vm-plugin/libc/entry/override.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <paths.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not by `close`, at which a thread can be cancelled. */
static void close_handed_over(const int *descriptor) {
  int saved_errno = errno;
  if (*descriptor >= 0) syscall(SYS_close, *descriptor);
  errno = saved_errno;
}

#define HANDED_OVER __attribute__((cleanup(close_handed_over), unused)) int

static int guard(const struct launch *launch) {
  if (!launch->path) return launch->start(launch, launch->environment);
  HANDED_OVER descriptor = -1;
  return recorder()->launch(launch, &descriptor);
}

/* ---- exec by path ---- */

static int start_by_path(const struct launch *launch, char *const *environment) {
  return (launch->searches ? NEXT(execvpe) : NEXT(execve))(launch->path, launch->arguments,
                                                           environment);
}

static int exec(const char *path, bool searches, char *const *arguments, char *const *environment) {
  return guard(&(struct launch){path, searches, arguments, environment, .start = start_by_path});
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
  return exec(path, false, arguments, environment);
}

EXPORTED int execvpe(const char *path, char *const arguments[], char *const environment[]) {
  return exec(path, true, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[]) {
  return exec(path, false, arguments, environ);
}

EXPORTED int execvp(const char *path, char *const arguments[]) {
  return exec(path, true, arguments, environ);
}

static int exec_list(const char *path, bool searches, bool has_environment, const char *first,
                     va_list rest) {
  size_t count = 0;
  va_list again;
  va_copy(again, rest);
  for (const char *word = first; word; word = va_arg(again, const char *)) count++;
  va_end(again);
  char **arguments = alloca((count + 1) * sizeof *arguments);
  arguments[0] = (char *)first;
  for (size_t i = 1; i <= count; i++) arguments[i] = va_arg(rest, char *);
  return exec(path, searches, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(name, searches, has_environment)                                                 \
  EXPORTED int name(const char *path, const char *first, ...) {                                    \
    va_list rest;                                                                                  \
    va_start(rest, first);                                                                         \
    int result = exec_list(path, searches, has_environment, first, rest);                          \
    va_end(rest);                                                                                  \
    return result;                                                                                 \
  }

EXEC_LIST(execl, false, false)
EXEC_LIST(execlp, true, false)
EXEC_LIST(execle, false, true)

/* ---- exec by descriptor ---- */

struct place {
  int descriptor;
  const char *path;
  int flags;
  bool is_fexecve;
};

static int start_at_place(const struct launch *launch, char *const *environment) {
  const struct place *place = launch->context;
  if (place->is_fexecve) return NEXT(fexecve)(place->descriptor, launch->arguments, environment);
  return NEXT(execveat)(place->descriptor, place->path, launch->arguments, environment,
                        place->flags);
}

static int exec_at(struct place place, char *const *arguments, char *const *environment) {
  struct launch launch = {place.path,  false,          arguments,
                          environment, start_at_place, .context = &place};
  if (place.path && *place.path != '/' && place.descriptor != AT_FDCWD) {
    size_t size = sizeof LAUNCH_DESCRIPTORS "-2147483648/" + strnlen(place.path, PATH_MAX);
    char *path = alloca(size);
    (void)snprintf(path, size, LAUNCH_DESCRIPTORS "%d%s%s", place.descriptor,
                   *place.path ? "/" : "", place.path);
    launch.path = path;
  }
  return guard(&launch);
}

EXPORTED int fexecve(int descriptor, char *const arguments[], char *const environment[]) {
  return exec_at((struct place){descriptor, "", 0, true}, arguments, environment);
}

EXPORTED int execveat(int descriptor, const char *path, char *const arguments[],
                      char *const environment[], int flags) {
  return exec_at((struct place){descriptor, path, flags, false}, arguments, environment);
}

/* ---- posix_spawn ---- */

struct spawn {
  pid_t *pid;
  const posix_spawn_file_actions_t *actions;
  const posix_spawnattr_t *attributes;
};

static int start_spawn(const struct launch *launch, char *const *environment) {
  const struct spawn *spawn = launch->context;
  __typeof__(posix_spawn) *real = launch->searches ? NEXT(posix_spawnp) : NEXT(posix_spawn);
  return real(spawn->pid, launch->path, spawn->actions, spawn->attributes, launch->arguments,
              environment);
}

#define SPAWN(name, searches)                                                                      \
  EXPORTED int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,       \
                    const posix_spawnattr_t *attributes, char *const arguments[],                  \
                    char *const environment[]) {                                                   \
    struct spawn spawn = {pid, actions, attributes};                                               \
    return guard(                                                                                  \
        &(struct launch){path, searches, arguments, environment, start_spawn, .context = &spawn}); \
  }

SPAWN(posix_spawn, false) // NOLINT(readability-non-const-parameter)
SPAWN(posix_spawnp, true) // NOLINT(readability-non-const-parameter)

/* Leaves open the numbers at which the program will look for the arena, unless they are in use for
 * something else. Python's subprocess asks for this, from 3.13 on. */
EXPORTED int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t *actions,
                                                      int from) {
  int saved_errno = errno, first = recorder()->first_handover_place(), error = 0;
  bool spares = first >= 0 && from >= 0 && from < first + LAUNCH_HANDOVER_PLACES;
  for (; spares && !error && from < first + LAUNCH_HANDOVER_PLACES; from++)
    if (from < first || recorder()->is_foreign_descriptor(from))
      error = posix_spawn_file_actions_addclose(actions, from);
  errno = saved_errno;
  if (error || (spares && from >= getdtablesize())) return error;
  return NEXT(posix_spawn_file_actions_addclosefrom_np)(actions, from);
}

/* ---- Through the shell ---- */

/* These take no environment, so the caller's own must lose our libraries. That is for good, since
 * another thread may be about to start a shell too. Other threads may also be reading the old
 * array, so it is replaced whole and never freed. */
static int adopt_environment(const struct launch *launch, char *const *environment) {
  if (environment == launch->environment) return 0;
  size_t count = 0, size = sizeof *environment;
  for (; environment[count]; count++) size += sizeof *environment + strlen(environment[count]) + 1;
  char **copy = malloc(size);
  if (!copy) return 0;
  char *text = (char *)(copy + count + 1);
  for (size_t i = 0; i < count; i++) {
    copy[i] = text;
    text = stpcpy(text, environment[i]) + 1;
  }
  copy[count] = NULL;
  environ = copy;
  return 0;
}

static int guard_shell(void) {
  int descriptor = -1;
  recorder()->launch(
      &(struct launch){.path = _PATH_BSHELL, .environment = environ, .start = adopt_environment},
      &descriptor);
  return descriptor;
}

EXPORTED int system(const char *command) {
  HANDED_OVER descriptor = guard_shell();
  return NEXT(system)(command);
}

EXPORTED FILE *popen(const char *command, const char *mode) {
  HANDED_OVER descriptor = guard_shell();
  return NEXT(popen)(command, mode);
}
