#include "recording/observer/observer.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/hash.h"
#include "protocol/base/process_facts.h"
#include "recording/observer/target.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define POLL_INTERVAL (50 * MILLISECOND)
#define COMMIT_INTERVAL (250 * MILLISECOND)

enum { SEARCHES_MOST = 8, NOTABLE_BRIEF_PROCESSES = 20, REMEMBERED_THREADS = 256 };

struct observer {
  struct observation observation;
  struct events *_Atomic events; /* under `run`, NULL until the answerer has made them */
  struct map targets;            /* by pid */
  struct buffer list;            /* of them all, while the map may change */
  uint64_t polled, committed;
  uint64_t refused, brief; /* processes that may not be watched, and that ended with no sample */
  uint64_t lost;           /* samples that no target has been charged with yet */

  /* Under `run`. */
  struct collector *collector;          /* under `run` */
  uint64_t watched[REMEMBERED_THREADS]; /* the answerer's: hashes of threads that have events */
  pthread_mutex_t lock;                 /* for the next */
  struct map cpu_at_request;            /* by pid */
};

static struct target *target_of(const struct observer *observer, uint32_t pid) {
  return map_get_pointer(&observer->targets, pid);
}

static void remove_target(struct observer *observer, struct target *target) {
  if (!target) return;
  observer->brief += target->has_gone && !target->stream && target->owner == OWNER_OBSERVER;
  map_remove(&observer->targets, (uint64_t)target->pid);
  target_end(target);
}

static struct target *add_target(struct observer *observer, struct target *target) {
  if (!target) return NULL;
  remove_target(observer, target_of(observer, (uint32_t)target->pid));
  if (map_put_pointer(&observer->targets, (uint64_t)target->pid, target)) return target;
  observer->observation.status = error_no_memory();
  target_end(target);
  return NULL;
}

static struct target **list_targets(struct observer *observer, size_t *count) {
  observer->list.size = 0;
  for (size_t i = 0; i < observer->targets.capacity; i++) {
    const struct target *target = (const void *)(uintptr_t)observer->targets.entries[i].value;
    if (target) buffer_add(&observer->list, &target, sizeof(struct target *));
  }
  if (observer->list.failed) observer->observation.status = error_no_memory();
  *count = observer->list.size / sizeof(struct target *);
  return (struct target **)observer->list.data;
}

/* ---- Finding what is there already ---- */

struct watch_search {
  struct observer *observer;
  pid_t pid;
  struct map threads;
  struct buffer *processes;
  vmscope_status status;
};

/* We may be a child of the process ourselves. */
static void add_child(void *context, pid_t pid) {
  if (pid != getpid()) buffer_add(context, &pid, sizeof pid);
}

static void watch_thread(void *context, pid_t tid) {
  struct watch_search *search = context;
  if (search->status || map_get(&search->threads, (uint64_t)tid)) return;
  vmscope_status status = events_watch(search->observer->events, tid);
  if (status != VMSCOPE_NOT_FOUND) search->status = status;
  if (!status && !map_put(&search->threads, (uint64_t)tid, 1)) search->status = error_no_memory();
  if (!status) process_each_child(search->pid, tid, add_child, search->processes);
}

/* A thread that is not watched yet may start another meanwhile, so the search is repeated. */
static vmscope_status watch_process(struct observer *observer, pid_t pid,
                                    struct buffer *processes) {
  struct watch_search search = {observer, pid, .processes = processes};
  uint64_t began = clock_now();
  for (size_t i = 0, found = SIZE_MAX; i < SEARCHES_MOST && found != search.threads.count; i++) {
    found = search.threads.count;
    process_each_thread(pid, watch_thread, &search);
  }
  if (!search.status && !search.threads.count)
    search.status = error_set(VMSCOPE_NOT_FOUND, "it has ended");
  map_free(&search.threads);
  if (!search.status) add_target(observer, target_find(&observer->observation, pid, began));
  return search.status;
}

static vmscope_status watch_tree(struct observer *observer, pid_t root) {
  struct buffer processes = {0};
  vmscope_status status = watch_process(observer, root, &processes);
  for (size_t i = 0; !status && i < processes.size / sizeof(pid_t); i++) {
    pid_t pid = ((const pid_t *)processes.data)[i];
    if (target_of(observer, (uint32_t)pid)) continue;
    vmscope_status outcome = watch_process(observer, pid, &processes);
    if (!outcome || outcome == VMSCOPE_NOT_FOUND) continue;
    status =
        builder_set_note(observer->observation.store.builder, "refused",
                         "%" PRIu64 " of its descendants could not be sampled. Of process %d: %s.",
                         ++observer->refused, pid, vmscope_error());
  }
  if (!status && processes.failed) status = error_no_memory();
  buffer_free(&processes);
  return status ? status : observer->observation.status;
}

static struct observer *create(struct builder *builder, uint64_t rate, uint64_t window) {
  struct observer *observer = calloc(1, sizeof *observer);
  if (!observer) return NULL;
  observer->observation =
      (struct observation){{builder, .window = window}, .rate = rate, .period = SECOND / rate};
  observer->polled = observer->committed = clock_now();
  pthread_mutex_init(&observer->lock, NULL);
  return observer;
}

static vmscope_status open_events(struct observer *observer, pid_t pid) {
  struct observation *observation = &observer->observation;
  struct events *events;
  vmscope_status status = events_create(pid, observation->period, observation->is_of_run, &events);
  if (status) return status;
  observation->misses_kernel = !events_see_kernel(events);
  observer->events = events;
  return VMSCOPE_OK;
}

vmscope_status observer_create(struct builder *builder, pid_t pid, uint64_t rate, uint64_t window,
                               struct observer **result) {
  struct observer *observer = create(builder, rate, window);
  if (!observer) return error_no_memory();
  vmscope_status status = open_events(observer, pid);
  if (!status) status = watch_tree(observer, pid);
  if (!status) target_begin(target_of(observer, (uint32_t)pid));
  if (!status) status = observer->observation.status;
  if (status)
    observer_destroy(observer);
  else
    *result = observer;
  return status;
}

/* ---- Under `run` ---- */

/* A thread that uses posix_spawn asks again for each program, and needs its events only once. */
static vmscope_status watch_once(struct observer *observer, pid_t tid) {
  struct process_stat stat;
  process_stat_read(tid, &stat);
  uint64_t identity = hash_word(hash_word(0, stat.started_after), (uint64_t)tid);
  uint64_t *known = &observer->watched[tid % REMEMBERED_THREADS];
  vmscope_status status = *known == identity ? VMSCOPE_OK : events_watch(observer->events, tid);
  if (!status) *known = identity;
  return status;
}

static vmscope_status on_request(void *context, pid_t tid) {
  struct observer *observer = context;
  bool is_first = !observer->events;
  vmscope_status status = is_first ? open_events(observer, 0) : VMSCOPE_OK;
  if (!status) status = watch_once(observer, tid);
  if (status) return status;
  if (is_first) kill(getpid(), SIGCHLD);
  struct process_facts facts;
  if (!process_facts_read(tid, &facts)) return VMSCOPE_OK;
  uint64_t cpu = read_cpu(facts.group);
  pthread_mutex_lock(&observer->lock);
  if (cpu) map_put(&observer->cpu_at_request, (uint64_t)facts.group, cpu);
  pthread_mutex_unlock(&observer->lock);
  return VMSCOPE_OK;
}

/* After an exec: what the process had used by then belongs to its earlier program. */
static void leave_out_earlier_cpu(struct observer *observer, struct target *target) {
  pthread_mutex_lock(&observer->lock);
  uint64_t cpu = map_get(&observer->cpu_at_request, (uint64_t)target->pid);
  map_remove(&observer->cpu_at_request, (uint64_t)target->pid);
  pthread_mutex_unlock(&observer->lock);
  if (cpu) target->cpu_before = cpu;
}

vmscope_status observer_create_for_run(struct builder *builder, struct collector *collector,
                                       uint64_t rate, uint64_t window, struct observer **result) {
  struct observer *observer = create(builder, rate, window);
  if (!observer) return error_no_memory();
  observer->observation.is_of_run = true;
  observer->collector = collector;
  collector_offer_watching(collector, on_request, observer);
  *result = observer;
  return VMSCOPE_OK;
}

/* ---- Following it ---- */

/* The kernel tells of a loss through whichever process next has room. */
static void count_loss(struct observer *observer, struct cursor body) {
  uint64_t id_and_count[2];
  cursor_read(&body, id_and_count, sizeof id_and_count);
  observer->lost += id_and_count[1];
}

static void charge_loss(struct observer *observer, struct target *target) {
  target_begin(target);
  target->totals.taken += observer->lost;
  target->totals.lost += observer->lost;
  target->totals.seen += observer->lost * target->observation->period;
  observer->lost = 0;
}

static bool on_event(void *context, const struct event *event) {
  struct observer *observer = context;
  struct target *target = target_of(observer, event->pid);
  if (!target && event->header.type != PERF_RECORD_EXIT && (pid_t)event->pid > 0)
    target =
        add_target(observer, target_find(&observer->observation, (pid_t)event->pid, event->time));
  if (!target) return false;
  struct cursor body = event->body;
  uint32_t made = event->header.type == PERF_RECORD_FORK ? cursor_u32(&body) : event->pid;
  if (made != event->pid)
    add_target(observer, target_fork(target, (pid_t)event->tid, (pid_t)made, event->time));
  else if (event->header.type == PERF_RECORD_LOST)
    count_loss(observer, body);
  else
    target_add(target, event);
  if (target->awaits_program) leave_out_earlier_cpu(observer, target);
  if (observer->lost && target->owner == OWNER_OBSERVER) charge_loss(observer, target);
  return target->owner == OWNER_OBSERVER;
}

/* A process that had gone before the events were read has none to come. */
static vmscope_status read_events(struct observer *observer, bool is_last) {
  if (!observer->events) return VMSCOPE_OK;
  size_t count;
  struct target **targets = list_targets(observer, &count);
  for (size_t i = 0; i < count; i++) targets[i]->has_gone = !process_is_alive(targets[i]->pid);
  vmscope_status status = events_read(observer->events, is_last, on_event, observer);
  targets = list_targets(observer, &count);
  for (size_t i = 0; i < count; i++) {
    if (is_last || targets[i]->has_gone)
      remove_target(observer, targets[i]);
    else
      target_poll(targets[i]);
  }
  return status ? status : observer->observation.status;
}

static vmscope_status describe_run(struct observer *observer) {
  struct store *store = &observer->observation.store;
  store->cost = clock_read(CLOCK_PROCESS_CPUTIME_ID);
  vmscope_status status =
      observer->observation.is_of_run ? VMSCOPE_OK : store_describe_cost(store, store->builder);
  if (status || observer->brief < NOTABLE_BRIEF_PROCESSES) return status;
  return builder_set_note(store->builder, "brief",
                          "%" PRIu64
                          " processes ended before their first sample, and their CPU time is not "
                          "counted. A higher rate sees more of them.",
                          observer->brief);
}

uint64_t observer_due(const struct observer *observer) {
  return observer->events ? observer->polled + POLL_INTERVAL : UINT64_MAX;
}

bool observer_has_heard(const struct observer *observer) { return observer->observation.has_begun; }
bool observer_has_ended(const struct observer *observer) { return !observer->targets.count; }
void observer_begin_file(struct observer *observer) {
  observer->observation.store.earlier_cost = observer->observation.store.cost;
}

vmscope_status observer_poll(struct observer *observer) {
  uint64_t now = observer->polled = clock_now();
  vmscope_status status = read_events(observer, false);
  if (status || observer->observation.store.window || now - observer->committed < COMMIT_INTERVAL)
    return status;
  observer->committed = now;
  status = describe_run(observer);
  return status || observer->observation.is_of_run
             ? status
             : builder_commit(observer->observation.store.builder);
}

vmscope_status observer_finish(struct observer *observer) {
  const struct store *store = &observer->observation.store;
  if (observer->collector) collector_offer_watching(observer->collector, NULL, NULL);
  vmscope_status status = read_events(observer, true);
  if (!status) status = store_copy(store, store->builder, clock_now());
  if (!status) status = describe_run(observer);
  return status || observer->observation.is_of_run ? status : builder_finish(store->builder);
}

void observer_destroy(struct observer *observer) {
  if (!observer) return;
  if (observer->collector) collector_offer_watching(observer->collector, NULL, NULL);
  events_destroy(observer->events);
  pthread_mutex_destroy(&observer->lock);
  map_free(&observer->cpu_at_request);
  observer->observation.status = VMSCOPE_SYSTEM; /* so that nothing more is sent */
  for (size_t i = 0; i < observer->targets.capacity; i++)
    if (observer->targets.entries[i].value)
      target_end((struct target *)(uintptr_t)observer->targets.entries[i].value);
  map_free(&observer->targets);
  map_free(&observer->observation.files);
  store_free(&observer->observation.store);
  buffer_free(&observer->observation.record);
  buffer_free(&observer->list);
  free(observer);
}
