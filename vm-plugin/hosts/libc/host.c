/* The C library is host to every program. Under `vmscope run`, our threads step aside while
 * the program changes its user, its capabilities or its namespaces.
 *
 * glibc repeats a change of user in every thread, and aborts if one lacks the capability that the
 * caller has. Namespaces can only be changed by a process with one thread. And the thread that
 * starts afterwards has no more rights than the program has left itself. */
#include "vm-plugin/host.h"

#include "vm-plugin/control.h"
#include "vm-plugin/hosts/libc/entry.h"
#include "vm-plugin/output/shared.h"

#include <errno.h>

static bool step_aside(void) {
  int saved_errno = errno;
  bool has_stepped_aside = control_step_aside();
  errno = saved_errno;
  return has_stepped_aside;
}

static void step_back(void) {
  int saved_errno = errno;
  control_step_back();
  errno = saved_errno;
}

/* Kept, since a process in a new pid namespace cannot see that the collector lives. */
static struct launches *launches;

static void preload(char **arguments) {
  (void)arguments;
  struct arena *arena = shared_arena_of(SINK_SHARED);
  if (arena) launches = &arena->launches;
}

static int launch(const struct launch *program) { return launch_program(program, launches); }

static const struct libc_entry entry = {step_aside, step_back, launch};
static const struct host libc_host = {"libc", .entry = &entry, .preload = preload};
HOST(libc_host);
