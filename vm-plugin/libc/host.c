/* The C library is host to every program. Under `vmscope run`, entry/ overrides those of its
 * functions that start threads and programs, and those in signals.h.
 *
 * Our threads are also suspended, that is ended and started again, while the program changes its
 * user, its capabilities or its namespaces.
 *
 * glibc repeats a change of user in every thread, and aborts if one lacks the capability that the
 * caller has. Namespaces can only be changed by a process with one thread. And the thread that
 * starts afterwards has no more rights than the program has left itself. */
#include "vm-plugin/stack/host.h"

#include "vm-plugin/control/control.h"
#include "vm-plugin/libc/entry.h"
#include "vm-plugin/libc/signals.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/triggers.h"

#include <errno.h>

static bool suspend(void) {
  int saved_errno = errno;
  bool is_suspended = control_suspend();
  errno = saved_errno;
  return is_suspended;
}

static void resume(void) {
  int saved_errno = errno;
  control_resume();
  errno = saved_errno;
}

/* Kept, since a process in a new pid namespace cannot see that the collector lives. */
static struct launches *launches;

static void preload(char **arguments) {
  (void)arguments;
  struct arena *arena = shared_arena_of(SINK_SHARED);
  if (arena) launches = &arena->launches;
}

static int launch(const struct launch *program) {
  signal_before_exec();
  return launch_program(program, launches);
}

extern const char vmscope_threads_register __attribute__((weak, visibility("default")));

/* Before the recorder's own constructor, which may start sampling. */
__attribute__((constructor(102))) static void on_load(void) {
  if (&vmscope_threads_register) triggers_expect_threads();
}

static bool expect_thread(void) {
  if (own_thread_is_being_made() || !sampler_options() || !output_is_ours()) return false;
  triggers_announce_creator();
  return true;
}

static void register_thread(void) {
  triggers_register_caller(true);
  errno = 0;
}

static const struct libc_entry entry = {suspend,
                                        resume,
                                        launch,
                                        expect_thread,
                                        register_thread,
                                        signals_set_action,
                                        signals_set_handler,
                                        signals_set_stack,
                                        signals_leave_ours_out};
static const struct host libc_host = {"libc", .entry = &entry, .preload = preload};
HOST(libc_host);
