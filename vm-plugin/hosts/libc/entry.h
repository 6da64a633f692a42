/* What the files of entry/ get from vmscope_host("libc"). */
#ifndef HOSTS_LIBC_ENTRY_H
#define HOSTS_LIBC_ENTRY_H

#include "protocol/launch/launch.h"

#include <stdbool.h>

struct libc_entry {
  /* Ends the sampler thread, and returns whether step_back must follow. Both keep errno. */
  bool (*step_aside)(void);
  void (*step_back)(void);
  /* launch_program, for the run that this process is in. */
  int (*launch)(const struct launch *launch);
};

#endif
