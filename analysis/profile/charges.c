#include "analysis/profile/charges.h"

#include "protocol/stream/code_record.h"

#include <stdlib.h>

enum { CACHE_MAX_SIZE = 16 << 20, ENTRY_SIZE = 64 };

void charge_cache_free(struct charge_cache *cache) {
  for (struct map_walk walk = map_walk(&cache->flows); map_next(&walk);) {
    buffer_free(&((struct control_flow *)walk.value)->ways);
    free(walk.value);
  }
  for (struct map_walk walk = map_walk(&cache->sites); map_next(&walk);) free(walk.value);
  map_free(&cache->flows);
  map_free(&cache->sites);
  cache->size = 0;
}

/* NULL when out of memory. A huge piece counts for less than its size, or else it would be read
 * again for nearly every sample. */
static const struct control_flow *add_flow(struct charge_cache *cache, struct tables *tables,
                                           uint64_t key, const struct flow_code *code) {
  if (cache->size > CACHE_MAX_SIZE) charge_cache_free(cache);
  struct control_flow *flow = tables_new_entry(tables, &cache->flows, key, sizeof *flow);
  if (!flow || !tables_check_memory(tables, control_flow_read(flow, code))) return NULL;
  cache->size += ENTRY_SIZE + minimum(flow->ways.capacity, CACHE_MAX_SIZE / 8);
  return flow;
}

struct landing charge_by_flow(const struct control_flow *flow, uint64_t offset,
                              enum activity activity) {
  struct landing landing = {true, offset, {offset, false}};
  if (flow && activity != IN_CALL)
    landing.charge = control_flow_charge(flow, offset, activity == IN_KERNEL);
  return landing;
}

struct landing charge_generated(struct charge_cache *cache, struct recorded_process *process,
                                const struct generated *code, uint64_t offset,
                                enum activity activity) {
  struct code_record record = code_record_open(generated_record(code));
  struct code_patch patch = generated_latest_patch(code);
  uint64_t identity[] = {process->serial, record.fixed.id, patch.time, patch.address};
  uint64_t key = hash_bytes(RECORD_CODE, identity, sizeof identity);
  const struct control_flow *flow = map_get_pointer(&cache->flows, key);
  if (flow) return charge_by_flow(flow, offset, activity);
  struct buffer regions = {0};
  for (struct code_region region; code_record_next_region(&record, &region);)
    tables_append(process->tables, &regions, &(struct flow_region){region.offset, region.kind},
                  sizeof(struct flow_region));
  flow =
      add_flow(cache, process->tables, key,
               &(struct flow_code){record.bytes, patch.address, ITEMS(regions, struct flow_region),
                                   .region_count = ITEM_COUNT(regions, struct flow_region)});
  buffer_free(&regions);
  return charge_by_flow(flow, offset, activity);
}

static bool read_library(void *binary, uint64_t address, uint64_t size, struct buffer *bytes) {
  return binary_read_at(binary, address, size, bytes);
}

static const struct control_flow *native_flow(struct charge_cache *cache, struct tables *tables,
                                              const struct shared_library *library,
                                              const struct native_piece *piece) {
  uint64_t identity[] = {library->serial, piece->start, piece->end};
  uint64_t key = hash_bytes(RECORD_LIBRARY, identity, sizeof identity);
  const struct control_flow *flow = map_get_pointer(&cache->flows, key);
  if (flow) return flow;
  struct buffer bytes = {0};
  if (!binary_read(library->binary, piece, &bytes)) bytes.size = 0;
  tables_check_memory(tables, !bytes.failed);
  flow = add_flow(cache, tables, key,
                  &(struct flow_code){buffer_text(&bytes), piece->start, .read = read_library,
                                      .context = library->binary});
  buffer_free(&bytes);
  return flow;
}

/* Finding a piece may demangle its name, which is too slow to do for each sample. */
struct landing charge_native(struct charge_cache *cache, struct recorded_process *process,
                             const struct shared_library *library, uint64_t address,
                             enum activity activity) {
  uint64_t identity[] = {library->serial, binary_revision(library->binary), address, activity};
  uint64_t key = hash_bytes(0, identity, sizeof identity);
  const struct landing *known = map_get_pointer(&cache->sites, key);
  if (known) return *known;
  struct native_piece piece = binary_piece(library->binary, address);
  struct landing landing = charge_by_flow(native_flow(cache, process->tables, library, &piece),
                                          address - piece.start, activity);
  struct landing *kept = tables_new_entry(process->tables, &cache->sites, key, sizeof landing);
  if (kept) *kept = landing;
  cache->size += ENTRY_SIZE;
  return landing;
}
