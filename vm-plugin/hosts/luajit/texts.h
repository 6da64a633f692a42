/* The texts that might be a chunk's source. Not for the signal handler.
 *
 * A text that the VM parses from memory is copied then: only the program knows where it came from,
 * which may be an archive. Of a file, only the folder is kept. A chunk that was loaded before we
 * came, or from bytecode, is looked for where the VM would find a module of its name. */
#pragma once

#include "vm-plugin/hosts/luajit/frames.h"

/* Call these from the state's own thread: on entering it, and whenever it has parsed a chunk. */
void texts_note_entry(lua_State *L);
void texts_note_search_path(lua_State *L);

/* Call it while the VM reports the chunk. `source` is the string that was parsed, if known. */
void texts_note_chunk(struct text name, const struct vm_function *chunk, uint64_t source);

/* Offers texts, the likeliest first, until one is accepted. `path` is that of the file which has
 * the text, or empty. Under LOCK_UPKEEP. */
typedef bool text_check(void *context, struct text text, const char *path);
bool texts_search(struct text chunk_name, text_check *accept, void *context);
