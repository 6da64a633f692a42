/* Reads the perf map that a process wrote just before it called _exit or was killed, which its own
 * recorder had no time for. Only a process that ran unknown code, and never reported any, is
 * followed. */
#pragma once

#include "recording/collector/store.h"

#include <sys/types.h>

/* Start from zeros. */
struct last_map {
  struct map_follower *follower; /* from the first sample in unknown code on */
  bool is_needless;
};

/* Takes each record of the process. */
void last_map_notice(struct last_map *map, pid_t pid, const struct record *record);

/* Adds what the map says to a stream, once the process has gone. */
vmscope_status last_map_read(struct last_map *map, const struct store *store, void *stream);

/* It then reads nothing. */
void last_map_free(struct last_map *map);
