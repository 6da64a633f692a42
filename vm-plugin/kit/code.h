/* Reporting generated code. Any thread may call these, with or without a host's locks, but not the
 * signal handler. A report copies the code once for each stream, and once to keep.
 *
 * Describe the functions, regions and spans with a `struct code_writer` (see code_record.h), then
 * call code_report. From then on the recorder keeps the code, and tells every later stream and
 * other profilers of it, until newer code overlaps it or the host removes it. The host follows it
 * with vmscope_code_move, vmscope_code_change and vmscope_code_remove, from vmscope.h.
 *
 * A VM that moves code without notice cannot have it kept by address. Its host makes ids of its
 * own, from 1 << 60 up, names them in FRAME_CODE frames, and uses snapshots.h. */
#pragma once

#include "protocol/stream/code_record.h"

/* The machine code at `address`, which must be readable and at most CODE_MAX_SIZE long. */
static inline struct text code_bytes(uint64_t address, size_t size) {
  return (struct text){(const char *)address, size};
}

/* For a host that needs the id before it reports the code. */
uint64_t code_new_id(void);

/* Finishes the writer, reports what it holds, and resets it. In `fixed`, an id of 0 asks for a new
 * one and a time of 0 means now. Returns the id, or 0 when out of memory. */
uint64_t code_report(struct code_writer *writer, struct record_code fixed, struct text name,
                     struct text bytes);

/* The same for code that other profilers are not to hear of, such as code that is already gone. */
uint64_t code_report_unpublished(struct code_writer *writer, struct record_code fixed,
                                 struct text name, struct text bytes);

/* Reports that the JIT has just given up on code, or thrown all of it away, after any functions in
 * the writer's `records`. It fills in the header, and resets the writer. */
void code_report_event(struct code_writer *writer, struct record_event event, const char *reason);

/* Says that some code has coarser lines than the option exact_lines would give it. Only then do the
 * views advise that option. */
void code_report_coarse(void);

/* False once the code has been removed, or newer code has taken its place. */
bool code_is_alive(uint64_t id);
