/* The texts that might be a chunk's source: a string that was loaded under its name, the file of
 * that name, or the name itself. Each function takes LOCK_HOSTS. */
#ifndef HOSTS_LUAJIT_SOURCES_H
#define HOSTS_LUAJIT_SOURCES_H

#include "protocol/base/cursor.h"

/* Keeps a copy of `text`, while there is room. */
void sources_keep(struct text chunk_name, struct text text);

/* If the chunk's name is a relative path, remembers the current folder as one that it may be in. */
void sources_note_folder(struct text chunk_name);

/* Offers each text to `try_text` until that returns true. Returns whether it did. */
bool sources_try(struct text chunk_name, bool (*try_text)(void *context, struct text text),
                 void *context);

#endif
