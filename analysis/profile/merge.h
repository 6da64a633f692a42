/* Adding one profile to another. Equal libraries, sources, functions and native code are shared,
 * and the parts of one process that a rotation split come together again. */
#ifndef ANALYSIS_PROFILE_MERGE_H
#define ANALYSIS_PROFILE_MERGE_H

#include "analysis/profile/profile.h"

/* An empty profile in memory. Close it whatever the outcome. */
vmscope_status merge_begin(sqlite3 **merged);

/* After a failure, `merged` is only to be closed. */
vmscope_status merge_add(sqlite3 *merged, const struct profile *part);

#endif
