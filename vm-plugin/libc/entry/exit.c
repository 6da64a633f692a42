/* The functions of the C library that end a process without its destructors, as most forked
 * children do. Its CPU time must be counted first. */
#include "vm-plugin/libc/entry/override.h"

#include <stdlib.h>
#include <unistd.h>

EXPORTED void _exit(int status) {
  recorder()->before_exit();
  NEXT(_exit)(status);
  __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); }
