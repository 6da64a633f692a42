#include "vm-plugin/output/local.h"

#include "protocol/stream/history.h"

#include <sys/mman.h>

enum { RING_CAPACITY = 4 << 20, HISTORY_LIMIT = 256 << 20 };

static struct ring_positions positions;
static struct live_totals totals;
static struct ring_reader reader;
static struct history *history;

void local_drain(void) {
  if (history) ring_read(&reader, history_add, history);
}

bool local_begin(struct sink *sink, uint64_t window) {
  if (!reader.ring.data) {
    char *data =
        mmap(NULL, RING_CAPACITY, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) return false;
    sink->ring = reader.ring = (struct ring){&positions, data, RING_CAPACITY};
    sink->totals = &totals;
  }
  struct history *empty = history_create(HISTORY_LIMIT, window);
  if (!empty) return false;
  local_drain();
  sink_drop_backlog(sink);
  buffer_reset(&reader.pieces);
  history_destroy(history);
  history = empty;
  totals.taken = totals.lost = totals.lost_records = 0;
  totals.elapsed = totals.cpu = totals.seen = totals.cost = 0;
  return true;
}

vmscope_status local_supply(void *unused, record_visitor *visit, void *context) {
  (void)unused;
  if (!history) return VMSCOPE_OK;
  /* While sampling is stopped the window stands still, so that the recent past is not lost. */
  struct record_totals record = {{sizeof record, RECORD_TOTALS, 0}, live_totals_read(&totals)};
  local_drain();
  history_add(history, &record.header);
  return history_supply(history, visit, context);
}

void local_leave(struct sink *sink) {
  if (reader.ring.data) munmap(reader.ring.data, RING_CAPACITY);
  ring_reader_free(&reader);
  reader = (struct ring_reader){0};
  positions.head = positions.tail = 0;
  sink->ring.data = NULL;
  history_destroy(history);
  history = NULL;
}
