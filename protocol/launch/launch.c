#include "protocol/launch/launch.h"

#include "protocol/base/hash.h"
#include "protocol/launch/program.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
#define ASAN_OPTIONS "ASAN_OPTIONS="

/* Leads to the root folder, but only for glibc's loader, which expands $LIB. That of musl finds
 * nothing there and says nothing, where it would end the program over our libraries. */
#define GLIBC_ONLY "/$LIB/../../.."

/* ---- The environment ---- */

static bool has_prefix(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Of several values the loader takes the last. Returns "" if there is none. */
static const char *value_of(char *const *environment, const char *prefix) {
  const char *value = "";
  for (; environment && *environment; environment++)
    if (has_prefix(*environment, prefix)) value = *environment + strlen(prefix);
  return value;
}

/* Takes the next entry of LD_PRELOAD, which is empty at the end. */
static struct text take_entry(const char **list) {
  *list += strspn(*list, LAUNCH_SEPARATORS);
  struct text entry = {*list, strcspn(*list, LAUNCH_SEPARATORS)};
  *list += entry.size;
  return entry;
}

static bool contains(struct text text, const char *part) {
  return memmem(text.data, text.size, part, strlen(part));
}

bool launch_is_our_library(struct text entry) {
  return contains(entry, "/" LAUNCH_RECORDER) || contains(entry, "/" LAUNCH_HOSTS "/");
}

/* With `variable` in place of those that begin with `prefix`, or without any if it is no longer
 * than that. */
static int start_with(const struct launch *launch, const char *prefix, char *variable) {
  size_t count = 0;
  while (launch->environment[count]) count++;
  char **environment = alloca((count + 2) * sizeof *environment), **end = environment;
  for (size_t i = 0; i < count; i++)
    if (!has_prefix(launch->environment[i], prefix)) *end++ = launch->environment[i];
  if (variable[strlen(prefix)]) *end++ = variable;
  *end = NULL;
  return launch->start(launch, environment);
}

/* Each of our libraries gets `prefix` before its path, or is left out if that is NULL. */
static int start_with_libraries(const struct launch *launch, const char *preload,
                                const char *prefix) {
  size_t room = sizeof PRELOAD + strlen(preload);
  for (const char *list = preload; prefix && take_entry(&list).size;) room += strlen(prefix);
  char *variable = alloca(room);
  char *value = stpcpy(variable, PRELOAD), *end = value;
  for (struct text entry; (entry = take_entry(&preload)).size;) {
    bool is_ours = launch_is_our_library(entry);
    if (is_ours && !prefix) continue;
    if (end != value) *end++ = ':';
    if (is_ours && *entry.data == '/' && !text_has_prefix(entry, prefix)) end = stpcpy(end, prefix);
    end = mempcpy(end, entry.data, entry.size);
  }
  *end = 0;
  return start_with(launch, PRELOAD, variable);
}

/* For a program whose own default options displace those of our entry module. */
static int start_with_asan_option(const struct launch *launch) {
  const char *options = value_of(launch->environment, ASAN_OPTIONS);
  if (strstr(options, LAUNCH_ASAN_OPTION)) return launch->start(launch, launch->environment);
  char *variable = alloca(sizeof ASAN_OPTIONS LAUNCH_ASAN_OPTION ":" + strlen(options));
  stpcpy(stpcpy(variable, ASAN_OPTIONS LAUNCH_ASAN_OPTION ":"), options);
  return start_with(launch, ASAN_OPTIONS, variable);
}

/* ---- What the program will be able to open ---- */

/* access leaves out the capabilities that exec takes from a process that has changed its user. Only
 * open asks a sandbox such as Landlock, whose rules are for whole folders. */
static bool can_read(struct text entry, bool asks_sandbox) {
  if (entry.size >= PATH_MAX) return false;
  const char *path = strndupa(entry.data, entry.size);
  if (has_prefix(path, GLIBC_ONLY)) path += strlen(GLIBC_ONLY);
  if (access(path, R_OK) != 0) return false;
  if (!asks_sandbox) return true;
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return errno == EMFILE;
  close(descriptor);
  return true;
}

static enum obstacle check_libraries(const char *preload) {
  size_t count = 0;
  for (struct text entry; (entry = take_entry(&preload)).size;)
    if (launch_is_our_library(entry) && !can_read(entry, count++ == 0)) return OBSTACLE_LIBRARIES;
  return count ? OBSTACLE_NONE : OBSTACLE_ENVIRONMENT;
}

bool launch_can_open_arena(const char *path) {
  struct stat file;
  return access(path, R_OK | W_OK) == 0 && stat(path, &file) == 0 && arena_may_be(&file);
}

static enum obstacle choose_cause(const struct launch *launch, struct program program,
                                  enum obstacle of_libraries) {
  const char *arena = value_of(launch->environment, ARENA_VARIABLE "=");
  if (program.obstacle) return program.obstacle;
  if (getuid() != geteuid() || getgid() != getegid()) return OBSTACLE_PRIVILEGED;
  if (!*arena) return OBSTACLE_ENVIRONMENT;
  if (launch_can_open_arena(arena)) return of_libraries;
  if (!launch->hand_over || (*launch->handed_over = launch->hand_over()) < 0) return OBSTACLE_ARENA;
  if (of_libraries)
    fcntl(*launch->handed_over, F_SETFD, FD_CLOEXEC); /* no recorder would close it */
  return of_libraries;
}

/* ---- Starting ---- */

static struct missed_program *find_entry(struct missed_program *entries, const char *name) {
  size_t size = strnlen(name, LAUNCHES_NAME_SIZE - 1);
  uint64_t key = hash_bytes(0, name, size) | 1;
  for (struct missed_program *entry = entries; entry < entries + LAUNCHES_NAMES; entry++) {
    uint64_t found = 0;
    if (atomic_compare_exchange_strong(&entry->key, &found, key)) memcpy(entry->name, name, size);
    if (!found || found == key) return entry;
  }
  return &entries[LAUNCHES_NAMES];
}

/* A program that is started by its descriptor has only the name in its arguments. */
static const char *name_of(const struct launch *launch) {
  bool has_name = launch->arguments && *launch->arguments;
  return basename(has_prefix(launch->path, LAUNCH_DESCRIPTORS) && has_name ? *launch->arguments
                                                                           : launch->path);
}

bool launch_is_sampled_from_outside(struct launches *launches) {
  return launches->has_watched &&
         program_inspect("/proc/self/exe", launches).obstacle == OBSTACLE_GO;
}

struct missed_program *launch_count_filtered(struct launches *launches, enum obstacle obstacle,
                                             const char *name) {
  if (!launches) return NULL;
  launches->fatal_call = sandbox_fatal().needed;
  struct missed_program *missed = find_entry(launches->missed[obstacle], name);
  missed->count++;
  return missed;
}

/* Makes no system call of its own. */
static int start_without_us(const struct launch *launch, struct launches *launches) {
  const char *preload = value_of(launch->environment, PRELOAD);
  struct missed_program *missed = launch_count_filtered(launches, OBSTACLE_FILTER, name_of(launch));
  int result = *preload ? start_with_libraries(launch, preload, NULL)
                        : launch->start(launch, launch->environment);
  if (missed && result) missed->count--;
  return result;
}

int launch_program(const struct launch *launch, struct arena *arena) {
  struct launches *launches = arena ? &arena->launches : NULL;
  if (sandbox_keeps_us_out()) return start_without_us(launch, launches);
  int saved_errno = errno, cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); /* exec is no cancellation point */
  const char *path = launch->path, *preload = value_of(launch->environment, PRELOAD);
  if (launch->searches) {
    char *found = alloca(program_search_size(path));
    path = program_search(path, found);
  }
  struct program program = program_inspect(path, launches);
  enum obstacle of_libraries = check_libraries(preload);
  enum obstacle cause = choose_cause(launch, program, of_libraries);
  if (arena && cause == OBSTACLE_ARENA && arena->questions.is_stalled) cause = OBSTACLE_STALLED;
  if (arena && obstacle_leads_outside(cause) && ask_for_watch(&arena->questions))
    cause = OBSTACLE_NONE;
  const char *name = *program.interpreter ? basename(program.interpreter) : name_of(launch);
  struct missed_program *missed =
      cause && launches ? find_entry(launches->missed[cause], name) : NULL;
  if (missed) missed->count++;
  pthread_setcancelstate(cancel_state, NULL);
  errno = saved_errno;

  /* A static or Go program keeps our variables for the programs that it starts, but checks none. */
  int result;
  if (of_libraries == OBSTACLE_LIBRARIES || (!of_libraries && program.is_foreign))
    result = start_with_libraries(launch, preload, NULL);
  else if (!of_libraries && program.has_asan_options)
    result = start_with_asan_option(launch);
  else if (!of_libraries && obstacle_leads_outside(program.obstacle) && access("/lib", X_OK) == 0)
    result = start_with_libraries(launch, preload, GLIBC_ONLY);
  else
    result = launch->start(launch, launch->environment);
  if (missed && result) missed->count--;
  return result;
}
