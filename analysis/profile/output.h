/* Writes a profile or an export so that its path only ever shows a whole file. Not thread-safe.
 *
 * Order: output_create; output_write and output_publish as often as wanted; output_destroy.
 *
 * Writes go to a draft beside the path, and publishing swaps the two names in one step. The file
 * that was swapped out becomes the next draft, once it has been given the writes that it missed. If
 * a reader still holds it, the reader keeps it and the draft is a fresh copy. So there is no moment
 * at which a kill or a failed write leaves half a change at the path. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>

struct output;

enum output_kind {
  OUTPUT_RECORDING, /* claims the path for itself; replaces only a profile or an empty file */
  OUTPUT_FORCED_RECORDING, /* the same, but replaces any regular file, even a read-only one */
  OUTPUT_SAVED,            /* a profile that is published once; others may save there meanwhile */
  /* Published once, and replaces any file but a profile. Where the file system allows, the draft
   * has no name, so that not even a kill leaves it behind. */
  OUTPUT_PRIVATE_EXPORT,
  OUTPUT_PUBLIC_EXPORT /* the only kind that others may read, as the umask allows */
};

/* Makes an empty draft, and claims `path` (see below) until output_destroy. A symbolic link at
 * `path` is followed, and /dev/null discards everything. */
vmscope_status output_create(const char *path, enum output_kind kind, struct output **result);

/* Whether a file is not to be replaced or removed unasked: we may not write it, or its owner may
 * not, which also holds for root. `at` is as for openat. */
bool output_is_read_only(int at, const char *path);

/* Removes the draft, and leaves what was published. */
void output_destroy(struct output *output);

vmscope_status output_write(struct output *output, const void *bytes, size_t size, uint64_t offset);

/* Reads what was written, published or not; there are output_size bytes of it. */
vmscope_status output_read(struct output *output, void *bytes, size_t size, uint64_t offset);
uint64_t output_size(const struct output *output);

/* Waits until the draft is on the disk. */
vmscope_status output_sync(struct output *output);

/* Puts all that was written at the path. */
vmscope_status output_publish(struct output *output);

/* ---- Claims ---- */

/* Keeps two writers from one name in a folder, in this process or in any other.
 *
 * A profile's file is swapped at every commit, so a lock on it would not last. A claim is a lock on
 * one byte of the folder, at an offset that comes from the name. It leaves nothing on disk, and the
 * kernel ends it with its process. It does not reach another machine that mounts the folder. */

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
