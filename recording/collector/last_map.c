#include "recording/collector/last_map.h"

#include "protocol/code_maps/code_maps.h"

#include <stdlib.h>

struct map_follower {
  struct code_maps *maps;
  uint64_t last_id;
  const struct store *store; /* NULL until the map is read */
  void *stream;
  vmscope_status status;
};

static uint64_t new_id(void *follower) { return ++((struct map_follower *)follower)->last_id; }

static bool report(void *context, const struct buffer *records) {
  struct map_follower *follower = context;
  for (EACH_RECORD(record, records->data, records->size))
    if (follower->store && !follower->status && !records->failed)
      follower->status = store_add(follower->store, follower->stream, record);
  return true;
}

static bool read_nothing(void *context, uint64_t address, void *bytes, size_t size) {
  (void)context, (void)address, (void)bytes, (void)size;
  return false;
}

/* Who the process is, and where its files are, can be found only while it lives. */
static struct map_follower *follow(pid_t pid) {
  struct map_follower *follower = calloc(1, sizeof *follower);
  struct code_maps_client client = {follower, new_id, report, .read_memory = read_nothing};
  if (follower && (follower->maps = code_maps_create(pid, &client))) {
    code_maps_begin_program(follower->maps);
    return follower;
  }
  free(follower);
  return NULL;
}

void last_map_notice(struct last_map *map, pid_t pid, const struct record *record) {
  if (record->kind == RECORD_CODE) last_map_free(map);
  if (record->kind == RECORD_SNIPPET && !map->follower && !map->is_needless && pid > 0)
    map->follower = follow(pid);
}

vmscope_status last_map_read(struct last_map *map, const struct store *store, void *stream) {
  struct map_follower *follower = map->follower;
  if (!follower) return VMSCOPE_OK;
  follower->store = store;
  follower->stream = stream;
  code_maps_poll(follower->maps, CODE_MAPS_LAST);
  return follower->status;
}

void last_map_free(struct last_map *map) {
  if (map->follower) code_maps_destroy(map->follower->maps);
  free(map->follower);
  *map = (struct last_map){.is_needless = true};
}
