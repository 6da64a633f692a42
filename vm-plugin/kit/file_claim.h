/* Claims on the files that a VM names after its pid. Processes in several pid namespaces can have
 * one pid and one /tmp, and must neither read nor remove each other's files.
 *
 * A claim is a lock on the file. It needs no descriptor, and ends with the process or its exec. */
#pragma once

#include <stdbool.h>

/* Claims the open file, which must be writable. A descriptor that was claimed before an exec, and
 * kept open, can be claimed again. Returns false if another process has claimed or removed it. */
bool file_claim(int descriptor);

/* Removes the file at `path` if it is this user's, and nobody has claimed it. */
void file_remove_unclaimed(const char *path);

/* It follows links. A forked child counts as its parent here. */
bool file_is_claimed_by_another(const char *path);
