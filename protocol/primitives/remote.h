/* The primitives by which processes reach each other. The recorder implements them. */
#ifndef PROTOCOL_PRIMITIVES_REMOTE_H
#define PROTOCOL_PRIMITIVES_REMOTE_H

#include "protocol/vmscope.h"

vmscope_status recording_listen(void);
vmscope_status recording_connect(int64_t pid, int64_t *connection);
vmscope_status recording_remote_start(int64_t connection, const char *options);
vmscope_status recording_remote_stop(int64_t connection);
vmscope_status recording_remote_clear(int64_t connection);
vmscope_status recording_remote_status(int64_t connection, vmscope_rows **rows);
vmscope_status recording_remote_profile(int64_t connection, int64_t *profile);
vmscope_status recording_disconnect(int64_t connection);

#endif
