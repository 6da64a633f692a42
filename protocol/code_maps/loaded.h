/* The code that a VM has announced, and the parts of each that no later code has taken. Start from
 * {0}. Not thread-safe. A call costs a search of a balanced tree for each part that it touches.
 *
 * Later code that overlaps only some of the earlier may mean that its memory is being used again,
 * or only that its end was not needed. The rest stays if the process still has its bytes there. */
#pragma once

#include "protocol/code_maps/code_maps.h"

#include <sys/queue.h>

struct loaded_code {
  uint64_t address, size, id, time;
  uint64_t content; /* a hash of the name and bytes from a perf map; else 0 */
  bool is_whole;    /* any overlap ends all of it */

  LIST_HEAD(, loaded_part) parts; /* the rest is for loaded.c */
  char *bytes;
};

struct loaded_set {
  void *parts; /* a tsearch tree, in which no two overlap */
};

/* Any code that has a part in the range, or NULL. */
struct loaded_code *loaded_find(const struct loaded_set *set, uint64_t address, uint64_t size);

/* Takes a range from the code that has it, and reports a RECORD_CODE_REMOVE for each that ends.
 * Returns when that happens: at `time`, but no earlier than any of them came. */
uint64_t loaded_make_room(struct loaded_set *set, const struct code_maps_client *client,
                          uint64_t address, uint64_t size, uint64_t time);

/* Keeps a copy of code for which room has been made, and of its `size` bytes. */
void loaded_add(struct loaded_set *set, struct loaded_code code, const char *bytes);

/* Makes room for all of `code` at `address`, and puts it there. Returns as loaded_make_room. */
uint64_t loaded_move(struct loaded_set *set, const struct code_maps_client *client,
                     struct loaded_code *code, uint64_t address, uint64_t time);
void loaded_free(struct loaded_set *set);

/* Whether the bytes differ by no more than a JIT's patches would explain. */
bool loaded_is_alike(const char *first, const char *second, size_t size);
