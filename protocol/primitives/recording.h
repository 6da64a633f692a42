/* The primitives that the recorder implements, beside the C functions of vmscope.h. table.def and
 * docs/protocol.md say what each does. Any thread may call them, but not a signal handler. */
#pragma once

#include "protocol/vmscope.h"

vmscope_status recording_status(vmscope_rows **rows);
vmscope_status recording_samples(vmscope_rows **rows);
vmscope_status recording_code(vmscope_rows **rows);
vmscope_status recording_libraries(vmscope_rows **rows);
vmscope_status recording_profile(int64_t *profile);
vmscope_status recording_spy_begin(const char *options, int64_t *spy);
vmscope_status recording_spy_end(int64_t spy, int64_t *profile);
vmscope_status recording_viewer(int64_t is_working);
vmscope_status recording_label(const char *key, const char *value);
vmscope_status recording_remove_label(const char *key);
vmscope_status recording_code_add(const char *name, int64_t address, int64_t size, int64_t *id);
vmscope_status recording_code_move(int64_t id, int64_t address);
vmscope_status recording_code_change(int64_t id);
vmscope_status recording_code_remove(int64_t id);
vmscope_status recording_publish(const char *formats);

/* Those by which processes reach each other. */
vmscope_status recording_listen(void);
vmscope_status recording_connect(int64_t pid, int64_t *connection);
vmscope_status recording_remote_start(int64_t connection, const char *options);
vmscope_status recording_remote_stop(int64_t connection);
vmscope_status recording_remote_clear(int64_t connection);
vmscope_status recording_remote_status(int64_t connection, vmscope_rows **rows);
vmscope_status recording_remote_profile(int64_t connection, int64_t *profile);
vmscope_status recording_disconnect(int64_t connection);
