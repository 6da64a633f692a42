/* The generated code that is alive in this process, each piece with the records that reported it,
 * so that a stream that begins later can be told. Any thread may call these, but not the signal
 * handler. They take LOCK_OUTPUT, and cost a search of a balanced tree. */
#pragma once

#include "vm-plugin/output/sink.h"

/* An id for a RECORD_CODE. */
uint64_t registry_new_id(void);

/* Reports code. `records` holds the RECORD_FUNCTIONs that it refers to, then its RECORD_CODE.
 * vmscope_code_move, vmscope_code_change and vmscope_code_remove take it from there. */
vmscope_status registry_add(const struct buffer *records);

/* The same for code that has `frames`, which may be NULL. The registry owns them from then on. */
struct code_frames;
vmscope_status registry_add_with_frames(const struct buffer *records, struct code_frames *frames);

bool registry_has(uint64_t id);

/* A move that happened at `time`. The memory may have been used again since, so it is not read. */
void registry_move_late(uint64_t id, uint64_t address, uint64_t time);

/* vmscope_code_remove, for code that ended at `time`. */
vmscope_status registry_remove(uint64_t id, uint64_t time);

/* Appends the records of the live code `id`, or with 0 of all, oldest first. */
void registry_copy(uint64_t id, struct buffer *records);

/* publish.c sets these at load time. They are called without LOCK_OUTPUT, once the code in
 * `records` has been added, or some has been moved. */
extern void (*registry_on_add)(const struct buffer *records);
extern void (*registry_on_move)(uint64_t id, uint64_t old_address);
