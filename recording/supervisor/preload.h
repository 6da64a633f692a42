/* The LD_PRELOAD that puts the recorder and every host's entry module into a command. */
#ifndef RECORDING_SUPERVISOR_PRELOAD_H
#define RECORDING_SUPERVISOR_PRELOAD_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

/* Start from {0}. */
struct preload {
  struct buffer value; /* the user's libraries, then ours */
  /* LD_PRELOAD has no way to quote a space or a colon. Where our path has one, this is a temporary
   * folder with a link to the installation; else it is empty. */
  char alias[32];
  bool has_file_list;
  int file_list; /* the list of the files that VMs write for us, to be removed at the end */
};

/* Also names the collector for Intel's JIT profiling API in our environment, for the command. */
vmscope_status preload_create(struct preload *preload);

/* While processes that inherited the value live on, it is `still_used`, and the alias stays. */
void preload_destroy(struct preload *preload, bool still_used);

#endif
