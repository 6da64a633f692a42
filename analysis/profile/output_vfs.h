/* Lets SQLite use an output as its database file, with no journal, no lock and no sync. */
#ifndef ANALYSIS_PROFILE_OUTPUT_VFS_H
#define ANALYSIS_PROFILE_OUTPUT_VFS_H

#include "analysis/profile/output.h"

#include <sqlite3.h>

struct output_vfs {
  sqlite3_vfs base;
  struct output *output;
  vmscope_status status; /* of the read or write that failed; vmscope_error has the reason */
  char name[32];         /* for sqlite3_open_v2 */
};

/* Returns an SQLite status. Destroy `*result`, which may be NULL, whatever the outcome. */
int output_vfs_create(struct output *output, struct output_vfs **result);
void output_vfs_destroy(struct output_vfs *vfs);

#endif
