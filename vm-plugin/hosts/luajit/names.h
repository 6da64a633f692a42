/* Finds the name and source of each function that a sample or a trace has met.
 *
 * A chunk's name proves nothing: the file may have changed, the program may have changed its
 * directory, and `load` takes any name. So each text that might be the source is compiled again, in
 * a Lua state of our own, and counts only if it gives the very function that is running. */
#ifndef HOSTS_LUAJIT_NAMES_H
#define HOSTS_LUAJIT_NAMES_H

#include "vm-plugin/hosts/luajit/frames.h"

/* A chunk has been parsed, from `source` if that is not NULL. Keeps what cannot be had later. */
void names_note_chunk(const struct vm_function *chunk, const struct lj_string *source);

/* Answers the requests of functions.h. Under LOCK_UPKEEP. */
void names_answer(void);

#endif
