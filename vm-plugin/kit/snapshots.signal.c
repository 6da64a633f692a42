#include "vm-plugin/kit/snapshots.h"

enum { QUEUE_BYTES = 16 << 20, KNOWN = 1 << 16 };

QUEUE(snapshot_queue, QUEUE_BYTES);

/* Ids that follow one another never share an entry, and hashes seldom do. */
static struct cache_entry *entry_of(uint64_t id) {
  static struct cache_entry cache[KNOWN];
  return &cache[id % KNOWN];
}

struct cache_key snapshot_key(uint64_t id, uint64_t version, uint64_t now) {
  return cache_key(entry_of(id), hash_word(hash_word(0, id), version), now);
}

void snapshot_forget(uint64_t id) { cache_forget(entry_of(id)); }

struct snapshot snapshot_begin(struct memory *memory, struct snapshot_scratch *scratch,
                               uint64_t now) {
  static _Atomic uint64_t tickets;
  scratch->part = (struct snapshot_part){.header.time = now, .ticket = ++tickets};
  return (struct snapshot){memory, scratch, false};
}

void snapshot_send(struct snapshot *snapshot, uint32_t kind, uint64_t first, uint64_t second,
                   size_t size) {
  struct snapshot_part *part = &snapshot->scratch->part;
  part->header.kind = kind;
  part->size = size;
  part->numbers[0] = first;
  part->numbers[1] = second;
  snapshot->failed =
      snapshot->failed || !queue_send(&snapshot_queue, &part->header, sizeof *part + size);
  part->index++;
}

void snapshot_send_memory(struct snapshot *snapshot, uint32_t kind, uint64_t first, uint64_t second,
                          snapshot_reader *read, uint64_t address, uint64_t size) {
  snapshot->failed |= size > CODE_MAX_SIZE;
  for (uint64_t done = 0; !snapshot->failed && (done < size || kind != PART_MORE);) {
    size_t step = size - done < PART_MOST_BYTES ? size - done : PART_MOST_BYTES;
    snapshot->failed |=
        step && !read(snapshot->memory, address + done, snapshot->scratch->bytes, step);
    snapshot_send(snapshot, kind, first, second, step);
    kind = PART_MORE;
    done += step;
  }
}

bool snapshot_end(struct snapshot *snapshot) {
  snapshot_send(snapshot, PART_END, 0, 0, 0);
  return !snapshot->failed;
}
