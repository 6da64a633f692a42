/* The collector's hold on the memory of an arena. Only the header and the rings in use are mapped,
 * and only the pages that a process has written take up memory. */
#ifndef RECORDING_COLLECTOR_SHARED_MEMORY_H
#define RECORDING_COLLECTOR_SHARED_MEMORY_H

#include "protocol/stream/arena.h"

struct shared_memory {
  int descriptor;
  struct arena *arena;
  size_t ring_capacity; /* our own copy: any process can change the arena's */
  size_t slot_count;    /* fewer than ARENA_SLOTS under a limit on the size of files */
  char path[64];        /* by which other processes open it */
};

/* Makes an arena with no options. Call shared_memory_destroy whatever the outcome. */
vmscope_status shared_memory_create(struct shared_memory *memory, size_t ring_capacity);
void shared_memory_destroy(struct shared_memory *memory);

vmscope_status shared_memory_map_ring(struct shared_memory *memory, size_t slot, struct ring *ring);
void shared_memory_unmap_ring(const struct ring *ring);

/* Gives the ring's pages back to the system, and the slot to the next process. */
void shared_memory_free_slot(struct shared_memory *memory, size_t slot);

#endif
