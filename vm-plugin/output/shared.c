#include "vm-plugin/output/shared.h"

#include "protocol/base/error.h"
#include "protocol/code_maps/temporary_file.h"
#include "protocol/launch/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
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
  bool may_be_nested; /* in a pid namespace inside the collector's */
  pid_t pid;          /* this process's, as the collector knows it; or 0 */
  uint64_t collector_cost;
};

static struct link links[SINK_LOCAL];

static void *blank(void *at, size_t size) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0);
  void *start = mmap(at, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  return start == MAP_FAILED ? NULL : start;
}

static bool shares_pids_with(pid_t collector, int descriptor) {
  struct flock lock = {.l_type = F_WRLCK};
  return fcntl(descriptor, F_GETLK, &lock) == 0 && lock.l_pid == collector;
}

static bool is_arena(int descriptor, struct stat *file) {
  uint64_t magic;
  int seals = fcntl(descriptor, F_GET_SEALS);
  /* Memory that could be shrunk could kill the program with SIGBUS. */
  return seals >= 0 && seals & F_SEAL_SHRINK && fstat(descriptor, file) == 0 &&
         arena_may_be(file) && pread(descriptor, &magic, sizeof magic, 0) == sizeof magic &&
         magic == ARENA_MAGIC;
}

static vmscope_status join(struct link *link, int descriptor) {
  struct stat file;
  if (!is_arena(descriptor, &file))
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
  link->may_be_nested = !shares_pids_with(link->collector, descriptor);
  link->pid = 0;
  link->collector_cost = link->arena->collector_cost;
  link->is_joined = true;
  return VMSCOPE_OK;
}

/* A descriptor is handed over as one of the last that `select` and the limit allow. So it needs no
 * variable, which `system` could not pass on. */
static int first_handover_place(void) {
  struct rlimit limit = {FD_SETSIZE, FD_SETSIZE};
  (void)getrlimit(RLIMIT_NOFILE, &limit);
  return MAX((int)MIN(limit.rlim_cur, FD_SETSIZE) - LAUNCH_HANDOVER_PLACES, STDERR_FILENO + 1);
}

int shared_first_handover_place(void) {
  const char *path = getenv(ARENA_VARIABLE);
  return path && !sandbox_keeps_us_out() && shared_arena() && !launch_can_open_arena(path)
             ? first_handover_place()
             : -1;
}

bool shared_is_foreign_descriptor(int descriptor) {
  struct stat file;
  return fcntl(descriptor, F_GETFD) >= 0 && !is_arena(descriptor, &file);
}

int shared_hand_over(void) {
  struct arena *arena = shared_arena_of(SINK_SHARED);
  int received = arena ? ask_for_descriptor(&arena->questions, QUESTION_ARENA) : -1;
  if (received < 0) return -1;
  int first = first_handover_place(), placed = fcntl(received, F_DUPFD, first);
  close(received);
  if (placed < first + LAUNCH_HANDOVER_PLACES) return placed;
  close(placed);
  return -1;
}

/* There are several if other threads of the parent were starting programs too. Returns one, or -1,
 * and closes the others. */
static int take_handed_over(void) {
  struct pollfd places[LAUNCH_HANDOVER_PLACES];
  int first = first_handover_place(), taken = -1;
  for (int i = 0; i < LAUNCH_HANDOVER_PLACES; i++) places[i] = (struct pollfd){.fd = first + i};
  (void)poll(places, LAUNCH_HANDOVER_PLACES, 0);
  for (const struct pollfd *place = places; place < places + LAUNCH_HANDOVER_PLACES; place++) {
    struct stat file;
    if (place->revents & POLLNVAL || !is_arena(place->fd, &file)) continue;
    if (taken >= 0) close(taken);
    taken = place->fd;
  }
  return taken;
}

void shared_join_run(void) {
  const char *path = secure_getenv(ARENA_VARIABLE);
  if (!path) return;
  struct stat file;
  int descriptor = take_handed_over();
  if (descriptor < 0 && stat(path, &file) == 0 && arena_may_be(&file))
    descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
  if (descriptor < 0) return;
  struct link *link = &links[SINK_SHARED];
  if (!join(link, descriptor) && launch_is_sampled_from_outside(&link->arena->launches))
    link->is_joined = false;
  close(descriptor);
}

struct arena *shared_joined_run(void) {
  return links[SINK_SHARED].is_joined ? links[SINK_SHARED].arena : NULL;
}

vmscope_status shared_join_client(int descriptor) {
  return join(&links[SINK_ATTACHED], descriptor);
}

struct arena *shared_arena_of(enum sink_kind kind) {
  const struct link *link = &links[kind];
  if (!link->is_joined || link->arena->finished) return NULL;
  uint32_t answerer = link->arena->questions.answerer;
  if (answerer) return answerer & FUTEX_OWNER_DIED ? NULL : link->arena;
  return link->may_be_nested || kill(link->collector, 0) == 0 || errno != ESRCH ? link->arena
                                                                                : NULL;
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

bool shared_claim(enum sink_kind kind, struct outer_pids *outer) {
  struct link *link = &links[kind];
  struct arena *arena = shared_arena_of(kind);
  if (!arena) return false;
  size_t capacity = arena->ring_capacity;
  if (capacity < RING_LEAST_CAPACITY || capacity > ARENA_RING_SPACE || capacity & (capacity - 1))
    return false;
  for (uint32_t index = 0; index < ARENA_SLOTS; index++) {
    struct arena_slot *slot = &arena->slots[index];
    uint32_t state = SLOT_FREE;
    if (!atomic_compare_exchange_strong(&slot->state, &state, SLOT_CLAIMED)) continue;
    if (!map_ring(link, index, capacity)) {
      slot->state = SLOT_FREE;
      break;
    }
    *outer = link->may_be_nested ? ask_for_pids(&arena->questions, index) : (struct outer_pids){0};
    link->pid = link->may_be_nested ? (pid_t)outer->pid : getpid();
    if (!link->pid) {
      blank(link->ring, ARENA_RING_SPACE);
      slot->state = SLOT_FREE;
      arena->unidentified++;
      return false;
    }
    uint32_t used = arena->slots_used;
    while (used <= index && !atomic_compare_exchange_weak(&arena->slots_used, &used, index + 1)) {
    }
    sinks[kind].ring = (struct ring){&slot->positions, link->ring, capacity};
    sinks[kind].totals = &slot->totals;
    sinks[kind].arena = arena;
    slot->pid = sinks[kind].pid = (uint32_t)link->pid;
    slot->state = SLOT_OPEN;
    return true;
  }
  arena->turned_away++;
  return false;
}

static int open_file_list_in_proc(const struct arena *arena) {
  static const char wanted[] = "/memfd:" TEMPORARY_FILES_NAME " (deleted)";
  char path[32], target[sizeof wanted];
  (void)snprintf(path, sizeof path, "/proc/%u/fd", arena->collector_in_proc);
  DIR *folder = opendir(path);
  if (!folder) return -1;
  int list = -1;
  for (const struct dirent *entry; list < 0 && (entry = readdir(folder));)
    if (readlinkat(dirfd(folder), entry->d_name, target, sizeof target) == sizeof wanted - 1 &&
        memcmp(target, wanted, sizeof wanted - 1) == 0)
      list = openat(dirfd(folder), entry->d_name, O_WRONLY | O_APPEND | O_CLOEXEC);
  closedir(folder);
  return list;
}

int shared_open_file_list(pid_t *pid) {
  const struct link *link = &links[SINK_SHARED];
  struct arena *arena = shared_arena_of(SINK_SHARED);
  if (!arena) return -1;
  *pid = link->may_be_nested ? link->pid : getpid();
  int list = link->may_be_nested ? -1 : open_file_list_in_proc(arena);
  if (list < 0 && (list = ask_for_descriptor(&arena->questions, QUESTION_FILE_LIST)) >= 0)
    fcntl(list, F_SETFL, O_APPEND);
  return list;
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

/* A child whose parent is in another pid namespace has no pid for it. */
void shared_after_fork(bool was_ours) {
  for (struct link *link = links; link < links + SINK_LOCAL; link++) {
    link->may_be_nested |= link->is_joined && (!was_ours || getppid() == 0);
    link->pid = 0;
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
