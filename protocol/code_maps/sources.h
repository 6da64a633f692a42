/* The source files that code maps name, and the functions that are known to lie in each. Start from
 * {0}. A file is read when a line table first needs it, and only if it has not changed since the
 * process started.
 */
#pragma once

#include "protocol/base/map.h"
#include "protocol/code_maps/dialect.h"
#include "protocol/code_maps/writer_process.h"

enum { SOURCE_MAX_SIZE = 12 << 20 };

/* Reads a file by the name that the process has for it, if it may be shown. */
bool source_text_read(const struct writer_process *process, struct text name, size_t limit,
                      struct buffer *text);

/* Appends the RECORD_SOURCE of a text, and returns its id. `name` is the one that it was read by,
 * or empty if it is in no file. */
uint64_t source_text_add_record(struct buffer *record, const struct writer_process *process,
                                struct text name, struct text text);

struct source_files {
  struct map by_name;
  size_t size; /* of all that is kept */
};

/* Remembers that a function starts at its line and column. */
void source_files_add_function(struct source_files *files, const struct guest_function *function);

/* Returns the id of the source of `function`, or 0 if it is missing or is not what the VM runs. The
 * first time, it appends a RECORD_SOURCE to `record`. Sets the function's last line, if the dialect
 * can tell. */
uint64_t source_files_read(struct source_files *files, const struct writer_process *process,
                           const struct dialect *dialect, struct guest_function *function,
                           struct buffer *record);

/* Finds the innermost function around a place in a file that was read. Its texts last until
 * source_files_trim. */
bool source_files_function_at(struct source_files *files, const struct dialect *dialect,
                              struct text file, uint32_t line, uint32_t column,
                              struct guest_function *function);

/* Whether a word or sign begins or ends at a place in a file that was read. */
bool source_files_has_token_at(struct source_files *files, struct text file, uint32_t line,
                               uint32_t column);

/* Forgets everything once it takes too much room. */
void source_files_trim(struct source_files *files);
void source_files_free(struct source_files *files);
