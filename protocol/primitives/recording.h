/* The primitives that the recorder implements, beside the C functions of vmscope.h. */
#ifndef PROTOCOL_PRIMITIVES_RECORDING_H
#define PROTOCOL_PRIMITIVES_RECORDING_H

#include "protocol/vmscope.h"

vmscope_status recording_status(vmscope_rows **rows);
vmscope_status recording_samples(vmscope_rows **rows);
vmscope_status recording_code(vmscope_rows **rows);
vmscope_status recording_libraries(vmscope_rows **rows);
vmscope_status recording_profile(int64_t *profile);
vmscope_status recording_viewer(int64_t is_working);
vmscope_status recording_code_add(const char *name, int64_t address, int64_t size, int64_t *id);
vmscope_status recording_code_move(int64_t id, int64_t address);
vmscope_status recording_code_change(int64_t id);
vmscope_status recording_code_remove(int64_t id);
vmscope_status recording_publish(const char *formats);

/* Bracket the work of a primitive: it is not sampled, and neither another primitive nor a fork
 * happens inside it. They do not nest. */
void recording_enter(void);
void recording_leave(void);

#endif
