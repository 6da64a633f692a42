/* The text of Python files. A file is taken as the running code's source only if it has not changed
 * since the program started, and has the function's definition on its line. Under LOCK_UPKEEP. */
#ifndef HOSTS_PYPY_SOURCES_H
#define HOSTS_PYPY_SOURCES_H

#include "protocol/base/cursor.h"

/* Notes when the program started, and in which folder it is. */
void pypy_sources_begin(void);

/* Reports the source of a function, and returns its id; 0 if it has none that can be trusted. */
uint64_t pypy_source_of(struct text file, struct text name, uint32_t line);

/* Frees the text that was kept for the next function of the same file. */
void pypy_sources_rest(void);

#endif
