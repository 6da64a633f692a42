#include "vm-plugin/output/local.h"

#include "protocol/base/clock.h"
#include "protocol/stream/history.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"

#include <sys/mman.h>

enum { RING_CAPACITY = 4 << 20, HISTORY_LIMIT = 256 << 20 };

static struct sink *const sink = &sinks[SINK_LOCAL];
static struct ring_positions positions;
static struct live_totals pending; /* counted by the sink, and not yet added to the streams */
static struct ring_reader reader;
static LIST_HEAD(, local_stream) streams; /* changed under LOCK_OUTPUT and LOCK_HISTORY */

struct local_stream *local_next(struct local_stream *stream) {
  return stream ? LIST_NEXT(stream, link) : LIST_FIRST(&streams);
}

#define FOR_STREAMS(at) for (struct local_stream * (at) = NULL; ((at) = local_next(at));)

/* By its time, since a record may still be in the ring when the stream is switched. */
static bool was_on(const struct local_stream *stream, uint64_t time) {
  return time >= stream->switched_on && (stream->is_on || time < stream->switched_off);
}

static vmscope_status distribute(void *unused, const struct record *record) {
  (void)unused;
  bool is_for_all = record->kind != RECORD_SAMPLE && record->kind != RECORD_EVENT;
  FOR_STREAMS(stream) {
    if (!stream->history || !(is_for_all || was_on(stream, record->time))) continue;
    if (!stream->is_being_read) {
      history_add(stream->history, record);
      continue;
    }
    buffer_add(&stream->arrived, record, record->size);
    if (!stream->arrived.failed) continue;
    ++*(record->kind == RECORD_SAMPLE ? &stream->totals.lost : &stream->totals.lost_records);
  }
  return VMSCOPE_OK;
}

/* A history counts the samples that were taken by itself. */
static void distribute_totals(void) {
  struct totals step = {.triggers = atomic_exchange(&pending.triggers, 0),
                        .lost = atomic_exchange(&pending.lost, 0),
                        .lost_records = atomic_exchange(&pending.lost_records, 0),
                        .elapsed = atomic_exchange(&pending.elapsed, 0),
                        .cpu = atomic_exchange(&pending.cpu, 0),
                        .seen = atomic_exchange(&pending.seen, 0),
                        .cost = atomic_exchange(&pending.cost, 0)};
  FOR_STREAMS(stream) {
    struct totals *totals = &stream->totals;
    totals->lost_records += step.lost_records;
    if (!stream->is_on) continue;
    totals->rate = pending.rate;
    totals->mode = pending.mode;
    totals->triggers |= step.triggers;
    totals->lost += step.lost;
    totals->elapsed += step.elapsed;
    totals->cpu += step.cpu;
    totals->seen += step.seen;
    totals->cost += step.cost;
  }
}

static void drain(bool has_output_lock) {
  if (!reader.ring.data) return;
  do ring_read(&reader, distribute, NULL);
  while (has_output_lock && !sink_flush(sink));
}

void local_try_drain(bool has_output_lock) {
  if (!try_lock(LOCK_HISTORY)) return;
  drain(has_output_lock);
  unlock(LOCK_HISTORY);
}

/* Under LOCK_OUTPUT. Takes LOCK_HISTORY, and brings every stream up to date. */
static void lock_streams(void) {
  lock(LOCK_HISTORY);
  drain(true);
  distribute_totals();
}

static bool map_ring(void) {
  char *data =
      mmap(NULL, RING_CAPACITY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return false;
  sink->ring = reader.ring = (struct ring){&positions, data, RING_CAPACITY};
  sink->totals = &pending;
  return true;
}

bool local_begin(struct local_stream *stream, uint64_t window) {
  struct buffer process = {0};
  process_describe(&process, (struct outer_pids){0});
  lock_streams();
  bool has_room = !process.failed && (reader.ring.data || map_ring());
  struct history *empty = has_room ? history_create(HISTORY_LIMIT, window) : NULL;
  if (empty) {
    history_add(empty, (const struct record *)process.data);
    history_destroy(stream->history);
    if (!stream->is_open) LIST_INSERT_HEAD(&streams, stream, link);
    stream->is_open = true;
    stream->history = empty;
    stream->window = window;
    stream->switched_on = stream->switched_off = clock_now();
    stream->totals = (struct totals){.rate = stream->totals.rate, .mode = stream->totals.mode};
  }
  unlock(LOCK_HISTORY);
  buffer_free(&process);
  return empty != NULL;
}

void local_send(void *to, const char *records, size_t size) {
  const struct local_stream *stream = to;
  lock(LOCK_HISTORY);
  drain(true);
  for (EACH_RECORD(record, records, size))
    if (stream->history) history_add(stream->history, record);
  unlock(LOCK_HISTORY);
}

void local_switch(struct local_stream *stream, bool is_on) {
  if (stream->is_on == is_on) return;
  lock(LOCK_OUTPUT);
  lock_streams();
  stream->is_on = is_on;
  *(is_on ? &stream->switched_on : &stream->switched_off) = clock_now();
  unlock(LOCK_HISTORY);
  unlock(LOCK_OUTPUT);
}

vmscope_status local_supply(void *from, record_visitor *visit, void *context) {
  struct local_stream *stream = from;
  lock(LOCK_OUTPUT);
  lock_streams();
  struct history *history = stream->history;
  /* With no time of its own, it leaves the window where sampling stopped. */
  struct record_totals totals = {{sizeof totals, RECORD_TOTALS, 0}, stream->totals};
  stream->is_being_read = history != NULL;
  unlock(LOCK_HISTORY);
  unlock(LOCK_OUTPUT);
  if (!history) return VMSCOPE_OK;
  history_add(history, &totals.header);
  vmscope_status status = history_supply(history, visit, context);
  lock(LOCK_HISTORY);
  for (EACH_RECORD(record, stream->arrived.data, stream->arrived.size))
    history_add(history, record);
  buffer_free(&stream->arrived);
  stream->is_being_read = false;
  unlock(LOCK_HISTORY);
  return status;
}

void local_close(struct local_stream *stream) {
  if (!stream->is_open) return;
  lock(LOCK_OUTPUT);
  lock(LOCK_HISTORY);
  LIST_REMOVE(stream, link);
  unlock(LOCK_HISTORY);
  unlock(LOCK_OUTPUT);
  history_destroy(stream->history);
  *stream = (struct local_stream){0};
}

void local_after_fork(void) {
  if (reader.ring.data) munmap(reader.ring.data, RING_CAPACITY);
  ring_reader_free(&reader);
  reader = (struct ring_reader){0};
  positions.head = positions.tail = 0;
  sink->ring.data = NULL;
  FOR_STREAMS(stream) {
    history_destroy(stream->history);
    stream->history = NULL;
  }
}
