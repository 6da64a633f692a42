/* The rings of some perf events, and a thread that moves their records to ordinary memory. */
#ifndef RECORDING_OBSERVER_RINGS_H
#define RECORDING_OBSERVER_RINGS_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

struct rings;

/* Gives each event a ring, as large as is allowed, that may fill at `bytes_a_second`. */
vmscope_status rings_create(const int *events, size_t count, uint64_t bytes_a_second,
                            struct rings **result);
void rings_destroy(struct rings *rings);

/* Adds the whole records that have come since the last call, in no particular order. */
void rings_take(struct rings *rings, struct buffer *records);

#endif
