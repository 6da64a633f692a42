/* Gives a profile's functions the source that they lack, from the folders of a source path.
 *
 * The profile has nothing of such a file to compare it with but the names and lines of its
 * functions. So a file counts only if those fit it, and no host has refused its text. */
#pragma once

#include "protocol/base/cursor.h"

#include <sqlite3.h>

/* Returns an SQLite status. No statement of the database may be running. */
int sources_find(sqlite3 *database, struct text folders);
