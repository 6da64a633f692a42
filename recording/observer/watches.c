#include "recording/observer/watches.h"

#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "protocol/base/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SAMPLES_A_PERIOD = 20, SAMPLES_ON_COPIES = 40 };

struct opened_event {
  int descriptor;     /* -1 once it is closed */
  uint64_t id, watch; /* watches are numbered from 1, in the order of opening */
  bool is_private;
  bool is_spent;                   /* all the threads that had it have ended */
  uint64_t period, earlier_period; /* since `changed_at`, and before */
  uint64_t changed_at;
  uint64_t uses;    /* since then */
  uint64_t carried; /* time that the change has left to the next sample */
};

struct sampled_thread {
  uint64_t watch; /* the one whose samples count */
  bool is_private;
  uint64_t uses_of_copies;
};

struct watches {
  struct perf_event_attr attributes;
  const int *rings;
  int cpu_count;
  pthread_mutex_t lock; /* for the next three */
  struct buffer opened; /* pointers */
  struct map by_id;
  uint64_t count;
  struct map threads;      /* by tid */
  struct map redundant;    /* watches all of whose threads have an earlier one too */
  struct buffer deserving; /* the ids of threads that are due a private watch */
  size_t kept;             /* how many events the last search for spent ones left */
  uint64_t random;
};

struct watches *watches_create(const struct perf_event_attr *attributes, const int *rings,
                               int cpu_count) {
  struct watches *watches = calloc(1, sizeof *watches);
  if (!watches) return NULL;
  *watches = (struct watches){*attributes, rings, cpu_count, .random = clock_now()};
  pthread_mutex_init(&watches->lock, NULL);
  return watches;
}

static void close_event(struct opened_event *event) {
  if (event->descriptor >= 0) close(event->descriptor);
  event->descriptor = -1;
}

void watches_stop(struct watches *watches) {
  pthread_mutex_lock(&watches->lock);
  for (EACH_ITEM(struct opened_event *, event, watches->opened)) close_event(*event);
  pthread_mutex_unlock(&watches->lock);
}

void watches_destroy(struct watches *watches) {
  if (!watches) return;
  watches_stop(watches);
  for (EACH_ITEM(struct opened_event *, event, watches->opened)) free(*event);
  for (size_t i = 0; i < watches->threads.capacity; i++)
    free((void *)(uintptr_t)watches->threads.entries[i].value);
  pthread_mutex_destroy(&watches->lock);
  buffer_free(&watches->opened);
  buffer_free(&watches->deserving);
  map_free(&watches->by_id);
  map_free(&watches->threads);
  map_free(&watches->redundant);
  free(watches);
}

/* ---- Opening ---- */

static uint64_t random_period(struct watches *watches) {
  uint64_t mean = watches->attributes.sample_period;
  return mean - mean / 4 + hash_random(&watches->random, mean / 2);
}

static int open_event(struct watches *watches, const struct perf_event_attr *attributes, pid_t tid,
                      int cpu) {
  if (!buffer_reserve(&watches->opened, sizeof(struct opened_event *))) return ENOMEM;
  struct opened_event *event = malloc(sizeof *event);
  if (!event) return ENOMEM;
  *event = (struct opened_event){
      (int)SANDBOX_CALL(perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC),
      .watch = watches->count, .is_private = !attributes->inherit,
      .period = attributes->sample_period};
  bool is_joined = event->descriptor >= 0 &&
                   ioctl(event->descriptor, PERF_EVENT_IOC_ID, &event->id) == 0 &&
                   ioctl(event->descriptor, PERF_EVENT_IOC_SET_OUTPUT, watches->rings[cpu]) == 0;
  if (is_joined && map_put_pointer(&watches->by_id, event->id, event)) {
    buffer_add(&watches->opened, &event, sizeof(struct opened_event *));
    return 0;
  }
  int error = is_joined ? ENOMEM : errno;
  close_event(event);
  free(event);
  return error;
}

/* Under the lock. */
static int open_watch(struct watches *watches, const struct perf_event_attr *attributes,
                      pid_t tid) {
  watches->count++;
  int error = 0;
  for (int cpu = 0; !error && cpu < watches->cpu_count; cpu++)
    error = open_event(watches, attributes, tid, cpu);
  return error;
}

int watches_add(struct watches *watches, pid_t tid) {
  pthread_mutex_lock(&watches->lock);
  int error = open_watch(watches, &watches->attributes, tid);
  pthread_mutex_unlock(&watches->lock);
  return error;
}

/* Half of the descriptors are kept for files and for threads that have no watch at all. */
static bool has_descriptors_to_spare(const struct watches *watches) {
  struct rlimit limit;
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
         watches->by_id.count + (size_t)watches->cpu_count < limit.rlim_cur / 2;
}

/* The thread's copies still tell of its mappings, names and children. */
static void open_private_watch(struct watches *watches, pid_t tid) {
  if (!has_descriptors_to_spare(watches)) return;
  struct perf_event_attr attributes = watches->attributes;
  attributes.inherit = attributes.disabled = attributes.enable_on_exec = 0;
  attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = attributes.task = 0;
  attributes.sample_period = random_period(watches);
  if (open_watch(watches, &attributes, tid)) map_put(&watches->redundant, watches->count, true);
}

/* ---- Samples ---- */

static struct opened_event *event_of(struct watches *watches, const struct stamp *stamp) {
  pthread_mutex_lock(&watches->lock);
  struct opened_event *event = map_get_pointer(&watches->by_id, stamp->id);
  pthread_mutex_unlock(&watches->lock);
  return event;
}

static void add_thread(struct watches *watches, uint32_t tid, const struct opened_event *event) {
  struct sampled_thread *thread = malloc(sizeof *thread);
  if (!thread) return;
  *thread = (struct sampled_thread){.watch = event->watch, .is_private = event->is_private};
  if (!map_put_pointer(&watches->threads, tid, thread)) free(thread);
}

void watches_forget_thread(struct watches *watches, uint32_t tid) {
  free(map_get_pointer(&watches->threads, tid));
  map_remove(&watches->threads, tid);
}

/* A thread that waits for its exec starts nothing while it gets its events. So if one has two such
 * watches, the later was put on a thread that had inherited all of the earlier. */
static bool is_repeat(struct watches *watches, uint32_t tid, const struct opened_event *event) {
  struct sampled_thread *thread = map_get_pointer(&watches->threads, tid);
  if (!thread) add_thread(watches, tid, event);
  if (!thread || thread->watch == event->watch) return false;
  if (thread->is_private) return true;
  if (event->is_private) {
    thread->watch = event->watch;
    thread->is_private = true;
  } else if (watches->attributes.enable_on_exec) {
    map_put(&watches->redundant, event->watch > thread->watch ? event->watch : thread->watch, true);
    thread->watch = minimum(event->watch, thread->watch);
  }
  return true;
}

/* A sample names the period that its event began with, which only a copy still has. */
uint64_t watches_weigh(struct watches *watches, const struct stamp *stamp, uint64_t period) {
  struct opened_event *event = event_of(watches, stamp);
  if (!event || is_repeat(watches, stamp->tid, event)) return 0;
  if (stamp->stream_id != stamp->id) return period;
  if (stamp->time < event->changed_at) return event->earlier_period;
  uint64_t weight = event->period + event->carried;
  event->carried = 0;
  return weight;
}

void watches_count_use(struct watches *watches, const struct stamp *stamp) {
  if (stamp->stream_id == stamp->id) {
    struct opened_event *event = event_of(watches, stamp);
    event->uses += stamp->time >= event->changed_at;
    return;
  }
  struct sampled_thread *thread = map_get_pointer(&watches->threads, stamp->tid);
  if (thread && ++thread->uses_of_copies == SAMPLES_ON_COPIES)
    buffer_add(&watches->deserving, &stamp->tid, sizeof stamp->tid);
}

/* ---- Upkeep ---- */

/* A pass over all is worth its cost only once their number has doubled. */
void watches_before_reading(struct watches *watches) {
  pthread_mutex_lock(&watches->lock);
  if (watches->by_id.count > 2 * watches->kept) {
    watches->kept = 0;
    for (EACH_ITEM(struct opened_event *, event, watches->opened)) {
      struct pollfd state = {.fd = (*event)->descriptor};
      (*event)->is_spent = poll(&state, 1, 0) > 0 && state.revents & POLLHUP;
      watches->kept += !(*event)->is_spent;
    }
  }
  pthread_mutex_unlock(&watches->lock);
}

/* The kernel begins the count again, on average half way through a period. */
static void vary(struct watches *watches, struct opened_event *event) {
  uint64_t period = random_period(watches), now = clock_now();
  event->uses = 0;
  if (ioctl(event->descriptor, PERF_EVENT_IOC_PERIOD, &period) != 0) return;
  event->changed_at = now;
  event->earlier_period = event->period;
  event->carried = event->period / 2;
  event->period = period;
}

void watches_after_reading(struct watches *watches) {
  pthread_mutex_lock(&watches->lock);
  for (EACH_ITEM(uint32_t, tid, watches->deserving))
    if (map_get(&watches->threads, *tid)) open_private_watch(watches, (pid_t)*tid);
  watches->deserving.size = 0;
  size_t count = 0;
  for (EACH_ITEM(struct opened_event *, place, watches->opened)) {
    struct opened_event *event = *place;
    if (event->is_spent || map_get(&watches->redundant, event->watch)) {
      map_remove(&watches->by_id, event->id);
      close_event(event);
      free(event);
      continue;
    }
    if (event->uses >= SAMPLES_A_PERIOD) vary(watches, event);
    ITEMS(watches->opened, struct opened_event *)[count++] = event;
  }
  watches->opened.size = count * sizeof(struct opened_event *);
  pthread_mutex_unlock(&watches->lock);
  map_free(&watches->redundant);
}
