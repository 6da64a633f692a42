/* Which of this machine's packages has the debug symbols of a file. It knows dpkg's database. */
#pragma once

#include "protocol/base/buffer.h"

/* Appends the package's name, or nothing if no installed package owns the file at `path`. It may
 * read the lists of files of all packages, some tens of megabytes. */
void package_add_debug_name(struct buffer *name, const char *path);
