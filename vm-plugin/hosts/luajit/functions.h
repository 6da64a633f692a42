/* Gives each Lua function an id and announces it. Safe in a signal handler.
 *
 * The id is a hash of the function's contents and chunk name, so it outlives the function, and one
 * that is loaded again is the same one. What is announced at once is its file and lines; its name
 * and source take longer, so a request for them is left for names.c. */
#ifndef HOSTS_LUAJIT_FUNCTIONS_H
#define HOSTS_LUAJIT_FUNCTIONS_H

#include "protocol/stream/ring.h"
#include "vm-plugin/hosts/luajit/frames.h"

enum { CHUNK_NAME_MAX = 8 << 10, FILE_NAME_MAX = 1024 };

/* Tail: text chunk name, cut to CHUNK_NAME_MAX. It never leaves this process. */
struct name_request {
  struct record header;
  uint64_t shape;
  uint32_t line, last_line;
};
extern const struct ring name_requests;

struct function_scratch {
  char chunk_name[CHUNK_NAME_MAX];
  char file[FILE_NAME_MAX];
  _Alignas(struct record) char record[CHUNK_NAME_MAX + 64];
};

uint64_t function_id(struct memory *memory, const struct function *function, uint64_t now,
                     struct function_scratch *scratch);

/* The RECORD_FUNCTION that function_id announces, in `scratch`. */
const struct record *function_record(struct memory *memory, const struct function *function,
                                     uint64_t id, uint64_t now, struct function_scratch *scratch);

/* A new prototype lies at this address. */
void function_forget(uint64_t prototype);

/* A hash of what a function consists of, which compiling its source again gives again. */
uint64_t function_shape(struct memory *memory, const struct function *function);
uint64_t function_id_of(uint64_t shape, struct text chunk_name);

/* The first CHUNK_NAME_MAX bytes of it, in `scratch`. */
struct text function_chunk_name(struct memory *memory, const struct function *function,
                                struct function_scratch *scratch);

/* What to show as a chunk's file: its path, its name, or [string HASH] where the name is the
 * text itself, which came from the heap. */
struct text chunk_file(struct text chunk_name, char file[FILE_NAME_MAX]);

#endif
