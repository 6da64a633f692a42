#include "recording/collector/collector.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/sandbox.h"
#include "protocol/launch/program.h"
#include "protocol/stream/options.h"
#include "recording/collector/answerer.h"
#include "recording/collector/last_map.h"
#include "recording/collector/store.h"

#include <alloca.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define SHORTEST_DELAY (2 * MILLISECOND)
/* A new process has much to report, or many siblings. */
#define NEW_PROCESS_DELAY (10 * MILLISECOND)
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
  struct last_map last_map;
};

struct collector {
  int descriptor; /* of the arena's memory */
  struct arena *arena;
  size_t ring_capacity;      /* our own copy: any process can change the arena's */
  size_t slot_count;         /* fewer than ARENA_SLOTS under a limit on the size of files */
  char path[64];             /* by which other processes open the arena */
  struct answerer *answerer; /* or NULL */
  struct store store;
  uint64_t rate;                                   /* the highest that any process was asked for */
  uint64_t streamless_cpu, earlier_streamless_cpu; /* as last written, and in earlier files */
  uint64_t cost_before;                            /* our CPU time when the collector was made */
  uint64_t polled, delay;  /* when the last poll began, and how long after it the next is due */
  uint64_t paused_at;      /* when, or 0 if the arena asks for samples */
  uint64_t committed;      /* when */
  uint64_t joined;         /* how many members there have been */
  uint64_t overwritten;    /* how many of them turned unreadable */
  pid_t overwriter;        /* the last of those */
  struct totals removed;   /* of those that have gone */
  bool is_shared;          /* see collector_share_builder */
  bool has_changes;        /* something has come since the last commit */
  bool taken[ARENA_SLOTS]; /* which slots have a member */
  size_t member_count;
  struct member members[ARENA_SLOTS];
};

/* ---- The arena ---- */

/* Only the header and the rings in use are mapped, and only the pages that a process has written
 * take up memory. */

static vmscope_status memory_error(void) {
  return error_set(VMSCOPE_SYSTEM, "cannot set up shared memory: %s", strerror(errno));
}

/* `ulimit -f` applies to a memfd too. If even its hard limit is low, there are fewer slots. */
static vmscope_status set_size(struct collector *collector) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0) return memory_error();
  if (limit.rlim_max < ARENA_HEADER_SPACE + collector->ring_capacity)
    return error_set(VMSCOPE_SYSTEM, "the limit on the size of files (ulimit -f) leaves no room "
                                     "for the buffer of samples");
  uint64_t size = limit.rlim_max < ARENA_SIZE ? limit.rlim_max : ARENA_SIZE;
  collector->slot_count =
      (size - ARENA_HEADER_SPACE - collector->ring_capacity) / ARENA_RING_SPACE + 1;

  (void)setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
  vmscope_status status =
      ftruncate(collector->descriptor, (off_t)size) ? memory_error() : VMSCOPE_OK;
  (void)setrlimit(RLIMIT_FSIZE, &limit);
  return status;
}

/* /proc may number us differently from getpid, if it belongs to another pid namespace. */
static vmscope_status find_path(struct collector *collector) {
  char self[16] = "";
  if (readlink("/proc/self", self, sizeof self - 1) < 0)
    return error_set(VMSCOPE_SYSTEM, "cannot read /proc/self: %s", strerror(errno));
  (void)snprintf(collector->path, sizeof collector->path, "/proc/%s/fd/%d", self,
                 collector->descriptor);
  collector->arena->collector_in_proc = (uint32_t)strtoul(self, NULL, 10);
  return VMSCOPE_OK;
}

static void *map(const struct collector *collector, uint64_t offset, size_t size) {
  void *start =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, collector->descriptor, (off_t)offset);
  if (start == MAP_FAILED) return NULL;
  madvise(start, size, MADV_DONTFORK); /* a viewer's children would keep the memory alive */
  return start;
}

static vmscope_status create_arena(struct collector *collector) {
  collector->descriptor = memfd_create(ARENA_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (collector->descriptor < 0) return memory_error();
  vmscope_status status = set_size(collector);
  if (status) return status;
  /* A process that could shrink it could kill us with SIGBUS. */
  if (fcntl(collector->descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      fcntl(collector->descriptor, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
    return memory_error();
  collector->arena = map(collector, 0, ARENA_HEADER_SPACE);
  if (!collector->arena) return memory_error();

  collector->arena->magic = ARENA_MAGIC;
  collector->arena->launches.sandbox = sandbox_learn(NULL);
  collector->arena->collector_pid = (uint32_t)getpid();
  collector->arena->ring_capacity = (uint32_t)collector->ring_capacity;
  for (size_t slot = collector->slot_count; slot < ARENA_SLOTS; slot++)
    collector->arena->slots[slot].state = SLOT_CLAIMED;
  return find_path(collector);
}

/* Gives the ring's pages back to the system, and the slot to the next process. gVisor cannot take
 * pages back. */
static void free_slot(struct collector *collector, const struct member *member) {
  struct arena_slot *shared = &collector->arena->slots[member->slot];
  if (fallocate(collector->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                (off_t)arena_ring_offset(member->slot), (off_t)collector->ring_capacity) != 0)
    memset(member->reader.ring.data, 0, MIN(shared->positions.head, collector->ring_capacity));
  shared->pid = 0;
  memset(&shared->totals, 0, sizeof shared->totals);
  memset(&shared->positions, 0, sizeof shared->positions);
  shared->state = SLOT_FREE;
}

/* ---- Members ---- */

static int open_watch(pid_t pid) {
  int watch = (int)SANDBOX_CALL(pidfd_open, pid, 0);
  if (watch < 0 || watch + SPARE_DESCRIPTORS < sysconf(_SC_OPEN_MAX)) return watch;
  close(watch);
  return -1;
}

static vmscope_status add_new_members(struct collector *collector) {
  struct arena *arena = collector->arena;
  size_t used = arena->slots_used;
  for (size_t slot = 0; slot < used && slot < collector->slot_count; slot++) {
    if (collector->taken[slot] || arena->slots[slot].state != SLOT_OPEN) continue;
    struct member *member = &collector->members[collector->member_count++];
    pid_t pid = (pid_t)arena->slots[slot].pid;
    *member = (struct member){.slot = slot, .pid = pid, .watch = open_watch(pid)};
    collector->taken[slot] = true;
    collector->joined++;
    char *data = map(collector, arena_ring_offset(slot), collector->ring_capacity);
    if (!data) return memory_error();
    member->reader.ring =
        (struct ring){&arena->slots[slot].positions, data, collector->ring_capacity};
    vmscope_status status = store_open_stream(&collector->store, &member->stream);
    if (status) return status;
  }
  return VMSCOPE_OK;
}

static void release(struct member *member) {
  if (member->watch >= 0) close(member->watch);
  if (member->reader.ring.data) munmap(member->reader.ring.data, member->reader.ring.capacity);
  ring_reader_free(&member->reader);
  last_map_free(&member->last_map);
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
    struct member *earlier = other->began < member->began ? other : member;
    earlier->ended = true;
    last_map_free(&earlier->last_map); /* a map under that pid is now the later one's */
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
  last_map_notice(&member->last_map, member->pid, record);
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
  struct totals totals = live_totals_read(&collector->arena->slots[member->slot].totals);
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
  if (!status && member->ended)
    status = last_map_read(&member->last_map, &collector->store, member->stream);
  if (status) return status;
  status = store_close_stream(&collector->store, member->stream, clock_now());
  collector->has_changes = true;
  add_totals(&collector->removed, &member->totals);
  /* One that still runs would go on writing into the slot of the next process. */
  if (member->ended) free_slot(collector, member);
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

/* ---- Programs that were not profiled ---- */

#define UNLOADED "no profile was written, because %s never loaded the recorder"
#define UNIDENTIFIED                                                                               \
  "vmscope was stopped, could start no thread, or may not look into that namespace. Run vmscope "  \
  "in there"
#define FATAL_FILTER " a seccomp filter that could kill it for the system calls of sampling"
#define ATTACH_AS_ROOT "To profile it from outside, run as root: vmscope attach PID"

/* The cause and the way out, to follow the word "it". */
static const char *const explanations[OBSTACLE_COUNT] = {
    [OBSTACLE_STATIC] = "is statically linked, so it ignores LD_PRELOAD",
    [OBSTACLE_PRIVILEGED] = "is setuid or setgid, or has file capabilities, so it ignores "
                            "LD_PRELOAD. " ATTACH_AS_ROOT,
    [OBSTACLE_PROCESSOR] =
        "is built for 32 bits or another processor. What it starts is missed too",
    [OBSTACLE_C_LIBRARY] = "uses another C library, or an older glibc than vmscope was built "
                           "with. What it starts is missed too",
    [OBSTACLE_GO] = "is written in Go, whose runtime can take the signal that the recorder needs",
    [OBSTACLE_ENVIRONMENT] = "was started without our LD_PRELOAD or " ARENA_VARIABLE ". Pass "
                             "both on, or put `vmscope run` directly before it",
    [OBSTACLE_LIBRARIES] = "cannot read the libraries of vmscope. Keep them where it can",
    [OBSTACLE_FILTER] = "runs under" FATAL_FILTER,
    [OBSTACLE_OWN_FILTER] = "asked for" FATAL_FILTER,
    [OBSTACLE_STALLED] = "began in a container while vmscope was stopped, and did not wait for it",
    [OBSTACLE_ARENA] = "runs as another user, or in a sandbox that vmscope may not reach into, so "
                       "it cannot open our shared memory. Put `vmscope run` directly before it"};

/* Returns the whole of `text`. */
static const char *add_explanation(struct buffer *text, const struct launches *launches,
                                   enum obstacle obstacle) {
  buffer_add_string(text, explanations[obstacle]);
  const char *refusal = launches->refusal;
  if (obstacle_leads_outside(obstacle))
    buffer_format(text, ". Nor can it be sampled from outside: %.*s", LAUNCHES_REFUSAL_SIZE,
                  *refusal ? refusal : "vmscope did not answer in time");
  if (obstacle == OBSTACLE_FILTER || obstacle == OBSTACLE_OWN_FILTER)
    buffer_format(text, ", such as %s. To sample it from outside, run: vmscope attach PID",
                  sandbox_name(launches->fatal_call));
  return buffer_string(text);
}

vmscope_status collector_explain_silence(const struct collector *collector, const char *command) {
  if (collector->arena->is_loaded && collector->arena->is_optional)
    return error_set(VMSCOPE_NOT_FOUND, "no profile was written, because %s never started sampling",
                     command);
  if (collector->arena->unidentified)
    return error_set(
        VMSCOPE_NOT_FOUND,
        "no profile was written, because %s ran in another pid namespace: " UNIDENTIFIED, command);
  const char *path = program_search(command, alloca(program_search_size(command)));
  struct program program = program_inspect(path, NULL);
  if (*program.interpreter) path = program.interpreter;
  for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++) {
    if (!collector->arena->launches.missed[obstacle][0].count) continue;
    struct buffer text = {0};
    error_describe(UNLOADED ": %s %s", command, path,
                   add_explanation(&text, &collector->arena->launches, obstacle));
    buffer_free(&text);
    return VMSCOPE_NOT_FOUND;
  }
  return error_set(VMSCOPE_NOT_FOUND, UNLOADED ". It may have ended before that", command);
}

/* Adds "a (3 times), b, 2 more", and returns how many parts that has. */
static size_t add_names(struct buffer *names, const struct missed_program *entries) {
  size_t parts = 0;
  for (size_t i = 0; i <= LAUNCHES_NAMES; i++) {
    uint32_t count = entries[i].count;
    if (!count) continue;
    if (parts++) buffer_add_string(names, ", ");
    if (i == LAUNCHES_NAMES)
      buffer_format(names, "%" PRIu32 " more", count);
    else
      buffer_format(names, "%.*s", LAUNCHES_NAME_SIZE, entries[i].name);
    if (i < LAUNCHES_NAMES && count > 1) buffer_format(names, " (%" PRIu32 " times)", count);
  }
  return parts;
}

/* Sets one note for each obstacle that a program has met. */
static vmscope_status describe_missed(const struct launches *launches, struct builder *builder) {
  vmscope_status status = VMSCOPE_OK;
  for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT && !status;
       obstacle++) {
    if (!launches->missed[obstacle][0].key) continue;
    struct buffer names = {0};
    size_t parts = add_names(&names, launches->missed[obstacle]);
    char key[32];
    (void)snprintf(key, sizeof key, "missed %d", obstacle);
    /* An exec that was counted last time may have failed since: an empty note withdraws it. */
    const char *outcome = parts == 1 ? "was not profiled" : "were not profiled";
    if (obstacle == OBSTACLE_GO) outcome = "may lack samples";
    if (obstacle == OBSTACLE_OWN_FILTER) outcome = "had to be left alone";
    buffer_format(&names, " %s: %s ", outcome, parts == 1 ? "it" : "each");
    status =
        parts ? builder_set_note(builder, key, "%s.", add_explanation(&names, launches, obstacle))
              : builder_set_note(builder, key, "%s", "");
    if (names.failed) status = error_no_memory();
    buffer_free(&names);
  }
  return status;
}

/* ---- Pacing and committing ---- */

/* Long enough to cost nothing, but a ring should be only an eighth full at the pace just seen, and
 * only half full if a thread suddenly goes as deep as a stack can be. */
static uint64_t next_delay(const struct collector *collector, uint64_t passed, uint64_t bytes) {
  uint64_t capacity = collector->ring_capacity;
  uint64_t delay = MIN(2 * collector->delay, LONGEST_DELAY);
  delay = MIN(delay, SECOND * (capacity / 2) / (collector->rate * LARGEST_SAMPLE));
  if (bytes) delay = MIN(delay, MIN(passed, SECOND) * (capacity / 8) / bytes);
  return MAX(delay, SHORTEST_DELAY);
}

static uint64_t cost(const struct collector *collector) {
  if (collector->is_shared) return clock_read(CLOCK_PROCESS_CPUTIME_ID) - collector->cost_before;
  return clock_read(CLOCK_THREAD_CPUTIME_ID) - collector->cost_before +
         answerer_cost(collector->answerer);
}

static void read_sums(struct collector *collector) {
  collector->store.cost = cost(collector);
  collector->streamless_cpu = collector->arena->streamless_cpu;
}

/* A window has forgotten the siblings whose samples stand for that time. */
static vmscope_status describe_streamless(const struct collector *collector,
                                          struct builder *builder) {
  uint64_t cpu = collector->streamless_cpu - collector->earlier_streamless_cpu;
  if (!cpu || collector->store.window) return VMSCOPE_OK;
  char text[32];
  (void)snprintf(text, sizeof text, "%" PRIu64, cpu);
  return builder_set_property(builder, "streamless_cpu", text);
}

static vmscope_status describe_run(const struct collector *collector, struct builder *builder) {
  vmscope_status status = store_describe_cost(&collector->store, builder);
  if (!status) status = describe_streamless(collector, builder);
  if (status) return status;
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
  if (!status) status = describe_missed(&collector->arena->launches, builder);
  if (!status && collector->arena->births.have_lacked_perf)
    status = builder_set_note(
        builder, "short lives",
        "Short-lived threads or processes ran in step with the kernel's ticks, as they do on a "
        "busy machine, so their shares are off. Perf events would sample them, at a rate above "
        "the tick's.");
  uint32_t unidentified = collector->arena->unidentified;
  if (!status && unidentified)
    status = builder_set_note(
        builder, "unidentified",
        "%" PRIu32 " %s in another pid namespace %s not profiled: " UNIDENTIFIED ".", unidentified,
        unidentified == 1 ? "process" : "processes", unidentified == 1 ? "was" : "were");
  uint32_t turned_away = collector->arena->turned_away;
  if (status || !turned_away) return status;
  return builder_set_note(
      builder, "turned_away", "%" PRIu32 " %s not profiled: at most %zu can be at one time.",
      turned_away, turned_away == 1 ? "process was" : "processes were", collector->slot_count);
}

/* Even without changes the builder may have samples that it held back last time. */
static vmscope_status commit(struct collector *collector) {
  if (collector->has_changes) read_sums(collector);
  vmscope_status status =
      collector->has_changes ? describe_run(collector, collector->store.builder) : VMSCOPE_OK;
  collector->has_changes = false;
  collector->committed = collector->polled;
  return status ? status : builder_commit(collector->store.builder);
}

static void stop_recorders(struct collector *collector) {
  if (collector->arena) collector->arena->finished = 1;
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
  memcpy(collector->arena->options, text.data, text.size + 1);
  collector->arena->paused = paused;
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
  self->ring_capacity = options->ring_capacity;
  vmscope_status status = create_arena(self);
  if (!status) status = collector_set_options(self, options->start_options, options->paused);
  if (status)
    collector_destroy(self);
  else
    *collector = self;
  return status;
}

void collector_start_answering(struct collector *collector, int file_list) {
  collector->answerer = answerer_start(collector->arena, collector->descriptor, file_list);
  if (!collector->answerer) collector_refuse_watching(collector);
}

void collector_offer_watching(struct collector *collector, thread_watcher *watch, void *context) {
  if (collector->answerer) answerer_set_watcher(collector->answerer, watch, context);
}

void collector_refuse_watching(struct collector *collector) {
  watch_explain(&collector->arena->launches);
}

const char *collector_arena_path(const struct collector *collector) { return collector->path; }

struct arena *collector_arena(const struct collector *collector) {
  return collector->arena;
}

int collector_arena_descriptor(const struct collector *collector) { return collector->descriptor; }

vmscope_status collector_poll(struct collector *collector) {
  uint64_t now = clock_now(), joined = collector->joined, bytes = 0;
  vmscope_status status = read_members(collector, &bytes);
  collector->delay = next_delay(collector, now - collector->polled, bytes);
  if (collector->joined != joined) collector->delay = MIN(collector->delay, NEW_PROCESS_DELAY);
  collector->polled = now;

  if (!status && collector_has_heard(collector) && !collector->store.window &&
      now - collector->committed >= COMMIT_INTERVAL)
    status = commit(collector);
  uint64_t spent = cost(collector);
  collector->arena->collector_cost = spent;
  if (collector->store.window) collector->store.cost = spent;
  if (status) stop_recorders(collector);
  return status;
}

void collector_begin_file(struct collector *collector) {
  collector->store.earlier_cost = collector->store.cost;
  collector->earlier_streamless_cpu = collector->streamless_cpu;
  collector->has_changes = true;
}

uint64_t collector_due(const struct collector *collector) {
  return collector->polled + collector->delay;
}

void collector_share_builder(struct collector *collector) {
  collector->is_shared = collector->has_changes = true;
}

bool collector_has_heard(const struct collector *collector) {
  return collector->joined > 0 || collector->is_shared;
}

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
  if (status || !collector_has_heard(collector)) return status;
  status = store_copy(&collector->store, collector->store.builder, now);
  read_sums(collector);
  if (!status) status = describe_run(collector, collector->store.builder);
  return status ? status : builder_finish(collector->store.builder);
}

void collector_destroy(struct collector *collector) {
  if (!collector) return;
  stop_recorders(collector);
  answerer_stop(collector->answerer);
  for (size_t i = 0; i < collector->member_count; i++) {
    struct member *member = &collector->members[i];
    if (collector->store.window && member->stream)
      (void)store_close_stream(&collector->store, member->stream, 0);
    release(member);
  }
  store_free(&collector->store);
  if (collector->arena) munmap(collector->arena, ARENA_HEADER_SPACE);
  if (collector->descriptor >= 0) close(collector->descriptor);
  free(collector);
}
