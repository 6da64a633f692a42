/* The builder turns streams of records into a profile. It resolves each address of a sample to the
 * code that lay there at the sample's time.
 *
 * Order: builder_create; for each process builder_open_stream, builder_add and
 * builder_close_stream, with builder_commit and builder_rotate in between; builder_finish;
 * builder_destroy. Use a builder and its streams on one thread at a time.
 *
 * Samples are held back for 0.4 s, since a report of code may come late. Resolving them may read
 * symbols and DWARF. That is done by builder_commit, or by builder_add once a megabyte is held.
 *
 * A malformed record is skipped and counted, and the profile gets a note. After a failed write the
 * file stays as it was last committed, and every later call fails the same way, unless
 * builder_outlive_files was called. */
#pragma once

#include "analysis/profile/unwritten.h"
#include "protocol/stream/records.h"

struct builder;
struct downloads;
struct builder_stream; /* one process, from its start, fork or exec to its end or next exec */

/* Begins a profile, readable by its owner only, in a new file beside `path`. Fails if that cannot
 * be made, if someone else is writing to `path`, or if `overwrite` is false and `path` holds a
 * read-only file or something other than a profile. An empty file counts as a profile. What is at
 * `path` is untouched until the first builder_commit. */
vmscope_status builder_create(const char *path, bool overwrite, struct builder **builder);

/* A builder without a file. After builder_finish, its database can be taken once; the caller closes
 * it. profile_adopt does both. */
vmscope_status builder_create_in_memory(struct builder **builder);
struct sqlite3 *builder_take_database(struct builder *builder);

/* From now on, only builder_finish fails because the file cannot be written. The builder goes
 * on following its streams and drops their samples, until builder_rotate gives it another file. */
void builder_outlive_files(struct builder *builder);

/* The failure that ended the current file, if one has. */
vmscope_status builder_file_status(const struct builder *builder);

/* Right after builder_rotate or builder_finish, these are the samples that were lost. */
struct unwritten builder_unwritten(const struct builder *builder);

vmscope_status builder_open_stream(struct builder *builder, struct builder_stream **result);

/* A record_visitor, whose context is a stream. */
vmscope_status builder_add(void *context, const struct record *record);

/* The process has ended: writes what was held back and frees the stream, whatever the outcome. */
vmscope_status builder_close_stream(struct builder_stream *stream);

/* A fact about the whole run for `info`, such as command or collector_cost (in nanoseconds). */
vmscope_status builder_set_property(struct builder *builder, const char *key, const char *value);

/* A sentence that every report must show. */
vmscope_status builder_set_note(struct builder *builder, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, but not carried over into the next file. */
vmscope_status builder_note_file(struct builder *builder, const char *key, const char *text);

/* A label for every sample of the run, unless the program gives that key a value of its own. Call
 * it before the first record. */
vmscope_status builder_set_label(struct builder *builder, struct text key, struct text value);

/* The folders that are searched for missing source as each file is finished. They are not copied.
 */
void builder_set_source_path(struct builder *builder, struct text folders);

/* Has debug files and sources downloaded. A sample is then held back until the debug files of its
 * libraries have come, and builder_finish waits for that. `downloads` must outlive the builder. */
void builder_set_downloads(struct builder *builder, struct downloads *downloads);

/* Makes the file at `path` a whole profile of all but the last half second at most. Cheap when
 * little has happened; call it a few times a second. */
vmscope_status builder_commit(struct builder *builder);

/* Finishes the current file and goes on in a new one, which stands alone: what is still alive is
 * carried over. A process's samples and totals are both cut at one of its RECORD_TOTALS of the last
 * half second. If the new file cannot be begun, the current one goes on. */
vmscope_status builder_rotate(struct builder *builder, const char *path, bool overwrite);

/* Closes the streams that are still open, and commits everything. */
vmscope_status builder_finish(struct builder *builder);

/* Frees the builder and its streams, and removes a file that was never committed. */
void builder_destroy(struct builder *builder);
