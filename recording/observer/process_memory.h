/* Reading the memory of a running process, which takes more rights than perf events do. */
#ifndef RECORDING_OBSERVER_PROCESS_MEMORY_H
#define RECORDING_OBSERVER_PROCESS_MEMORY_H

#include "recording/observer/address_space.h"

/* Start from {.pid}. */
struct process_memory {
  pid_t pid;
  bool is_forbidden; /* a read has shown that */
  bool has_sought_streams;
  uint64_t streams; /* the address of glibc's list of them, or 0 */
};

/* All or nothing. */
bool process_memory_read(struct process_memory *memory, uint64_t address, void *bytes, size_t size);

/* As a code_maps_client's `add_unwritten`: Node keeps the end of its jitdump, which names its
 * hottest code, in a buffer of stdio. */
void process_memory_add_unwritten(struct process_memory *memory, const struct address_space *space,
                                  struct stat *file, struct buffer *bytes);

#endif
