/* Debug files and sources from the debuginfod servers that DEBUGINFOD_URLS names. This is the only
 * code that can use the network, and it runs only in `vmscope run` and `vmscope attach`, at the
 * user's wish.
 *
 * A thread of its own does the downloading, one file at a time, into libdebuginfod's cache. So only
 * downloads_wait waits for a server. Call everything from one thread. */
#pragma once

#include "protocol/base/cursor.h"
#include "protocol/vmscope.h"

struct downloads;

struct download {
  const char *source;   /* as it was asked for */
  _Atomic bool is_done; /* the rest is set before it */
  char *path;           /* of the file on this machine; NULL if it failed */
  int error;            /* ENOENT if no server has it */
};

/* `is_patient` is asked several times a second during downloads_wait, and cancels all downloads by
 * returning false. */
vmscope_status downloads_create(bool (*is_patient)(void *context), void *context,
                                struct downloads **result);
void downloads_destroy(struct downloads *downloads);

/* The download of the debug file with this build id, or else of its source file `source`. The first
 * call begins it. It lasts until downloads_destroy. Returns NULL when out of memory. */
const struct download *downloads_get(struct downloads *downloads, struct text build_id,
                                     const char *source);

/* Waits until all are done. Accepts NULL. */
void downloads_wait(struct downloads *downloads);
