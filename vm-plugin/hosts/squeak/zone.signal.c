#include "vm-plugin/hosts/squeak/zone.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/squeak/objects.h"
#include "vm-plugin/hosts/squeak/vm.h"

struct zone *_Atomic zone_reported;
struct zone_bounds zone_bounds;

bool zone_holds(uint64_t address) {
  if (address >= zone_bounds.start && address < zone_bounds.end) return true;
  return squeak.heap == HEAP_SPUR && address >= squeak.zone_start() &&
         address < squeak.methods_end();
}

bool zone_is_trampoline(uint64_t address) {
  return address < (squeak.heap == HEAP_SPUR ? squeak.methods_start() : zone_bounds.methods);
}

static struct zone_entry *entry_at(struct zone *zone, uint64_t address) {
  size_t count = PARTITION_POINT(i, zone->count, zone->entries[i].code <= address);
  return count && address < zone->entries[count - 1].end ? &zone->entries[count - 1] : NULL;
}

/* The collector moves a method without moving its code, and then only the name can tell. */
static bool is_still_there(struct walk *walk, const struct zone_entry *entry) {
  struct cog_header now;
  const struct cog_header *then = &entry->header;
  if (!memory_read(&walk->memory, entry->start, &now, sizeof now) ||
      now.object_header != then->object_header || now.size != then->size ||
      now.method_header != then->method_header)
    return false;
  if (entry->kind == ZONE_CACHE) return now.selector == then->selector;
  return now.method == then->method ||
         (squeak.heap == HEAP_SPUR && method_function(walk, now.method, 0) == entry->function);
}

void zone_place(struct walk *walk, struct frame *frame) {
  uint64_t address = frame_instruction(frame);
  if (address >= zone_bounds.free) return;
  struct zone *zone = walk->memory.pipe ? NULL : zone_reported;
  struct zone_entry *entry = zone ? entry_at(zone, address) : NULL;
  if (entry && is_still_there(walk, entry)) {
    entry->was_sampled = true;
    *frame =
        (struct frame){entry->id, (uint32_t)(frame->value - entry->code), FRAME_CODE, frame->flags};
  } else {
    *frame = (struct frame){.kind = FRAME_CODE};
  }
}
