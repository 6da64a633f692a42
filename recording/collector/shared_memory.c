#include "recording/collector/shared_memory.h"

#include "protocol/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

static vmscope_status refused(void) {
  return error_set(VMSCOPE_SYSTEM, "cannot set up shared memory: %s", strerror(errno));
}

/* `ulimit -f` applies to a memfd too. Stretches it as far as allowed, and makes do with that. */
static vmscope_status give_size(struct shared_memory *memory) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return refused();
  if (limit.rlim_max < ARENA_HEADER_SPACE + memory->ring_capacity)
    return error_set(VMSCOPE_SYSTEM, "the limit on the size of files (ulimit -f) leaves no room "
                                     "for the buffer of samples");
  uint64_t size = limit.rlim_max < ARENA_SIZE ? limit.rlim_max : ARENA_SIZE;
  memory->slot_count = (size - ARENA_HEADER_SPACE - memory->ring_capacity) / ARENA_RING_SPACE + 1;

  (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
  vmscope_status status = ftruncate(memory->descriptor, (off_t)size) ? refused() : VMSCOPE_OK;
  (void)setrlimit(RLIMIT_FSIZE, &limit);
  return status;
}

/* /proc may number us differently from getpid, if it belongs to another pid namespace. */
static vmscope_status give_path(struct shared_memory *memory) {
  char self[16] = "";
  if (readlink("/proc/self", self, sizeof self - 1) < 0)
    return error_set(VMSCOPE_SYSTEM, "cannot read /proc/self: %s", strerror(errno));
  (void)snprintf(memory->path, sizeof memory->path, "/proc/%s/fd/%d", self, memory->descriptor);
  return VMSCOPE_OK;
}

static void *map(const struct shared_memory *memory, uint64_t offset, size_t size) {
  void *start =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->descriptor, (off_t)offset);
  if (start == MAP_FAILED) return NULL;
  madvise(start, size, MADV_DONTFORK); /* a viewer's children would keep the memory alive */
  return start;
}

vmscope_status shared_memory_create(struct shared_memory *memory, size_t ring_capacity) {
  *memory = (struct shared_memory){.descriptor = -1, .ring_capacity = ring_capacity};
  if (ring_capacity < RING_LEAST_CAPACITY || ring_capacity > ARENA_RING_SPACE ||
      ring_capacity & (ring_capacity - 1))
    return error_set(VMSCOPE_INVALID, "the buffer's size must be a power of two from %dK to %dM",
                     RING_LEAST_CAPACITY >> 10, ARENA_RING_SPACE >> 20);
  memory->descriptor = memfd_create("vmscope", MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (memory->descriptor < 0) return refused();
  vmscope_status status = give_size(memory);
  if (!status) status = give_path(memory);
  if (status) return status;
  /* A process that could shrink it could kill us with SIGBUS. */
  if (fcntl(memory->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0)
    return refused();
  memory->arena = map(memory, 0, ARENA_HEADER_SPACE);
  if (!memory->arena) return refused();

  memory->arena->magic = ARENA_MAGIC;
  memory->arena->collector_pid = (uint32_t)getpid();
  memory->arena->ring_capacity = (uint32_t)ring_capacity;
  for (size_t slot = memory->slot_count; slot < ARENA_SLOTS; slot++)
    memory->arena->slots[slot].state = SLOT_CLAIMED;
  return VMSCOPE_OK;
}

void shared_memory_destroy(struct shared_memory *memory) {
  if (memory->arena) munmap(memory->arena, ARENA_HEADER_SPACE);
  if (memory->descriptor >= 0) close(memory->descriptor);
}

vmscope_status shared_memory_map_ring(struct shared_memory *memory, size_t slot,
                                      struct ring *ring) {
  char *data = map(memory, arena_ring_offset(slot), memory->ring_capacity);
  if (!data) return refused();
  *ring = (struct ring){&memory->arena->slots[slot].positions, data, memory->ring_capacity};
  return VMSCOPE_OK;
}

void shared_memory_unmap_ring(const struct ring *ring) {
  if (ring->data) munmap(ring->data, ring->capacity);
}

void shared_memory_free_slot(struct shared_memory *memory, size_t slot) {
  struct arena_slot *shared = &memory->arena->slots[slot];
  bool zeroed = fallocate(memory->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                          (off_t)arena_ring_offset(slot), (off_t)memory->ring_capacity) == 0;
  shared->pid = 0;
  memset(&shared->totals, 0, sizeof shared->totals);
  memset(&shared->positions, 0, sizeof shared->positions);
  shared->state = zeroed ? SLOT_FREE : SLOT_CLAIMED;
}
