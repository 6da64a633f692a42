/* Reading a guest program's source file, and the rule for whether it is what the program loaded.
 * Not for the signal handler. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/containers.h"
#include "protocol/base/process_facts.h"

#include <sys/stat.h>

/* Replaces `text` by all of a regular file that is not empty and has at most `limit` bytes. `facts`
 * receives what the system says of the file once it has been read. */
bool source_file_read(const char *path, size_t limit, struct buffer *text, struct stat *facts);

/* Whether the file has not been written or replaced since the process started. It goes by the
 * change time, since a deployment may install a new file with an old modification time. */
bool source_file_predates(const struct stat *facts, const struct process_stat *process);

/* Appends the name that a VM has for a file, or if that is a file: URL, the path in it. */
void source_file_add_name(struct buffer *path, struct text name);

/* Stands for a text, wherever it lies. */
static inline uint64_t source_id(struct text text) {
  return hash_bytes(0, text.data, text.size) | 1;
}

/* The id of the RECORD_SOURCE with this text and path. */
static inline uint64_t source_id_at(struct text text, const char *path) {
  return hash_string(source_id(text), path) | 1;
}
