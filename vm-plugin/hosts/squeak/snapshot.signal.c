#include "vm-plugin/hosts/squeak/snapshot.h"

#include "vm-plugin/hosts/squeak/names.h"

enum { KNOWN_ENTRIES = 8192, SPUR_TAG_MASK = 7, BINDING_KEY = 0 };

/* The description is made once to be hashed, and if need be again to be sent. */
struct description {
  struct snapshot snapshot;
  bool is_sent;
  uint64_t hash;
};

static struct fixed_writer writer_for(const struct description *description) {
  return fixed_writer_over(description->snapshot.scratch->bytes, PART_MOST_BYTES);
}

/* Adds the first `size` bytes of the scratch. */
static void add(struct description *description, uint32_t kind, uint64_t number, size_t size) {
  description->hash =
      hash_bytes(hash_word(description->hash, number), description->snapshot.scratch->bytes, size);
  if (description->is_sent) snapshot_send(&description->snapshot, kind, number, 0, size);
}

static void add_name(struct description *description, enum cog_part kind, struct object method) {
  struct fixed_writer name = writer_for(description);
  name_write_method(description->snapshot.memory, &name, method, kind == COG_NAME);
  add(description, kind, 0, fixed_written(&name).size);
}

static void add_literal(struct description *description, uint64_t literal) {
  struct memory *memory = description->snapshot.memory;
  struct fixed_writer text = writer_for(description);
  if (!name_write_symbol(memory, &text, literal)) {
    struct object binding = object_read(memory, literal);
    if (binding.kind == OBJECT_POINTERS)
      name_write_symbol(memory, &text, object_slot(memory, &binding, BINDING_KEY));
  }
  add(description, COG_LITERAL, (literal & SPUR_TAG_MASK) == 1 ? literal : 0,
      fixed_written(&text).size);
}

static void add_method(struct description *description, const struct zone_entry *entry) {
  struct snapshot *snapshot = &description->snapshot;
  struct object method = object_read(snapshot->memory, entry->header.method);
  add_name(description, COG_NAME, method);
  add_name(description, COG_FUNCTION, method);
  uint64_t header = entry->header.method_header;
  uint32_t kind = COG_BYTECODES;
  for (uint64_t at = header_bytecode_offset(header), step; at < method.size; at += step) {
    step = method.size - at < PART_MOST_BYTES ? method.size - at : PART_MOST_BYTES;
    snapshot->failed |=
        !memory_read(snapshot->memory, method.body + at, snapshot->scratch->bytes, step);
    add(description, kind, 0, step);
    kind = PART_MORE;
  }
  for (unsigned slot = 1; slot <= header_literal_count(header); slot++)
    add_literal(description, object_slot(snapshot->memory, &method, slot));
}

static void add_cache(struct description *description, const struct zone_entry *entry) {
  struct fixed_writer name = writer_for(description);
  if (!flags_stack_check(entry->header.flags)) fixed_write_string(&name, "open ");
  fixed_write_string(&name, "inline cache for #");
  if (!name_write_symbol(description->snapshot.memory, &name, entry->header.selector))
    fixed_write_string(&name, "(no selector)");
  add(description, COG_NAME, 0, fixed_written(&name).size);
}

static void describe(struct description *description, const struct zone_entry *entry) {
  if (entry_is_method(entry))
    add_method(description, entry);
  else
    add_cache(description, entry);
}

/* The cache spares most samples from reading the heap. */
static uint64_t identify(struct walk *walk, struct snapshot_scratch *scratch,
                         const struct zone_entry *entry) {
  static struct cache_entry cache[KNOWN_ENTRIES];
  const struct cog_header *header = &entry->header;
  uint64_t shape = hash_word(hash_word(0, header->size), header->method_header);
  uint64_t objects[] = {entry->start, header->selector,
                        entry_is_method(entry) ? header->method : 0};
  struct cache_key key =
      cache_key(&cache[hash_word(0, entry->start) % KNOWN_ENTRIES],
                hash_bytes(shape, objects, sizeof objects), walk->sample.header.time);
  uint64_t id = cache_get(key);
  if (id) return id;
  if (entry_is_method(entry) && !zone_is_confirmed(&walk->memory, entry)) return 0;
  struct description description = {{&walk->memory, scratch, false}, false, shape};
  describe(&description, entry);
  if (description.snapshot.failed) return 0;
  id = description.hash >> 4 | UINT64_C(1) << 60;
  cache_put(key, id);
  return id;
}

static bool read_zone(struct memory *memory, uint64_t address, void *value, size_t size) {
  (void)memory;
  memcpy(value, (const void *)address, size);
  return true;
}

uint64_t snapshot_entry(struct walk *walk, struct snapshot_scratch *scratch,
                        const struct zone_entry *entry) {
  uint64_t id = identify(walk, scratch, entry), now = walk->sample.header.time;
  struct cache_key key = snapshot_key(id, 0, now);
  if (!id || cache_get(key)) return id;
  struct description description = {snapshot_begin(&walk->memory, scratch, now), true, 0};
  struct snapshot *snapshot = &description.snapshot;
  snapshot_send_memory(snapshot, COG_ENTRY, id, entry->start, read_zone, entry->start,
                       entry->header.size);
  describe(&description, entry);
  /* A thread that was waiting may have gone on while the sampler thread read for it. */
  snapshot->failed |= memcmp(&entry->header, (const void *)entry->start, sizeof entry->header) != 0;
  if (!snapshot_end(snapshot)) return 0;
  cache_put(key, true);
  return id;
}
