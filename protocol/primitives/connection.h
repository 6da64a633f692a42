/* Connections to other processes, as the analysis library offers them to the recorder of a viewer.
 *
 * All that touches a descriptor happens in `work`, which one thread calls whenever it is due or a
 * request waits. Other threads leave requests. None of these waits, and no two may run at once. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>

enum request {
  REQUEST_CONNECT, /* the first. If it fails, the connection is gone */
  REQUEST_START,
  REQUEST_STOP,
  REQUEST_CLEAR,
  REQUEST_LOOK,     /* reads what has come */
  REQUEST_CATCH_UP, /* first has the processes report all that they have put off */
  REQUEST_DISCONNECT
};

struct connection_calls {
  vmscope_status (*create)(int64_t pid, int64_t *connection);

  /* `is_taken` stays false while another request is under way. */
  vmscope_status (*ask)(int64_t connection, enum request what, const char *options, bool *is_taken);
  vmscope_status (*take_outcome)(int64_t connection, bool *is_done);

  /* Returns when it is next due, by clock_now. */
  uint64_t (*work)(void);

  vmscope_status (*status)(int64_t connection, vmscope_rows **rows);
  vmscope_status (*profile)(int64_t connection, int64_t *profile);
  size_t (*count)(void);

  /* In a forked child, which has neither the descriptors nor the shared memory. */
  void (*forget_all)(void);
};

__attribute__((visibility("default"))) const struct connection_calls *analysis_connections(void);
