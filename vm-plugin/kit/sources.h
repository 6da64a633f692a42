/* Reads a guest program's source files and reports their text. Not for the signal handler. */
#ifndef VM_PLUGIN_KIT_SOURCES_H
#define VM_PLUGIN_KIT_SOURCES_H

#include "protocol/stream/records.h"

#include <sys/stat.h>

enum { SOURCE_MAX_SIZE = 4 << 20 };

/* Replaces `text` by all of a regular file that is neither empty nor too large. `file` receives
 * what the system says of it once it is read. */
bool source_file_read(const char *path, struct buffer *text, struct stat *file);

/* An id for a RECORD_SOURCE with this text. */
uint64_t source_id(struct text text);

/* Makes sure that the streams have it. source_refresh does so without the text, if it can. */
void source_report(uint64_t id, struct text text);
bool source_refresh(uint64_t id);

#endif
