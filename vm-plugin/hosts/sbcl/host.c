/* The SBCL host. It runs no Lisp code and changes nothing in the heap, so it needs no way into the
 * VM, and works alike on the sbcl command, a saved core and an executable. docs/lisp.md tells how.
 */
#include "vm-plugin/kit/host.h"
#include "protocol/base/clock.h"
#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/hosts/sbcl/reports.h"
#include "vm-plugin/hosts/sbcl/stack.h"

#include <pthread.h>
#include <unistd.h>

#define UNKNOWN_LAYOUT "sbcl layout"
#define START_UP (100 * MILLISECOND) /* of CPU time; by then Lisp has its table of packages */

static uint64_t loaded_at;

/* A Lisp thread's signal stack lies a little above its own stack, in one piece of memory. A C
 * thread that calls back into Lisp gets such a piece too, of which it does not use the stack, and
 * it still has the signal stack when the piece has been freed. */
static bool is_sound_signal_stack(const stack_t *stack) {
  uint64_t distance = (uintptr_t)stack->ss_sp - (uintptr_t)pthread_self();
  return gettid() == getpid() || distance < sbcl_thread_size();
}

/* Before the recorder's own constructor, which may start sampling. SBCL interrupts its threads with
 * SIGURG. */
__attribute__((constructor(102))) static void on_load(void) {
  if (!sbcl_find()) return;
  loaded_at = clock_now();
  host_avoid_sigurg();
  host_check_signal_stacks(is_sound_signal_stack);
}

static void check_layout(bool is_last) {
  static bool is_known, has_told;
  struct memory memory;
  memory_begin(&memory, NULL);
  if (is_known) return;
  is_known = heap_is_known(&memory);
  if (is_known) reports_add_routines(&memory, loaded_at);
  bool should_tell = !is_known && (!sbcl.is_complete || *sbcl.threads) &&
                     clock_read(CLOCK_PROCESS_CPUTIME_ID) > (is_last ? START_UP / 5 : START_UP);
  if (should_tell != has_told)
    report_note(UNKNOWN_LAYOUT,
                should_tell
                    ? "This SBCL does not lay out its heap as vmscope expects, so Lisp code "
                      "has only addresses. That takes SBCL 2.2.9 or later, built with "
                      "threads and an immobile space, as it is by default."
                    : "");
  has_told = should_tell;
}

static void upkeep(bool is_last) {
  static bool is_described;
  if (!sbcl.is_present) return;
  if (!is_described) sbcl_describe();
  is_described = true;
  check_layout(is_last);
  reports_catch_up();
}

const struct host sbcl_host = {"sbcl", .upkeep = upkeep, .visit = lisp_stack_visit,
                               .recover = lisp_stack_recover, .finish = lisp_stack_finish};
HOST(sbcl_host);
