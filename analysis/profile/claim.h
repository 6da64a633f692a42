/* Keeps two writers from one name in a folder, in this process or in any other.
 *
 * A profile's file is swapped at every commit, so a lock on it would not last. A claim is a lock on
 * one byte of the folder, at an offset that comes from the name. It leaves nothing on disk, and the
 * kernel ends it with its process. It does not reach another machine that mounts the folder. */
#ifndef ANALYSIS_PROFILE_CLAIM_H
#define ANALYSIS_PROFILE_CLAIM_H

#include "protocol/vmscope.h"

enum claim_kind {
  CLAIM_RECORDING, /* excludes every other claim */
  CLAIM_SAVING     /* for a file that is written once. Of several, the last to finish stays */
};

/* Claims `name` in the folder that openat(at, folder) leads to. `shown` stands for it in a message.
 * `*claim` becomes a descriptor; or -1, and no failure, if the folder cannot be read or locked. */
vmscope_status claim_take(int at, const char *folder, const char *name, enum claim_kind kind,
                          const char *shown, int *claim);

/* Accepts -1. */
void claim_release(int claim);

#endif
