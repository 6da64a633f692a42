#include "recording/collector/collector.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/stream/options.h"
#include "recording/collector/missed.h"
#include "recording/collector/shared_memory.h"
#include "recording/collector/store.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SHORTEST_DELAY (2 * MILLISECOND)
#define NEW_PROCESS_DELAY                                                                          \
  (10 * MILLISECOND) /* a new process has much to report, or many siblings */
#define LONGEST_DELAY (200 * MILLISECOND)
/* Two of the longest delays, which with what the builder holds back is still under a second. */
#define COMMIT_INTERVAL (350 * MILLISECOND)

enum {
  LARGEST_SAMPLE = sizeof(struct record_sample) + SAMPLE_MAX_FRAMES * sizeof(struct frame),
  SPARE_DESCRIPTORS = 256 /* that watching processes leaves to the builder */
};

/* The process in a slot. */
struct member {
  size_t slot;
  pid_t pid;
  int watch;       /* a pidfd, which a reused pid cannot fool; -1 if there was none to be had */
  bool ended;      /* it will write no more */
  bool unreadable; /* it has overwritten its ring */
  uint64_t began;  /* the time of its first record, or 0 */
  struct ring_reader reader;
  struct totals totals; /* as last passed on */
  void *stream;         /* of the store */
};

struct collector {
  struct shared_memory memory;
  struct store store;
  uint64_t rate;           /* the highest that any process was asked for */
  uint64_t cost_before;    /* our CPU time when the collector was made */
  uint64_t polled, delay;  /* when the last poll began, and how long after it the next is due */
  uint64_t paused_at;      /* when, or 0 if the arena asks for samples */
  uint64_t committed;      /* when */
  uint64_t joined;         /* how many members there have been */
  uint64_t overwritten;    /* how many of them turned unreadable */
  pid_t overwriter;        /* the last of those */
  struct totals removed;   /* of those that have gone */
  bool has_changes;        /* something has come since the last commit */
  bool taken[ARENA_SLOTS]; /* which slots have a member */
  size_t member_count;
  struct member members[ARENA_SLOTS];
};

/* ---- Members ---- */

static int open_watch(pid_t pid) {
  int watch = (int)syscall(SYS_pidfd_open, pid, 0);
  if (watch < 0 || watch + SPARE_DESCRIPTORS < sysconf(_SC_OPEN_MAX)) return watch;
  close(watch);
  return -1;
}

static vmscope_status add_new_members(struct collector *collector) {
  struct arena *arena = collector->memory.arena;
  size_t used = arena->slots_used;
  for (size_t slot = 0; slot < used && slot < collector->memory.slot_count; slot++) {
    if (collector->taken[slot] || arena->slots[slot].state != SLOT_OPEN) continue;
    struct member *member = &collector->members[collector->member_count++];
    pid_t pid = (pid_t)arena->slots[slot].pid;
    *member = (struct member){.slot = slot, .pid = pid, .watch = open_watch(pid)};
    collector->taken[slot] = true;
    collector->joined++;
    vmscope_status status = shared_memory_map_ring(&collector->memory, slot, &member->reader.ring);
    if (!status) status = store_open_stream(&collector->store, &member->stream);
    if (status) return status;
  }
  return VMSCOPE_OK;
}

static void release(struct member *member) {
  if (member->watch >= 0) close(member->watch);
  shared_memory_unmap_ring(&member->reader.ring);
  ring_reader_free(&member->reader);
}

static void detect_exits(struct collector *collector) {
  struct pollfd watches[ARENA_SLOTS];
  struct member *watched[ARENA_SLOTS];
  size_t count = 0;
  for (size_t i = 0; i < collector->member_count; i++) {
    struct member *member = &collector->members[i];
    if (member->watch >= 0) {
      watched[count] = member;
      watches[count++] = (struct pollfd){member->watch, POLLIN, 0};
    } else {
      member->ended |= member->pid <= 0 || (kill(member->pid, 0) != 0 && errno == ESRCH);
    }
  }
  if (count == 0 || poll(watches, count, 0) <= 0) return;
  for (size_t i = 0; i < count; i++) watched[i]->ended |= watches[i].revents != 0;
}

/* Of two members with one pid, the earlier has called exec, or has ended and its pid was reused.
 * Slots are not claimed in order, so only the first record tells which that is. */
static void detect_predecessors(struct collector *collector, struct member *member) {
  for (size_t i = 0; i < collector->member_count; i++) {
    struct member *other = &collector->members[i];
    if (other == member || other->pid != member->pid || !other->began) continue;
    (other->began < member->began ? other : member)->ended = true;
  }
}

/* ---- Reading ---- */

struct ring_visit {
  struct collector *collector;
  struct member *member;
  vmscope_status store_status; /* as opposed to a fault of the ring */
};

static vmscope_status pass_record(void *context, const struct record *record) {
  struct ring_visit *visit = context;
  struct member *member = visit->member;
  if (!member->began) {
    member->began = record->time | 1;
    detect_predecessors(visit->collector, member);
  }
  visit->collector->has_changes = true;
  return visit->store_status = store_add(&visit->collector->store, member->stream, record);
}

static vmscope_status read_ring(struct collector *collector, struct member *member) {
  if (member->unreadable) return VMSCOPE_OK;
  struct ring_visit visit = {collector, member, VMSCOPE_OK};
  vmscope_status status = ring_read(&member->reader, pass_record, &visit);
  if (status != VMSCOPE_BAD_FILE || visit.store_status) return status;
  member->unreadable = collector->has_changes = true;
  collector->overwritten++;
  collector->overwriter = member->pid;
  return VMSCOPE_OK;
}

static vmscope_status pass_totals(struct collector *collector, struct member *member) {
  struct totals totals = live_totals_read(&collector->memory.arena->slots[member->slot].totals);
  if (!member->began || memcmp(&totals, &member->totals, sizeof totals) == 0) return VMSCOPE_OK;
  member->totals = totals;
  collector->has_changes = true;
  if (totals.rate > collector->rate && totals.rate <= RATE_MOST) collector->rate = totals.rate;
  struct record_totals record = {{sizeof record, RECORD_TOTALS, clock_now()}, totals};
  return store_add(&collector->store, member->stream, &record.header);
}

static void add_totals(struct totals *sum, const struct totals *part) {
  if (part->rate) {
    sum->rate = part->rate;
    sum->mode = part->mode;
  }
  sum->triggers |= part->triggers;
  sum->taken += part->taken;
  sum->lost += part->lost;
  sum->cpu += part->cpu;
  sum->cost += part->cost;
  if (part->elapsed > sum->elapsed) sum->elapsed = part->elapsed;
}

/* Reads a member for the last time. The last member takes its place in the list. */
static vmscope_status remove_member(struct collector *collector, struct member *member) {
  vmscope_status status = read_ring(collector, member);
  if (!status) status = pass_totals(collector, member);
  if (status) return status;
  status = store_close_stream(&collector->store, member->stream, clock_now());
  collector->has_changes = true;
  add_totals(&collector->removed, &member->totals);
  /* One that still runs would go on writing into the slot of the next process. */
  if (member->ended) shared_memory_free_slot(&collector->memory, member->slot);
  collector->taken[member->slot] = false;
  release(member);
  *member = collector->members[--collector->member_count];
  return status;
}

/* `most` receives how many bytes the fullest ring held. */
static vmscope_status read_members(struct collector *collector, uint64_t *most) {
  vmscope_status status = add_new_members(collector);
  if (status) return status;
  detect_exits(collector);
  for (size_t i = 0; i < collector->member_count && !status; i++) {
    struct member *member = &collector->members[i];
    uint64_t before = member->reader.tail;
    status = read_ring(collector, member);
    if (!status) status = pass_totals(collector, member);
    if (member->reader.tail - before > *most) *most = member->reader.tail - before;
  }
  for (size_t i = collector->member_count; i-- > 0 && !status;)
    if (collector->members[i].ended) status = remove_member(collector, &collector->members[i]);
  return status;
}

/* ---- Pacing and committing ---- */

static uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Long enough to cost nothing, but a ring should be only an eighth full at the pace just seen, and
 * only half full if a thread suddenly goes as deep as a stack can be. */
static uint64_t next_delay(const struct collector *collector, uint64_t passed, uint64_t bytes) {
  uint64_t capacity = collector->memory.ring_capacity;
  uint64_t delay = smaller(2 * collector->delay, LONGEST_DELAY);
  delay = smaller(delay, SECOND * (capacity / 2) / (collector->rate * LARGEST_SAMPLE));
  if (bytes) delay = smaller(delay, smaller(passed, SECOND) * (capacity / 8) / bytes);
  return delay > SHORTEST_DELAY ? delay : SHORTEST_DELAY;
}

static uint64_t cost(const struct collector *collector) {
  return clock_read(CLOCK_THREAD_CPUTIME_ID) - collector->cost_before;
}

static vmscope_status describe_losses(const struct collector *collector, struct builder *builder) {
  vmscope_status status = VMSCOPE_OK;
  if (collector->overwritten == 1)
    status = builder_set_note(
        builder, "overwritten",
        "Process %d overwrote its buffer of samples, so its later samples are lost.",
        collector->overwriter);
  else if (collector->overwritten)
    status =
        builder_set_note(builder, "overwritten",
                         "%" PRIu64 " processes overwrote their buffers of samples, so their later "
                         "samples are lost.",
                         collector->overwritten);
  if (!status) status = missed_describe(&collector->memory.arena->launches, builder);
  uint32_t turned_away = collector->memory.arena->turned_away;
  if (status || !turned_away) return status;
  return builder_set_note(builder, "turned_away",
                          "%" PRIu32 " %s not profiled: at most %zu can be at one time.",
                          turned_away, turned_away == 1 ? "process was" : "processes were",
                          collector->memory.slot_count);
}

static vmscope_status describe_run(const struct collector *collector, struct builder *builder) {
  vmscope_status status = store_describe_cost(&collector->store, builder);
  return status ? status : describe_losses(collector, builder);
}

/* Even without changes the builder may have samples that it held back last time. */
static vmscope_status commit(struct collector *collector) {
  if (collector->has_changes) collector->store.cost = cost(collector);
  vmscope_status status =
      collector->has_changes ? describe_run(collector, collector->store.builder) : VMSCOPE_OK;
  collector->has_changes = false;
  collector->committed = collector->polled;
  return status ? status : builder_commit(collector->store.builder);
}

static void stop_recorders(struct collector *collector) {
  if (collector->memory.arena) collector->memory.arena->finished = 1;
}

/* ---- The collector ---- */

vmscope_status collector_set_options(struct collector *collector, const char *start_options,
                                     bool paused) {
  struct text text = text_of(start_options);
  if (text.size >= ARENA_OPTIONS_SIZE)
    return error_set(VMSCOPE_INVALID, "the options are longer than %d bytes", ARENA_OPTIONS_SIZE);
  struct options options = OPTIONS_DEFAULT;
  vmscope_status status = options_apply(&options, text.data, false);
  if (status) return status;
  memcpy(collector->memory.arena->options, text.data, text.size + 1);
  collector->memory.arena->paused = paused;
  if (!paused || !collector->paused_at) collector->paused_at = paused ? clock_now() : 0;
  collector->rate = (uint64_t)options.rate;
  collector->delay = NEW_PROCESS_DELAY;
  return VMSCOPE_OK;
}

vmscope_status collector_create(struct builder *builder, const struct collector_options *options,
                                struct collector **collector) {
  struct collector *self = calloc(1, sizeof *self);
  if (!self) return error_no_memory();
  self->store = (struct store){builder, .window = options->window};
  self->cost_before = clock_read(CLOCK_THREAD_CPUTIME_ID);
  self->polled = clock_now();
  vmscope_status status = shared_memory_create(&self->memory, options->ring_capacity);
  if (!status) status = collector_set_options(self, options->start_options, options->paused);
  if (status)
    collector_destroy(self);
  else
    *collector = self;
  return status;
}

const char *collector_arena_path(const struct collector *collector) {
  return collector->memory.path;
}

struct arena *collector_arena(const struct collector *collector) {
  return collector->memory.arena;
}

int collector_arena_descriptor(const struct collector *collector) {
  return collector->memory.descriptor;
}

vmscope_status collector_poll(struct collector *collector) {
  uint64_t now = clock_now(), joined = collector->joined, bytes = 0;
  vmscope_status status = read_members(collector, &bytes);
  collector->delay = next_delay(collector, now - collector->polled, bytes);
  if (collector->joined != joined) collector->delay = smaller(collector->delay, NEW_PROCESS_DELAY);
  collector->polled = now;

  if (!status && collector->joined && !collector->store.window &&
      now - collector->committed >= COMMIT_INTERVAL)
    status = commit(collector);
  uint64_t spent = cost(collector);
  collector->memory.arena->collector_cost = spent;
  if (collector->store.window) collector->store.cost = spent;
  if (status) stop_recorders(collector);
  return status;
}

void collector_begin_file(struct collector *collector) {
  collector->store.earlier_cost = collector->store.cost;
  collector->has_changes = true;
}

uint64_t collector_due(const struct collector *collector) {
  return collector->polled + collector->delay;
}

bool collector_has_heard(const struct collector *collector) { return collector->joined > 0; }

size_t collector_process_count(const struct collector *collector) {
  return collector->member_count;
}

struct totals collector_totals(const struct collector *collector) {
  struct totals sum = collector->removed;
  for (size_t i = 0; i < collector->member_count; i++)
    add_totals(&sum, &collector->members[i].totals);
  return sum;
}

vmscope_status collector_copy(const struct collector *collector, struct builder *builder) {
  /* While sampling is paused the window stands still, so that the recent past is not lost. */
  uint64_t now = collector->paused_at ? collector->paused_at : clock_now();
  vmscope_status status = store_copy(&collector->store, builder, now);
  for (size_t i = 0; i < collector->member_count && !status; i++)
    status = store_copy_stream(&collector->store, collector->members[i].stream, builder, now);
  return status ? status : describe_run(collector, builder);
}

vmscope_status collector_finish(struct collector *collector) {
  uint64_t now = clock_now(), bytes = 0;
  stop_recorders(collector);
  vmscope_status status = read_members(collector, &bytes);
  while (!status && collector->member_count)
    status = remove_member(collector, &collector->members[collector->member_count - 1]);
  if (status || !collector->joined) return status;
  status = store_copy(&collector->store, collector->store.builder, now);
  collector->store.cost = cost(collector);
  if (!status) status = describe_run(collector, collector->store.builder);
  return status ? status : builder_finish(collector->store.builder);
}

void collector_destroy(struct collector *collector) {
  if (!collector) return;
  stop_recorders(collector);
  for (size_t i = 0; i < collector->member_count; i++) {
    struct member *member = &collector->members[i];
    if (collector->store.window && member->stream)
      (void)store_close_stream(&collector->store, member->stream, 0);
    release(member);
  }
  store_free(&collector->store);
  shared_memory_destroy(&collector->memory);
  free(collector);
}
