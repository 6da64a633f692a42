/* What a program's file says about whether the recorder can be preloaded into it.
 *
 * Nothing here allocates or locks, so it may run between vfork and exec. It changes errno. */
#pragma once

#include "protocol/stream/launches.h"

#include <stdbool.h>
#include <stddef.h>

enum { PROGRAM_NAME_SIZE = 256 }; /* the kernel reads no more of a script's first line */

struct program {
  enum obstacle obstacle; /* none, if the file cannot be read or is of an unknown kind */
  bool is_foreign;        /* its loader cannot load our libraries, whatever the obstacle */
  bool has_asan_options;  /* it links ASan's shared runtime, and has default options of its own */
  char interpreter[PROGRAM_NAME_SIZE]; /* for a script with an obstacle, which is then this one's */
};

/* How many bytes program_search may need. */
size_t program_search_size(const char *command);

/* Finds the file that execvp would run. Returns `path`, or else `command` itself. */
const char *program_search(const char *command, char *path);

/* For a script, looks at its interpreter. A file that `launches`, which may be NULL, knows to be
 * ordinary is not read again. */
struct program program_inspect(const char *path, struct launches *launches);
