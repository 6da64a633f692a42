#include "vm-plugin/output/shared.h"

#include "protocol/base/error.h"
#include "protocol/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* A signal handler in another thread may still be writing when a client goes. So these addresses
 * are never unmapped: they hold blank memory until the next client's takes its place. */
struct link {
  struct arena *arena;
  char *ring;
  _Atomic bool is_joined;
  uint64_t size;
  pid_t collector;
  ino_t collector_namespace;
  uint64_t collector_cost;
};

static struct link links[SINK_LOCAL];

static void *blank(void *at, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void *start = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

/* Returns 0 if it cannot be told. */
static ino_t pid_namespace(const char *process) {
  char path[64];
  struct stat link;
  (void)snprintf(path, sizeof path, "/proc/%s/ns/pid", process);
  return stat(path, &link) == 0 ? link.st_ino : 0;
}

/* The collector and its processes watch each other by pid. */
static bool shares_pids_with_collector(const struct link *link) {
  ino_t own = pid_namespace("self");
  return !own || !link->collector_namespace || own == link->collector_namespace;
}

static bool may_be_arena(const struct stat *file) {
  return S_ISREG(file->st_mode) && file->st_size > ARENA_HEADER_SPACE &&
         (uint64_t)file->st_size <= ARENA_SIZE;
}

/* Memory that could be shrunk could kill the program with SIGBUS. */
static vmscope_status join(struct link *link, int descriptor) {
  struct stat file;
  uint64_t magic;
  int seals = fcntl(descriptor, F_GET_SEALS);
  if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(descriptor, &file) != 0 ||
      !may_be_arena(&file) || pread(descriptor, &magic, sizeof magic, 0) != sizeof magic ||
      magic != ARENA_MAGIC)
    return error_set(VMSCOPE_INVALID, "this is not the shared memory of vmscope " VMSCOPE_VERSION
                                      ", which the process has loaded");
  void *mapped = mmap(NULL, ARENA_HEADER_SPACE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (mapped != MAP_FAILED && link->arena)
    mapped = mremap(mapped, ARENA_HEADER_SPACE, ARENA_HEADER_SPACE, MREMAP_MAYMOVE | MREMAP_FIXED,
                    link->arena);
  if (mapped == MAP_FAILED)
    return error_set(VMSCOPE_SYSTEM, "cannot map shared memory: %s", strerror(errno));
  madvise(mapped, ARENA_HEADER_SPACE, MADV_DONTDUMP);
  link->arena = mapped;
  link->size = (uint64_t)file.st_size;
  link->collector = (pid_t)link->arena->collector_pid;
  char collector[16];
  (void)snprintf(collector, sizeof collector, "%d", link->collector);
  link->collector_namespace = pid_namespace(collector);
  link->collector_cost = link->arena->collector_cost;
  link->is_joined = true;
  return VMSCOPE_OK;
}

void shared_join_run(void) {
  const char *path = secure_getenv(ARENA_VARIABLE);
  struct stat file;
  /* The variable can outlive its collector, so the path may lead anywhere: look before opening. */
  if (!path || stat(path, &file) != 0 || !may_be_arena(&file)) return;
  int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) return;
  struct link *link = &links[SINK_SHARED];
  if (!join(link, descriptor) && launch_is_sampled_from_outside(&link->arena->launches))
    link->is_joined = false;
  close(descriptor);
}

vmscope_status shared_join_client(int descriptor) {
  return join(&links[SINK_ATTACHED], descriptor);
}

struct arena *shared_arena_of(enum sink_kind kind) {
  const struct link *link = &links[kind];
  if (!link->is_joined || link->arena->finished) return NULL;
  return kill(link->collector, 0) == 0 || errno != ESRCH ? link->arena : NULL;
}

/* With an old size of 0, mremap maps the same shared file again, at any length. */
static bool map_ring(struct link *link, size_t slot, size_t capacity) {
  size_t offset = arena_ring_offset(slot);
  if (!link->ring) link->ring = blank(NULL, ARENA_RING_SPACE);
  if (!link->ring || offset + capacity > link->size) return false;
  char *whole = mremap(link->arena, 0, offset + capacity, MREMAP_MAYMOVE);
  if (whole == MAP_FAILED) return false;
  munmap(whole, offset);
  if (mremap(whole + offset, capacity, capacity, MREMAP_MAYMOVE | MREMAP_FIXED, link->ring) !=
      MAP_FAILED)
    return true;
  munmap(whole + offset, capacity);
  return false;
}

bool shared_claim(enum sink_kind kind) {
  struct link *link = &links[kind];
  struct arena *arena = shared_arena_of(kind);
  if (!arena) return false;
  size_t capacity = arena->ring_capacity;
  if (capacity < RING_LEAST_CAPACITY || capacity > ARENA_RING_SPACE || capacity & (capacity - 1))
    return false;
  uint32_t slots = shares_pids_with_collector(link) ? ARENA_SLOTS : 0;
  for (uint32_t index = 0; index < slots; index++) {
    struct arena_slot *slot = &arena->slots[index];
    uint32_t state = SLOT_FREE;
    if (!atomic_compare_exchange_strong(&slot->state, &state, SLOT_CLAIMED)) continue;
    if (!map_ring(link, index, capacity)) {
      slot->state = SLOT_FREE;
      break;
    }
    uint32_t used = arena->slots_used;
    while (used <= index && !atomic_compare_exchange_weak(&arena->slots_used, &used, index + 1)) {
    }
    sinks[kind].ring = (struct ring){&slot->positions, link->ring, capacity};
    sinks[kind].totals = &slot->totals;
    slot->pid = (uint32_t)getpid();
    slot->state = SLOT_OPEN;
    return true;
  }
  arena->turned_away++;
  return false;
}

void shared_leave_note(const char *text) {
  struct arena *arena = *text && !sinks[SINK_SHARED].is_open ? shared_arena_of(SINK_SHARED) : NULL;
  if (!arena || !arena->is_optional || arena->note_count >= ARENA_NOTES) return;
  for (size_t i = 0; i < ARENA_NOTES; i++)
    if (strncmp(arena->notes[i], text, ARENA_NOTE_SIZE - 1) == 0) return;
  uint32_t index = arena->note_count++;
  if (index < ARENA_NOTES) (void)snprintf(arena->notes[index], ARENA_NOTE_SIZE, "%s", text);
}

void shared_release_client(void) {
  struct link *link = &links[SINK_ATTACHED];
  link->is_joined = false;
  if (link->arena) blank(link->arena, ARENA_HEADER_SPACE);
  if (link->ring) blank(link->ring, ARENA_RING_SPACE);
}

void shared_after_fork(void) {
  for (struct link *link = links; link < links + SINK_LOCAL; link++) {
    if (link->ring) munmap(link->ring, ARENA_RING_SPACE);
    link->ring = NULL;
  }
}

static uint64_t take_cost(struct link *link) {
  if (!link->is_joined) return 0;
  const struct arena *arena = link->arena;
  uint64_t before = link->collector_cost, now = link->collector_cost = arena->collector_cost;
  uint32_t processes = 0;
  for (uint32_t i = 0; i < arena->slots_used && i < ARENA_SLOTS; i++)
    processes += arena->slots[i].state == SLOT_OPEN;
  return now > before && processes ? (now - before) / processes : 0;
}

uint64_t shared_take_collector_cost(void) {
  return take_cost(&links[SINK_SHARED]) + take_cost(&links[SINK_ATTACHED]);
}
