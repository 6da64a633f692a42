#include "recording/observer/events.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/base/process_facts.h"
#include "recording/observer/refusal.h"
#include "recording/observer/rings.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STACK_MOST = 32 << 10, STACK_LEAST = 8 << 10, STACK_BYTES_A_SECOND = 64 << 20 };

/* It begins a sample and ends every other record. */
struct stamp {
  uint32_t pid, tid;
  uint64_t time, id;
};

struct events {
  struct perf_event_attr attributes;
  struct rings *rings;
  int cpu_count;
  struct buffer descriptors;
  struct map watched_by_id;  /* the thread on which an event, or the one it inherits, was opened */
  struct map watched_by_tid; /* that of the events whose samples count for a thread */
  struct buffer records, order;
};

struct event_place {
  uint64_t time;
  size_t offset;
};

static int open_event(const struct perf_event_attr *attributes, pid_t tid, int cpu) {
  return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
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

static struct perf_event_attr attributes_for(uint64_t period) {
  uint32_t stack = STACK_MOST;
  while (stack > STACK_LEAST && stack * (SECOND / period) > STACK_BYTES_A_SECOND) stack /= 2;
  return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                  .type = PERF_TYPE_SOFTWARE,
                                  .config = PERF_COUNT_SW_TASK_CLOCK,
                                  .sample_period = period,
                                  .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                                                 PERF_SAMPLE_ID | PERF_SAMPLE_REGS_USER |
                                                 PERF_SAMPLE_STACK_USER,
                                  .sample_regs_user = SAMPLED_MASK,
                                  .sample_stack_user = stack,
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
  events->cpu_count = (int)sysconf(_SC_NPROCESSORS_CONF);
  if (!buffer_reserve(&events->descriptors, (size_t)events->cpu_count * sizeof(int)))
    return error_no_memory();
  for (int cpu = 0; cpu < events->cpu_count; cpu++) {
    int event = open_event(&holder, 0, cpu);
    if (event < 0) return refuse(events, 0, errno);
    buffer_add(&events->descriptors, &event, sizeof event);
  }
  const struct perf_event_attr *attributes = &events->attributes;
  return rings_create((const int *)events->descriptors.data, (size_t)events->cpu_count,
                      attributes->sample_stack_user * (SECOND / attributes->sample_period),
                      &events->rings);
}

vmscope_status events_create(pid_t pid, uint64_t period, struct events **result) {
  struct events *events = calloc(1, sizeof *events);
  if (!events) return error_no_memory();
  events->attributes = attributes_for(period);
  events->attributes.exclude_kernel = try_event(&events->attributes, 0) != 0;
  int error = try_event(&events->attributes, pid); /* its first thread may have ended */
  vmscope_status status = error && error != ESRCH ? refuse(events, pid, error) : open_rings(events);
  if (status)
    events_destroy(events);
  else
    *result = events;
  return status;
}

static void close_events(struct events *events) {
  const int *descriptors = (const int *)events->descriptors.data;
  for (size_t i = 0; i < events->descriptors.size / sizeof(int); i++) close(descriptors[i]);
  buffer_free(&events->descriptors);
}

void events_destroy(struct events *events) {
  if (!events) return;
  close_events(events);
  rings_destroy(events->rings);
  map_free(&events->watched_by_id);
  map_free(&events->watched_by_tid);
  buffer_free(&events->records);
  buffer_free(&events->order);
  free(events);
}

bool events_see_kernel(const struct events *events) { return !events->attributes.exclude_kernel; }

vmscope_status events_watch(struct events *events, pid_t tid) {
  for (int cpu = 0; cpu < events->cpu_count; cpu++) {
    if (!buffer_reserve(&events->descriptors, sizeof(int))) return error_no_memory();
    int event = open_event(&events->attributes, tid, cpu);
    if (event < 0 && errno == ESRCH) return error_set(VMSCOPE_NOT_FOUND, "it has ended");
    if (event < 0) return refuse(events, tid, errno);
    buffer_add(&events->descriptors, &event, sizeof event);
    uint64_t id;
    if (ioctl(event, PERF_EVENT_IOC_ID, &id) != 0 ||
        ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ((const int *)events->descriptors.data)[cpu]) != 0)
      return refuse(events, tid, errno);
    if (!map_put(&events->watched_by_id, id, (uint64_t)tid)) return error_no_memory();
  }
  return VMSCOPE_OK;
}

static struct event event_at(const struct events *events, size_t offset, uint64_t *id) {
  struct event event;
  struct stamp stamp;
  struct cursor cursor = cursor_over(events->records.data + offset, events->records.size - offset);
  cursor_read(&cursor, &event.header, sizeof event.header);
  bool is_sample = event.header.type == PERF_RECORD_SAMPLE;
  if (is_sample) cursor_read(&cursor, &stamp, sizeof stamp);
  struct text body = cursor_take(&cursor, event.header.size - sizeof event.header - sizeof stamp);
  if (!is_sample) cursor_read(&cursor, &stamp, sizeof stamp);
  *id = stamp.id;
  return (struct event){event.header, stamp.pid, stamp.tid, stamp.time,
                        cursor_over(body.data, body.size)};
}

static bool is_repeat(struct events *events, const struct event *event, uint64_t id) {
  if (event->header.type == PERF_RECORD_EXIT) map_remove(&events->watched_by_tid, event->tid);
  if (event->header.type != PERF_RECORD_SAMPLE) return false;
  uint64_t watched = map_get(&events->watched_by_id, id);
  uint64_t counted = map_get(&events->watched_by_tid, event->tid);
  if (!counted && watched) map_put(&events->watched_by_tid, event->tid, watched);
  return counted && counted != watched;
}

static int compare_places(const void *left, const void *right) {
  const struct event_place *a = left, *b = right;
  if (a->time != b->time) return a->time < b->time ? -1 : 1;
  return (a->offset > b->offset) - (a->offset < b->offset);
}

/* The rings are emptied one after another, so what came meanwhile waits for the next time. */
vmscope_status events_read(struct events *events, bool is_last, event_visitor *visit,
                           void *context) {
  if (is_last) close_events(events);
  uint64_t until = is_last ? UINT64_MAX : clock_now(), id;
  struct buffer *records = &events->records, *order = &events->order, later = {0};
  rings_take(events->rings, records);
  order->size = 0;
  for (size_t offset = 0; offset < records->size;) {
    struct event event = event_at(events, offset, &id);
    if (event.time < until)
      buffer_add(order, &(struct event_place){event.time, offset}, sizeof(struct event_place));
    else
      buffer_add(&later, records->data + offset, event.header.size);
    offset += event.header.size;
  }
  const struct event_place *places = (const struct event_place *)order->data;
  size_t count = order->size / sizeof *places;
  if (count) qsort(order->data, count, sizeof *places, compare_places);
  for (size_t i = 0; i < count; i++) {
    struct event event = event_at(events, places[i].offset, &id);
    if (!is_repeat(events, &event, id)) visit(context, &event);
  }
  records->size = 0;
  buffer_add(records, later.data, later.size);
  bool has_failed = records->failed || order->failed || later.failed;
  buffer_free(&later);
  return has_failed ? error_no_memory() : VMSCOPE_OK;
}
