/* Turns snapshots into reports of code. Under LOCK_UPKEEP. */
#pragma once

#include "vm-plugin/hosts/sbcl/component.h"
#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/frames.h"

/* Reports what the snapshots taken so far have to tell. */
void reports_catch_up(void);

/* Reports the assembler routines, which never move, as alive since `time`. */
void reports_add_routines(struct memory *memory, uint64_t time);

/* In listing.c. Appends a component's RECORD_FUNCTIONs to the writer's records, and with
 * `with_code` its RECORD_CODE, with regions and spans. */
void component_describe(const struct component *component, bool with_code,
                        struct code_writer *writer);
