/* This process's side of the arena that `vmscope run` reads. */
#ifndef VM_PLUGIN_OUTPUT_SHARED_H
#define VM_PLUGIN_OUTPUT_SHARED_H

#include "vm-plugin/output/sink.h"

/* Maps the arena that the environment names, if it does. Holds no descriptor afterwards. */
void shared_attach(void);

/* The arena, or NULL if there is none or its collector has finished or died. */
const struct arena *shared_arena(void);

/* Claims a slot and sets the sink's ring and totals. */
bool shared_claim(struct sink *sink);

/* In a forked child: lets go of the parent's ring. */
void shared_leave(struct sink *sink);

/* This process's part of the collector's CPU time since the last call. */
uint64_t shared_take_collector_cost(void);

#endif
