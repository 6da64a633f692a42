/* Indexes a binary's .debug_frame, for a recorder's signal handler. */
#pragma once

#include "analysis/symbols/debug_info.h"
#include "protocol/stream/frame_tables.h"

/* Fills the empty `table` with a struct frame_table. Returns false if it would have no entries, or
 * is too large. */
bool frame_table_make(struct debug_info *debug, struct buffer *table);
