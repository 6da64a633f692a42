/* Gives each Lua function an id and announces it. Safe in a signal handler.
 *
 * The id is a hash of the function's contents and chunk name, so it outlives the function, and one
 * that is loaded again is the same one. What is announced at once is its file and lines. Its name
 * and source take longer, so a request for them is queued for names.c. */
#pragma once

#include "vm-plugin/hosts/luajit/frames.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/queue.h"

enum { CHUNK_NAME_MAX = 8 << 10 };

/* Only the first `name_size` bytes of the chunk name are sent. */
struct name_request {
  struct record header;
  struct record_function function;
  size_t name_size;
  char chunk_name[CHUNK_NAME_MAX];
};
extern struct queue name_requests;

/* Room for the texts that these functions return, which last until it is next used. */
struct function_scratch {
  struct name_request request;
  char file[FUNCTION_TEXT_MAX];
};

uint64_t function_id(struct memory *memory, const struct vm_function *function, uint64_t now,
                     struct function_scratch *scratch);

/* The same, with all that function_id announces. */
struct function_summary {
  struct record_function fixed;
  struct text name, file;
  struct text chunk_name; /* its first CHUNK_NAME_MAX bytes */
};
struct function_summary function_describe(const struct vm_function *function, uint64_t now,
                                          struct function_scratch *scratch);

#define MAIN_CHUNK "main chunk"

static inline void function_set_lines(struct record_function *function,
                                      const struct lj_prototype *prototype) {
  function->line = prototype->first_line ? (uint32_t)prototype->first_line : 1;
  function->last_line = (uint32_t)(prototype->first_line + prototype->line_count);
}

/* Call it when a new prototype has been made at this address. */
void function_forget(uint64_t prototype);

/* The id that the function has in a chunk of that name. Compiling its source again gives the same.
 */
uint64_t function_id_in(struct memory *memory, const struct vm_function *function,
                        struct text chunk_name);

/* What to show as a chunk's file: its path, its name, or [string HASH] where the name is the
 * text itself, which came from the heap. */
struct text chunk_file(struct text chunk_name, char file[FUNCTION_TEXT_MAX]);

/* ---- names.c, which is not for the signal handler ---- */

/* A chunk has been parsed, from the string at `source` unless that is 0. Keeps what cannot be had
 * later. */
void names_note_chunk(lua_State *L, const struct vm_function *chunk, uint64_t source);

/* Answers the requests that function_id has queued. Under LOCK_UPKEEP. */
void names_answer(void);
