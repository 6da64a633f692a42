#include "vm-plugin/hosts/cpython/shutdown.h"

#include "protocol/base/clock.h"
#include "vm-plugin/kit/patch.h"

#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#define LONGEST_WAIT (2 * SECOND) /* a debugger may have stopped the reader */

static int unmap(void *address, size_t size) {
  static _Atomic uint64_t deadline;
  if (*(const volatile uint64_t *)cpython.finalizing) {
    atomic_thread_fence(memory_order_seq_cst); /* with the count's rise in shutdown_hold */
    if (cpython_readers && !deadline) deadline = clock_now() + LONGEST_WAIT;
    while (cpython_readers && clock_now() < deadline) sched_yield();
  }
  return munmap(address, size);
}

static void forget_readers(void) { cpython_readers = 0; }

/* Not from `upkeep`, whose lock a fork takes while it holds that of the fork handlers. */
__attribute__((constructor)) static void on_load(void) {
  pthread_atfork(NULL, NULL, forget_readers);
}

void cpython_guard_shutdown(const struct runtime_library *library) {
  patch_import(library, "munmap", unmap);
}
