/* The sink in this process's own memory: a ring that is drained into a history. All of these need
 * LOCK_HISTORY. */
#ifndef VM_PLUGIN_OUTPUT_LOCAL_H
#define VM_PLUGIN_OUTPUT_LOCAL_H

#include "vm-plugin/output/sink.h"

/* Sets the sink's ring and totals, and begins an empty history that keeps the last `window`
 * nanoseconds, or all. Also needs LOCK_OUTPUT. */
bool local_begin(struct sink *sink, uint64_t window);

/* Moves what is in the ring to the history. */
void local_drain(void);

/* A record_supplier of the history. It needs no context. */
vmscope_status local_supply(void *unused, record_visitor *visit, void *context);

/* In a forked child: lets go of the parent's ring and history. */
void local_leave(struct sink *sink);

#endif
