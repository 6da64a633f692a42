/* The functions of the C library that end a process without its destructors, as most forked
 * children do. Its CPU time must be counted first. */
#include "vm-plugin/libc/entry/override.h"

#include <stdarg.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Counting takes system calls, for which a seccomp filter could kill the process. */
static _Atomic bool may_be_confined;

/* A filter is installed by the one option, or announced by the other. */
EXPORTED int prctl(int option, ...) {
  unsigned long values[4];
  va_list rest;
  va_start(rest, option);
  for (size_t i = 0; i < 4; i++) values[i] = va_arg(rest, unsigned long);
  va_end(rest);
  if (option == PR_SET_SECCOMP || option == PR_SET_NO_NEW_PRIVS) may_be_confined = true;
  return NEXT(prctl)(option, values[0], values[1], values[2], values[3]);
}

EXPORTED void _exit(int status) {
  if (!may_be_confined) recorder()->before_exit();
  NEXT(_exit)(status);
  __builtin_unreachable();
}

EXPORTED void _Exit(int status) { _exit(status); }
