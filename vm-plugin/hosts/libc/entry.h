/* What entry/entry.c gets from vmscope_host("libc"). */
#ifndef HOSTS_LIBC_ENTRY_H
#define HOSTS_LIBC_ENTRY_H

#include <stdbool.h>

struct libc_entry {
  /* Ends the sampler thread, and returns whether step_back must follow. Both keep errno. */
  bool (*step_aside)(void);
  void (*step_back)(void);
};

#endif
