#include "vm-plugin/hosts/squeak/zone.h"

#include "vm-plugin/hosts/squeak/objects.h"

enum { ALIGNMENT = 8, TYPE_FREE = 1, CHECKED_ENTRIES = 64 };

/* A byte of a map has a kind in its top three bits, and a distance in the rest. */
enum { MAP_SHIFT = 5, MAP_FAR = 0, MAP_EXTENSION = 1, MAP_FIRST_WITH_BYTECODE = 5 };

_Atomic unsigned zone_failures;

static _Atomic uint64_t first_word; /* of every method; 0 until the check has passed */

bool map_next_mark(struct map_reader *reader) {
  while (reader->at > reader->limit && reader->at[-1]) {
    unsigned byte = *--reader->at, kind = byte >> MAP_SHIFT, distance = byte % (1 << MAP_SHIFT);
    if (kind != MAP_EXTENSION) reader->offset += kind == MAP_FAR ? distance << MAP_SHIFT : distance;
    if (kind >= MAP_FIRST_WITH_BYTECODE) return true;
  }
  return false;
}

static bool read_entry(uint64_t start, struct zone_entry *entry) {
  uint64_t end = cog.methods_end();
  if (start < zone_methods_start() || start % ALIGNMENT || start + sizeof entry->header > end)
    return false;
  entry->start = start;
  memcpy(&entry->header, (const void *)start, sizeof entry->header);
  return entry->header.size > sizeof entry->header && start + entry->header.size <= end;
}

static uint64_t entry_after(const struct zone_entry *entry) {
  return (entry->start + entry->header.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static bool is_free(const struct zone_entry *entry) {
  return flags_type(entry->header.flags) == TYPE_FREE;
}

bool zone_is_confirmed(struct memory *memory, const struct zone_entry *entry) {
  struct object method = object_read(memory, entry->header.method);
  return method.kind == OBJECT_METHOD && object_slot(memory, &method, 0) == entry->start;
}

/* The map of a method counts from its unchecked entry, and its first mark is the stack check. */
static bool is_as_expected(struct memory *memory, const struct zone_entry *entry) {
  const struct cog_header *header = &entry->header;
  if (!zone_is_confirmed(memory, entry) || !is_small_integer(header->method_header) ||
      flags_argument_count(header->flags) != header_argument_count(header->method_header))
    return false;
  if (!flags_stack_check(header->flags) || flags_say_block(header->flags)) return true;
  struct map_reader map = map_reader_over((struct text){(const char *)entry->start, header->size});
  return map_next_mark(&map) &&
         *cog.unchecked_entry + map.offset == flags_stack_check(header->flags);
}

/* A few may differ for good reason: one that is being made, or whose method has become another. */
void zone_check(struct memory *memory) {
  if (first_word) return;
  uint64_t at = zone_methods_start(), word = 0;
  unsigned good = 0, bad = 0;
  struct zone_entry entry;
  for (int i = 0; i < CHECKED_ENTRIES && at < cog.methods_end(); i++, at = entry_after(&entry)) {
    if (!read_entry(at, &entry)) {
      bad = CHECKED_ENTRIES;
      break;
    }
    if (is_free(&entry) || !entry_is_method(&entry)) continue;
    if (is_as_expected(memory, &entry) && (!word || entry.header.object_header == word)) {
      word = entry.header.object_header;
      good++;
    } else {
      bad++;
    }
  }
  if (word && good > 4 * bad) {
    zone_failures = 0;
    first_word = word;
  } else if (at > zone_methods_start() || bad) {
    zone_failures++;
  }
}

/* The nearest method before the address is a safe place from which to follow the sizes. */
bool zone_find(uint64_t address, struct zone_entry *entry) {
  uint64_t word = first_word, start = zone_methods_start();
  if (!word || !zone_is_among_methods(address)) return false;
  uint64_t at = address - address % ALIGNMENT;
  while (at > start && *(const uint64_t *)at != word) at -= ALIGNMENT;
  for (; at <= address && read_entry(at, entry); at = entry_after(entry))
    if (entry_holds(entry, address)) return !is_free(entry);
  return false;
}

bool zone_home(uint64_t address, struct zone_entry *entry) {
  uint64_t word = first_word;
  if (!word || !zone_is_among_methods(address) || address % ALIGNMENT) return false;
  if (*(const uint64_t *)address != word)
    address -= ((const struct cog_block_header *)address)->home_offset;
  return read_entry(address, entry) && entry->header.object_header == word && !is_free(entry) &&
         entry_is_method(entry);
}
