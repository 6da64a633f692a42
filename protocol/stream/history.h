/* One process's stream, kept in memory until someone asks for a profile. Not thread-safe.
 *
 * A sample takes about 56 bytes, since equal stacks are kept once. With a `window`, older samples
 * are discarded, along with the code that died before them. Once there is much dead code, that in
 * which no sample fell is dropped. So are the older functions and sources that nothing refers to.
 * Past the memory `limit` the oldest samples go too, and count as lost. */
#pragma once

#include "protocol/stream/records.h"

struct history;

/* `window` is in nanoseconds, or 0 to keep everything. Returns NULL when out of memory. */
struct history *history_create(size_t limit, uint64_t window);
void history_destroy(struct history *history);

/* A record_visitor. What it cannot keep it counts as lost, so it never fails. The record may come
 * from an untrusted process. */
vmscope_status history_add(void *history, const struct record *record);

/* A record_supplier: the descriptions first, then the samples, then the latest RECORD_TOTALS with
 * the history's own losses and discards added. */
vmscope_status history_supply(void *history, record_visitor *visit, void *context);
