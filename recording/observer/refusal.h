/* Why the kernel refuses perf events. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>

enum { PARANOID_UNKNOWN = -100 };

struct refusal {
  int error;            /* of perf_event_open */
  int paranoid;         /* kernel.perf_event_paranoid */
  bool is_filtered;     /* we run under a seccomp filter */
  bool may_watch_self;  /* so the cause lies with the other process */
  bool is_another_user; /* that process's */
};

int refusal_read_paranoid(void);

/* Sets the error, in words that name the setting to change, and returns its status. */
vmscope_status refusal_explain(const struct refusal *refusal);
