/* Adding one profile to another. Equal libraries, sources, functions and native code are shared,
 * and the parts of one process that a rotation split come together again. */
#ifndef ANALYSIS_PROFILE_MERGE_H
#define ANALYSIS_PROFILE_MERGE_H

#include "protocol/vmscope.h"

#include <sqlite3.h>

/* An empty profile in memory. Close it whatever the outcome. */
vmscope_status merge_begin(sqlite3 **merged);

/* `name` stands for `part` in a message. After a failure, `merged` is only to be closed. */
vmscope_status merge_add(sqlite3 *merged, sqlite3 *part, const char *name);

#endif
