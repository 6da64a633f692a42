/* As CPython shuts down, it unmaps the frames of daemon threads, even of one that is running C code
 * and is being sampled. So a sample that begins after the runtime has said that it is finalizing
 * reads only the finalizing thread's state, and the unmapping waits for those that began before. */
#pragma once

#include "vm-plugin/hosts/cpython/layout.h"

/* How many samples may be reading any state. */
extern _Atomic uint32_t cpython_readers;

/* In the signal handler. Returns the state of the thread that is finalizing; or else 0, and then
 * shutdown_release must follow. */
static inline uint64_t shutdown_hold(struct memory *memory) {
  cpython_readers++;
  uint64_t finalizer = memory_u64(memory, cpython.finalizing);
  if (finalizer) cpython_readers--;
  return finalizer;
}

static inline void shutdown_release(void) { cpython_readers--; }

/* Has the library's munmap wait. */
void cpython_guard_shutdown(const struct runtime_library *library);
