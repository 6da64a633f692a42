/* The SBCL host. It runs no Lisp code and changes nothing in the heap, so it needs no way into the
 * VM, and works alike on the sbcl command, a saved core and an executable. docs/lisp.md tells how.
 */
#include "protocol/base/clock.h"
#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/hosts/sbcl/reports.h"
#include "vm-plugin/hosts/sbcl/stack.h"
#include "vm-plugin/output/standing.h"
#include "vm-plugin/sampler/signal_choice.h"

#define UNKNOWN_LAYOUT "sbcl layout"
#define START_UP (100 * MILLISECOND) /* of CPU time; by then Lisp has its table of packages */

static uint64_t loaded_at;

/* Before the recorder's own constructor, which may start sampling.
 *
 * SBCL interrupts its threads with SIGURG. And its signal stacks will not do: a thread that stops
 * for a collection there ends the process, and a C thread that has called back into Lisp keeps one
 * that has been freed. */
__attribute__((constructor(102))) static void on_load(void) {
  if (!runtime_find()) return;
  loaded_at = clock_now();
  signal_keep_off(KEEP_OFF_SIGURG | KEEP_OFF_SIGNAL_STACKS);
}

static void check_layout(bool is_last) {
  static bool is_known, has_told;
  struct memory memory;
  memory_begin(&memory, NULL);
  if (is_known) return;
  is_known = heap_is_known(&memory);
  if (is_known) reports_add_routines(&memory, loaded_at);
  bool should_tell = !is_known && (!runtime.is_complete || *runtime.threads) &&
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
  if (!runtime.is_present) return;
  if (!is_described) runtime_describe();
  is_described = true;
  check_layout(is_last);
  reports_catch_up();
}

const struct host sbcl_host = {"sbcl", .upkeep = upkeep, .visit = lisp_stack_visit,
                               .recover = lisp_stack_recover, .finish = lisp_stack_finish};
HOST(sbcl_host);
