#include "vm-plugin/output/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static struct arena *arena;
static ino_t collector_namespace;
static uint64_t collector_cost;

static bool is_collector_alive(void) {
  return kill((pid_t)arena->collector_pid, 0) == 0 || errno != ESRCH;
}

/* Returns 0 if it cannot be told. */
static ino_t pid_namespace(const char *process) {
  char path[64];
  struct stat link;
  (void)snprintf(path, sizeof path, "/proc/%s/ns/pid", process);
  return stat(path, &link) == 0 ? link.st_ino : 0;
}

/* The collector and its processes watch each other by pid. */
static bool shares_pids_with_collector(void) {
  ino_t own = pid_namespace("self");
  return !own || !collector_namespace || own == collector_namespace;
}

void shared_attach(void) {
  const char *path = secure_getenv(ARENA_VARIABLE);
  struct stat file;
  /* The variable can outlive its collector, so the path may lead anywhere: look before opening. */
  if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode) ||
      file.st_size <= ARENA_HEADER_SPACE || (uint64_t)file.st_size > ARENA_SIZE)
    return;
  int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) return;
  struct arena *mapped =
      mmap(NULL, ARENA_HEADER_SPACE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  if (mapped == MAP_FAILED) return;
  if (mapped->magic != ARENA_MAGIC) {
    munmap(mapped, ARENA_HEADER_SPACE);
    return;
  }
  madvise(mapped, ARENA_HEADER_SPACE, MADV_DONTDUMP);
  arena = mapped;
  char collector[16];
  (void)snprintf(collector, sizeof collector, "%u", arena->collector_pid);
  collector_namespace = pid_namespace(collector);
  collector_cost = arena->collector_cost;
}

const struct arena *shared_arena(void) {
  return arena && !arena->finished && is_collector_alive() ? arena : NULL;
}

/* With an old size of 0, mremap maps the same shared file again, at any length. */
static char *map_ring(size_t slot, size_t capacity) {
  size_t offset = arena_ring_offset(slot);
  char *whole = mremap(arena, 0, offset + capacity, MREMAP_MAYMOVE);
  if (whole == MAP_FAILED) return NULL;
  munmap(whole, offset);
  return whole + offset;
}

bool shared_claim(struct sink *sink) {
  if (!shared_arena()) return false;
  size_t capacity = arena->ring_capacity;
  if (capacity < RING_LEAST_CAPACITY || capacity > ARENA_RING_SPACE || capacity & (capacity - 1))
    return false;
  uint32_t slots = shares_pids_with_collector() ? ARENA_SLOTS : 0;
  for (uint32_t index = 0; index < slots; index++) {
    struct arena_slot *slot = &arena->slots[index];
    uint32_t state = SLOT_FREE;
    if (!atomic_compare_exchange_strong(&slot->state, &state, SLOT_CLAIMED)) continue;
    char *data = map_ring(index, capacity);
    if (!data) {
      slot->state = SLOT_FREE;
      break;
    }
    uint32_t used = arena->slots_used;
    while (used <= index && !atomic_compare_exchange_weak(&arena->slots_used, &used, index + 1)) {
    }
    sink->ring = (struct ring){&slot->positions, data, capacity};
    sink->totals = &slot->totals;
    slot->pid = (uint32_t)getpid();
    slot->state = SLOT_OPEN;
    return true;
  }
  arena->turned_away++;
  return false;
}

void shared_leave(struct sink *sink) {
  if (sink->ring.data) munmap(sink->ring.data, sink->ring.capacity);
  sink->ring.data = NULL;
}

uint64_t shared_take_collector_cost(void) {
  if (!arena) return 0;
  uint64_t before = collector_cost;
  collector_cost = arena->collector_cost;
  uint32_t processes = 0;
  for (uint32_t i = 0; i < arena->slots_used && i < ARENA_SLOTS; i++)
    processes += arena->slots[i].state == SLOT_OPEN;
  return collector_cost > before && processes ? (collector_cost - before) / processes : 0;
}
