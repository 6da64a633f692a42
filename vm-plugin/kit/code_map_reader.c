#include "vm-plugin/kit/code_map_reader.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/stream/code_record.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/kit/unwritten.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/stack/host.h"
#include "vm-plugin/stack/walk_frame_pointers.h"

#include <fcntl.h>
#include <unistd.h>

enum { BACKLOG_ROOM = 6 << 20 };

#define TURN (15 * MILLISECOND) /* of CPU time; the sampler thread takes no samples meanwhile */
#define SEARCH_INTERVAL (300 * MILLISECOND)
#define COLLECTOR_PATIENCE (500 * MILLISECOND)

static _Atomic bool has_code;

/* All under LOCK_UPKEEP. */
static struct code_maps *maps;
static uint64_t turn_ends, search_due, report_count;
static int pipe_ends[2] = {-1, -1};

bool announced_any(void) { return has_code; }

uint64_t announced_new_id(void *unused) {
  (void)unused;
  return registry_new_id();
}

static void add_code(const struct buffer *records, const struct record *record) {
  struct code_record code = code_record_open(record);
  if (code.fixed.flags & CODE_MACHINERY)
    frame_pointers_add_stub(code.fixed.address, code.bytes.size);
  else
    frame_pointers_learn(code.bytes);
  has_code = true;
  publish_pause(true);
  registry_add(records);
  publish_pause(false);
}

bool announced_report(void *unused, const struct buffer *records) {
  (void)unused;
  const struct record *record = (const struct record *)records->data;
  while (record->kind == RECORD_FUNCTION)
    record = (const struct record *)((const char *)record + record->size);
  if (record->kind == RECORD_CODE) {
    add_code(records, record);
  } else if (record->kind == RECORD_CODE_MOVE) {
    const struct record_code_update *move = (const struct record_code_update *)record;
    registry_move_late(move->id, move->address, record->time);
  } else if (record->kind == RECORD_SOURCE) {
    report_retained(((const struct record_source *)record)->id, RETAIN_WHILE_ROOM, records);
  } else {
    struct cursor tail = cursor_over(record + 1, record->size - sizeof *record);
    struct text key = cursor_text(&tail);
    report_retained(hash_bytes(RECORD_NOTE, key.data, key.size), RETAIN_ALWAYS, records);
  }
  return true;
}

/* What waits in a file is not lost, as what overflows the backlog would be. */
static size_t backlog(void) {
  lock(LOCK_OUTPUT);
  size_t size = sinks[SINK_SHARED].backlog.size - sinks[SINK_SHARED].sent;
  unlock(LOCK_OUTPUT);
  return size;
}

static bool report_in_turn(void *unused, const struct buffer *records) {
  enum { CLOCK_EVERY = 64 };
  announced_report(unused, records);
  if (backlog() > BACKLOG_ROOM && shared_arena()) return false;
  return !turn_ends || ++report_count % CLOCK_EVERY ||
         clock_read(CLOCK_THREAD_CPUTIME_ID) < turn_ends;
}

/* Another thread may unmap the code at any moment, so the kernel does the copying. */
static bool read_memory(void *unused, uint64_t address, void *bytes, size_t size) {
  (void)unused;
  if (pipe_ends[0] < 0 && pipe2(pipe_ends, O_CLOEXEC | O_NONBLOCK) != 0) return false;
  struct memory memory;
  memory_begin(&memory, pipe_ends);
  return memory_read_slowly(&memory, address, bytes, size);
}

static bool ignores(void *unused, const char *path) {
  (void)unused;
  return publish_is_writing(path);
}

static bool open_maps(void) {
  static const struct code_maps_client client = {.new_id = announced_new_id,
                                                 .report = report_in_turn,
                                                 .read_memory = read_memory,
                                                 .ignores = ignores,
                                                 .add_unwritten = unwritten_add};
  if (!maps) maps = code_maps_create(0, &client);
  return maps;
}

/* Whichever host comes first. */
static void begin_program(char **unused) {
  (void)unused;
  lock(LOCK_UPKEEP);
  if (!maps && open_maps()) code_maps_begin_program(maps);
  unlock(LOCK_UPKEEP);
}

void announced_expect_dump(const char *path) {
  begin_program(NULL);
  lock(LOCK_UPKEEP);
  if (maps) code_maps_add_dump(maps, path);
  unlock(LOCK_UPKEEP);
}

/* Returns false if the collector has stopped reading. */
static bool wait_for_room(void) {
  uint64_t deadline = clock_now() + COLLECTOR_PATIENCE;
  while (backlog() > BACKLOG_ROOM / 2 && clock_now() < deadline) {
    usleep(1000);
    output_flush();
  }
  return backlog() <= BACKLOG_ROOM;
}

static void upkeep(bool is_last) {
  if ((!is_last && !sampler_options()) || !open_maps()) return;
  uint64_t now = clock_now();
  unsigned flags = is_last ? CODE_MAPS_LAST : 0;
  if ((is_last || now >= search_due) && atomic_exchange(&walk_met_foreign_code, false)) {
    flags |= CODE_MAPS_SEARCH;
    search_due = now + (has_code ? 5 : 1) * SEARCH_INTERVAL;
  }
  turn_ends = is_last ? 0 : clock_read(CLOCK_THREAD_CPUTIME_ID) + TURN;
  bool is_done = code_maps_poll(maps, flags);
  while (is_last && !is_done && wait_for_room()) is_done = code_maps_poll(maps, CODE_MAPS_LAST);
  if (is_last && !is_done)
    report_note("code maps behind", "The collector did not keep up, so the code that the VM "
                                    "announced last has no names.");
  for (int *end = pipe_ends; end < pipe_ends + 2 && *end >= 0; *end++ = -1) close(*end);
}

static const struct host code_maps_host = {"code maps", .preload = begin_program, .upkeep = upkeep};
HOST(code_maps_host);
