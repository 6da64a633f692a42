/* Reports one block as generated code. Under LOCK_UPKEEP. */
#ifndef HOSTS_PYPY_REPORT_H
#define HOSTS_PYPY_REPORT_H

#include "vm-plugin/hosts/pypy/anatomy.h"

/* What the compile hook says of a block. */
struct compilation {
  const char *driver;  /* the name of the VM's loop that was traced */
  const char *listing; /* as operations.h describes it */
};

struct block_report {
  const struct block *block;
  const struct anatomy *anatomy;
  const struct compilation *compilation; /* or NULL */
  uint64_t time, parent;
};

/* Returns the id of the code, or 0 if the block is gone. */
uint64_t pypy_report_block(const struct block_report *report);

/* For one that was sampled and is gone, so that its samples go to no other. */
void pypy_report_freed(const struct block *block, uint64_t time);

#endif
