/* The list of our system calls, for sandbox.c. Safe in a signal handler. */
#pragma once

#include "protocol/base/sandbox.h"

enum need {
  NEED_OPTIONAL, /* made through SANDBOX_CALL */
  NEED_SOCKETS,  /* only for listening and containers, which ask about SYS_socket for all of them */
  NEED_UNUSUAL,  /* many programs do without it */
  NEED_USUAL     /* an inherited filter is taken to allow it, since it lets programs start */
};

struct call {
  const char *name;
  long number;
  enum need need;
};

/* All that the recorder calls, itself or through the C library, and what the collector can spare.
 * They are in the order of `enum need`. All but the usual do nothing with arguments of -1. */
extern const struct call sandbox_calls[];
extern const size_t sandbox_call_count;

void sandbox_add_call(struct fatal_calls *found, size_t index);
