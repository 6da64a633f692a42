#include "recording/observer/events.h"

#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "recording/collector/deaf_thread.h"
#include "recording/observer/refusal.h"
#include "recording/observer/watches.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* A record has less than 64 KB. */
enum { STACK_MOST = 62 << 10, STACK_LEAST = 8 << 10, STACK_BYTES_A_SECOND = 128 << 20 };
enum {
  FILLS_A_SECOND = 8, /* a busy machine may keep our thread waiting for nearly one of them */
  RING_MOST = STACK_BYTES_A_SECOND / FILLS_A_SECOND,
  RING_USUAL = 4 << 20,
  RING_LEAST = 128 << 10,
  ALL_RINGS_MOST = 128 << 20,
  WAITING_MOST = 256 << 20, /* past this the rings fill up, and the kernel counts what is lost */
  READS_A_FILL = 8,
  SAMPLES_A_RING_LEAST = 32
};
#define INTERVAL_MOST (50 * MILLISECOND)

struct events {
  struct perf_event_attr attributes;
  int cpu_count;
  struct buffer holders; /* the descriptors of the rings, one for each CPU */
  struct watches *watches;
  struct buffer records, order;

  /* The thread moves records from the rings to `waiting`, every `interval`. */
  pthread_t thread;
  bool has_thread;
  sem_t must_end;
  uint64_t interval;
  pthread_mutex_t lock; /* for `waiting`, and for reading the rings */
  struct buffer waiting;
  size_t mapped_size, ring_count;
  struct perf_event_mmap_page *rings[];
};

struct event_place {
  uint64_t time;
  size_t offset;
};

/* ---- The rings ---- */

static void unmap_rings(struct events *events) {
  while (events->ring_count) munmap(events->rings[--events->ring_count], events->mapped_size);
}

static bool map_rings(struct events *events, size_t size) {
  unmap_rings(events);
  events->mapped_size = size + (size_t)getpagesize();
  for (int cpu = 0; cpu < events->cpu_count; cpu++) {
    void *ring = mmap(NULL, events->mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED,
                      ITEMS(events->holders, int)[cpu], 0);
    if (ring == MAP_FAILED) return false;
    events->rings[events->ring_count++] = ring;
  }
  return true;
}

static void copy_from_ring(const struct perf_event_mmap_page *ring, uint64_t position, void *bytes,
                           size_t size) {
  const char *data = (const char *)ring + ring->data_offset;
  uint64_t start = position % ring->data_size, first = minimum(size, ring->data_size - start);
  memcpy(bytes, data + start, first);
  memcpy((char *)bytes + first, data, size - first);
}

static uint64_t word_in_ring(const struct perf_event_mmap_page *ring, uint64_t position) {
  uint64_t word;
  copy_from_ring(ring, position, &word, sizeof word);
  return word;
}

/* A sample ends with room for the stack, and then says how much of that was used. The rest is
 * left behind, so the copy ends with the stack's last word. */
static uint16_t used_size(const struct perf_event_mmap_page *ring, uint64_t position,
                          struct perf_event_header header) {
  enum { WORD = sizeof(uint64_t) };
  if (header.type != PERF_RECORD_SAMPLE) return header.size;
  uint64_t at = sizeof header + sizeof(struct stamp) + WORD; /* with the period */
  at += WORD + WORD * word_in_ring(ring, position + at);     /* the chain */
  at += WORD + (word_in_ring(ring, position + at) ? WORD * SAMPLED_COUNT : 0);
  uint64_t room = word_in_ring(ring, position + at);
  uint64_t used = room ? word_in_ring(ring, position + at + WORD + room) / WORD * WORD : 0;
  return (uint16_t)minimum(at + WORD + used, header.size);
}

static void drain(const struct events *events, struct buffer *records) {
  for (size_t i = 0; i < events->ring_count; i++) {
    struct perf_event_mmap_page *ring = events->rings[i];
    /* Pairs with the kernel's release of data_head; the store below, with its load of data_tail. */
    uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
    while (tail < head) {
      struct perf_event_header header;
      copy_from_ring(ring, tail, &header, sizeof header);
      uint16_t size = used_size(ring, tail, header);
      if (!buffer_reserve(records, size)) break;
      copy_from_ring(ring, tail, records->data + records->size, size);
      ((struct perf_event_header *)(records->data + records->size))->size = size;
      records->size += size;
      tail += header.size;
    }
    __atomic_store_n(&ring->data_tail, tail, __ATOMIC_RELEASE);
  }
}

static void *drain_periodically(void *argument) {
  struct events *events = argument;
  struct timespec due;
  do {
    pthread_mutex_lock(&events->lock);
    if (events->waiting.size < WAITING_MOST) drain(events, &events->waiting);
    pthread_mutex_unlock(&events->lock);
    due = timespec_of(clock_now() + events->interval);
  } while (sem_clockwait(&events->must_end, CLOCK_MONOTONIC, &due) != 0);
  return NULL;
}

/* Makes the rings as large as is useful and allowed, and the copies of stacks as large as those can
 * take. */
static vmscope_status start_draining(struct events *events) {
  uint64_t rate = SECOND / events->attributes.sample_period;
  size_t size = RING_USUAL;
  while (size < RING_MOST && size < rate * STACK_MOST / FILLS_A_SECOND) size *= 2;
  while (size > RING_LEAST && size * (size_t)events->cpu_count > ALL_RINGS_MOST) size /= 2;
  while (size >= RING_LEAST && !map_rings(events, size)) size /= 2;
  if (size < RING_LEAST)
    return error_set(VMSCOPE_SYSTEM,
                     "perf events need more locked memory than kernel.perf_event_mlock_kb and "
                     "ulimit -l leave: %s",
                     strerror(errno));
  uint64_t stack =
      minimum(minimum(STACK_BYTES_A_SECOND / rate, STACK_MOST), size / SAMPLES_A_RING_LEAST);
  events->attributes.sample_stack_user = stack > STACK_LEAST ? stack / 1024 * 1024 : STACK_LEAST;
  uint64_t bytes_a_second = events->attributes.sample_stack_user * rate;
  events->interval = size * SECOND / bytes_a_second / READS_A_FILL;
  if (events->interval > INTERVAL_MOST) events->interval = INTERVAL_MOST;
  vmscope_status status = start_deaf_thread(&events->thread, drain_periodically, events);
  events->has_thread = !status;
  return status;
}

/* Adds to `records` the whole records that have come since the last call, in no order. */
static void take_records(struct events *events) {
  pthread_mutex_lock(&events->lock);
  struct buffer spare = events->records;
  events->records = events->waiting;
  buffer_add(&events->records, spare.data, spare.size);
  drain(events, &events->records);
  events->waiting = spare;
  events->waiting.size = 0;
  pthread_mutex_unlock(&events->lock);
}

/* ---- Opening and closing ---- */

static int open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu) {
  return (int)SANDBOX_CALL(perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Returns 0 or an errno. */
static int try_event(const struct perf_event_attr *attributes, pid_t tid) {
  int event = open_event(attributes, tid, -1);
  if (event < 0) return errno;
  close(event);
  return 0;
}

static vmscope_status refuse(const struct events *events, pid_t tid, int error) {
  struct process_facts facts;
  return refusal_explain(&(struct refusal){.error = error,
                                           .paranoid = refusal_read_paranoid(),
                                           .is_filtered = prctl(PR_GET_SECCOMP) > 0,
                                           .may_watch_self = try_event(&events->attributes, 0) == 0,
                                           .is_another_user = process_facts_read(tid, &facts) &&
                                                              facts.user != geteuid()});
}

static struct perf_event_attr attributes_for(uint64_t period, bool from_exec) {
  return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                  .type = PERF_TYPE_SOFTWARE,
                                  .config = PERF_COUNT_SW_TASK_CLOCK,
                                  .sample_period = period,
                                  .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                 PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |
                                                 PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
                                                 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                  .sample_regs_user = SAMPLED_MASK,
                                  .sample_stack_user = STACK_LEAST,
                                  .exclude_callchain_kernel = 1,
                                  .disabled = from_exec,
                                  .enable_on_exec = from_exec,
                                  .inherit = 1,
                                  .exclude_hv = 1,
                                  .mmap = 1,
                                  .mmap2 = 1,
                                  .comm = 1,
                                  .comm_exec = 1,
                                  .task = 1,
                                  .sample_id_all = 1,
                                  .use_clockid = 1,
                                  .clockid = CLOCK_MONOTONIC};
}

/* A ring belongs to an event that counts nothing, on ourselves, so that it outlasts any thread. */
static vmscope_status open_rings(struct events *events) {
  struct perf_event_attr holder = {.size = sizeof holder,
                                   .type = PERF_TYPE_SOFTWARE,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = 1,
                                   .exclude_kernel = 1,
                                   .use_clockid = 1,
                                   .clockid = CLOCK_MONOTONIC};
  if (!buffer_reserve(&events->holders, (size_t)events->cpu_count * sizeof(int)))
    return error_no_memory();
  for (int cpu = 0; cpu < events->cpu_count; cpu++) {
    int event = open_event(&holder, 0, cpu);
    if (event < 0) return refuse(events, 0, errno);
    buffer_add(&events->holders, &event, sizeof event);
  }
  vmscope_status status = start_draining(events);
  if (status) return status;
  events->watches =
      watches_create(&events->attributes, ITEMS(events->holders, int), events->cpu_count);
  return events->watches ? VMSCOPE_OK : error_no_memory();
}

vmscope_status events_create(pid_t pid, uint64_t period, bool from_exec, struct events **result) {
  sandbox_learn(NULL);
  int cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
  struct events *events =
      calloc(1, sizeof *events + (size_t)cpu_count * sizeof(struct perf_event_mmap_page *));
  if (!events) return error_no_memory();
  events->cpu_count = cpu_count;
  pthread_mutex_init(&events->lock, NULL);
  sem_init(&events->must_end, 0, 0);
  events->attributes = attributes_for(period, from_exec);
  events->attributes.exclude_kernel = try_event(&events->attributes, 0) != 0;
  int error = try_event(&events->attributes, pid); /* its first thread may have ended */
  vmscope_status status = error && error != ESRCH ? refuse(events, pid, error) : open_rings(events);
  if (status)
    events_destroy(events);
  else
    *result = events;
  return status;
}

void events_destroy(struct events *events) {
  if (!events) return;
  watches_destroy(events->watches);
  sem_post(&events->must_end);
  if (events->has_thread) pthread_join(events->thread, NULL);
  sem_destroy(&events->must_end);
  pthread_mutex_destroy(&events->lock);
  unmap_rings(events);
  for (EACH_ITEM(int, holder, events->holders)) close(*holder);
  buffer_free(&events->holders);
  buffer_free(&events->waiting);
  buffer_free(&events->records);
  buffer_free(&events->order);
  free(events);
}

bool events_see_kernel(const struct events *events) { return !events->attributes.exclude_kernel; }

vmscope_status events_watch(struct events *events, pid_t tid) {
  int error = watches_add(events->watches, tid);
  if (error == ESRCH) return error_set(VMSCOPE_NOT_FOUND, "it has ended");
  return error ? refuse(events, tid, error) : VMSCOPE_OK;
}

/* ---- Reading ---- */

static struct event event_at(const struct events *events, size_t offset, struct stamp *stamp) {
  struct perf_event_header header;
  struct cursor cursor = cursor_over(events->records.data + offset, events->records.size - offset);
  cursor_read(&cursor, &header, sizeof header);
  bool is_sample = header.type == PERF_RECORD_SAMPLE;
  if (is_sample) cursor_read(&cursor, stamp, sizeof *stamp);
  struct text body = cursor_take(&cursor, header.size - sizeof header - sizeof *stamp);
  if (!is_sample) cursor_read(&cursor, stamp, sizeof *stamp);
  return (struct event){header, stamp->pid, stamp->tid, stamp->time,
                        .body = cursor_over(body.data, body.size)};
}

static void visit_at(struct events *events, size_t offset, event_visitor *visit, void *context) {
  struct stamp stamp;
  struct event event = event_at(events, offset, &stamp);
  uint32_t kind = event.header.type;
  if (kind == PERF_RECORD_SAMPLE) {
    uint64_t period;
    cursor_read(&event.body, &period, sizeof period);
    event.weight = watches_weigh(events->watches, &stamp, period);
    if (event.weight && visit(context, &event)) watches_count_use(events->watches, &stamp);
    return;
  }
  struct {
    uint32_t pid, parent, tid;
  } task;
  struct cursor body = event.body;
  if ((kind == PERF_RECORD_FORK || kind == PERF_RECORD_EXIT) &&
      cursor_read(&body, &task, sizeof task))
    watches_forget_thread(events->watches, task.tid);
  visit(context, &event);
}

DEFINE_ORDER(compare_places, struct event_place, RISING(time), RISING(offset));

/* The rings are emptied one after another, so what came meanwhile waits for the next time. */
vmscope_status events_read(struct events *events, bool is_last, event_visitor *visit,
                           void *context) {
  (is_last ? watches_stop : watches_before_reading)(events->watches);
  uint64_t until = is_last ? UINT64_MAX : clock_now();
  struct buffer *records = &events->records, *order = &events->order, later = {0};
  take_records(events);
  order->size = 0;
  for (size_t offset = 0; offset < records->size;) {
    struct event event = event_at(events, offset, &(struct stamp){0});
    if (event.time < until)
      buffer_add(order, &(struct event_place){event.time, offset}, sizeof(struct event_place));
    else
      buffer_add(&later, records->data + offset, event.header.size);
    offset += event.header.size;
  }
  const struct event_place *places = (const struct event_place *)order->data;
  size_t count = order->size / sizeof *places;
  if (count) qsort(order->data, count, sizeof *places, compare_places);
  for (size_t i = 0; i < count; i++) visit_at(events, places[i].offset, visit, context);
  if (!is_last) watches_after_reading(events->watches);
  records->size = 0;
  buffer_add(records, later.data, later.size);
  bool has_failed = records->failed || order->failed || later.failed;
  buffer_free(&later);
  return has_failed ? error_no_memory() : VMSCOPE_OK;
}
