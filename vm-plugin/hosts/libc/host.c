/* The C library is host to every program. Under `vmscope run`, the sampler thread steps aside while
 * the program changes its user, its capabilities or its namespaces.
 *
 * glibc repeats a change of user in every thread, and aborts if one lacks the capability that the
 * caller has. Namespaces can only be changed by a process with one thread. And the thread that
 * starts afterwards has no more rights than the program has left itself. */
#include "vm-plugin/host.h"

#include "protocol/primitives/recording.h"
#include "vm-plugin/hosts/libc/entry.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/sampler/sampler.h"

#include <errno.h>

static bool step_aside(void) {
  if (!sampler_options() || !output_is_ours()) return false;
  int saved_errno = errno;
  recording_enter();
  bool was_sampling = sampler_step_aside();
  recording_leave();
  errno = saved_errno;
  return was_sampling;
}

static void step_back(void) {
  int saved_errno = errno;
  recording_enter();
  if (!sampler_options()) sampler_step_back();
  recording_leave();
  errno = saved_errno;
}

static const struct libc_entry entry = {step_aside, step_back};
static const struct host libc_host = {"libc", .entry = &entry};
HOST(libc_host);
