/* What marks an SQLite file as a profile, how one is opened safely, and how it is locked. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <sqlite3.h>

enum {
  FORMAT_APPLICATION_ID = 0x766d7363, /* "vmsc" */
  FORMAT_VERSION = 4,
  FORMAT_HEADER_SIZE = 100
};

/* Whether a file that starts with these bytes is meant to be a profile, of whatever version. */
bool format_is_ours(const unsigned char *header, size_t size);

/* Fails unless the `size` bytes of the file `name` can be a whole profile of this version. */
vmscope_status format_check_header(const unsigned char *file, uint64_t size, const char *name);

/* Fails unless the database has the tables of schema.sql, as plain tables. Those of an older
 * version may lack the columns that schema.sql says they lack. */
vmscope_status format_check_tables(sqlite3 *database, const unsigned char *file, const char *name);

/* Opens a connection that touches no other file and runs no code that a database brings along.
 * `vfs` is NULL for a database in memory. Close it whatever the SQLite status that is returned. */
int format_connect(const char *vfs, sqlite3 **database);

/* Gives an empty database the marks, tables and views of a profile. Returns an SQLite status. */
int format_create(sqlite3 *database);

/* Sets the error for SQLite's `result` on the profile `name`, and returns the matching status. */
vmscope_status format_error(int result, const char *name);

/* Takes or drops the lock that SQLite's own readers take: `type` is F_RDLCK, F_WRLCK or F_UNLCK. It
 * lasts until the file is closed and unmapped. False if someone else's lock is in the way. */
bool format_lock(int descriptor, short type);

/* ---- The packed samples of a row of `batch`, as schema.sql describes them ---- */

struct packed_sample {
  uint64_t time, tally, weight;
};

/* `previous` starts with the batch's first time and a weight of 0, and is kept up to date. */
static inline void batch_pack(struct buffer *blob, struct packed_sample *previous,
                              struct packed_sample sample) {
  uint64_t change = sample.weight - previous->weight;
  buffer_add_varint(blob, sample.time - previous->time);
  buffer_add_varint(blob, sample.tally);
  buffer_add_varint(blob, change << 1 ^ -(change >> 63));
  *previous = sample;
}

/* Turns `sample`, which starts as `previous` does, into the next one. False at the end. */
static inline bool batch_unpack(struct cursor *blob, struct packed_sample *sample) {
  sample->time += cursor_varint(blob);
  sample->tally = cursor_varint(blob);
  uint64_t change = cursor_varint(blob);
  sample->weight += change >> 1 ^ -(change & 1);
  return !blob->failed;
}
