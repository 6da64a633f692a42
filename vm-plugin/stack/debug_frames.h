/* Unwind rules from a library's .debug_frame, which comes from a collector as frame_tables.h
 * describes. Safe in a signal handler.
 *
 * The first call for a library waits for the collector, for 50 ms at most. No later call waits, nor
 * does another process once one has waited in vain. The process keeps a copy of the table. */
#pragma once

#include "vm-plugin/stack/unwind_table.h"
#include "vm-plugin/stack/walk.h"

/* Sets `rule` if the library has one for `address`. Returns false if the collector has not answered
 * yet. Where there is no collector, there is no rule until output_epoch changes. */
bool debug_frames_rule(struct walk *walk, const struct library *library, uint64_t address,
                       struct unwind_rule *rule);
