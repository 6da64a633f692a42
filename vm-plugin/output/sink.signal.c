#include "vm-plugin/output/sink.h"

struct sink sinks[SINK_COUNT];
_Atomic uint32_t output_epoch = 1;

void sinks_write_sample(const struct record_sample *sample) {
  FOR_SAMPLED_SINKS(sink) {
    sink->totals->taken++;
    if (!ring_write(&sink->ring, sample, sample->header.size, false, sink->ring.capacity / 8))
      sink->totals->lost++;
  }
}

static bool write_to_all(const struct record *record, bool leaves_half) {
  bool is_written = record->size <= RING_MAX_PIECE;
  FOR_OPEN_SINKS(sink) {
    size_t spare = leaves_half ? sink->ring.capacity / 2 : 0;
    is_written = is_written && ring_write(&sink->ring, record, record->size, false, spare);
  }
  return is_written;
}

bool sinks_announce(const struct record *record) { return write_to_all(record, false); }
bool sinks_offer(const struct record *record) { return write_to_all(record, true); }
