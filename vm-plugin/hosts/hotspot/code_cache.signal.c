#include "vm-plugin/hosts/hotspot/code_cache.h"

#include "protocol/base/containers.h"

enum { FREE_SEGMENT = 0xff, CODELETS_MOST = 512 };

struct layout hotspot;

/* The cache is up to three heaps. `end` is that of the committed part. */
struct code_heap {
  uint64_t object, start, end;
};

static bool heap_find(uint64_t address, struct code_heap *heap) {
  uint64_t heaps = field_of(0, hotspot.heaps);
  if (!is_in_code_cache(address) || !heaps) return false;
  const uint64_t *objects = (const uint64_t *)field_of(heaps, hotspot.array_data);
  for (int64_t i = field_of(heaps, hotspot.array_length); objects && i-- > 0;) {
    uint64_t memory = objects[i] + hotspot.heap_memory.at;
    *heap = (struct code_heap){objects[i], field_of(memory, hotspot.space_start),
                               field_of(memory, hotspot.space_end)};
    if (address >= heap->start && address < heap->end) return true;
  }
  return false;
}

const uint8_t *code_cache_bytes(uint64_t address, size_t size) {
  struct code_heap heap;
  return heap_find(address, &heap) && size <= heap.end - address ? (const uint8_t *)address : NULL;
}

/* A heap has a byte for each of its segments: how far to go back towards the start of its block.
 * Returns that start, or 0. */
static uint64_t block_of(const struct code_heap *heap, uint64_t address) {
  uint64_t space = heap->object + hotspot.heap_map.at, start = field_of(space, hotspot.space_start);
  const volatile uint8_t *map = (const uint8_t *)start;
  int64_t shift = field_of(heap->object, hotspot.heap_shift);
  uint64_t segment = (address - heap->start) >> shift;
  if (!map || segment >= field_of(space, hotspot.space_end) - start) return 0;
  for (uint8_t step; (step = map[segment]); segment -= step)
    if (step == FREE_SEGMENT || step > segment) return 0;
  return heap->start + (segment << shift);
}

/* Older releases store an address where newer ones store its distance from `base`. */
static uint64_t address_in(const struct blob *blob, struct field field, uint64_t base) {
  return field_of(blob->address, field) + (field.size == sizeof base ? 0 : base);
}

bool blob_find(uint64_t address, struct blob *blob) {
  struct code_heap heap;
  uint64_t block = heap_find(address, &heap) ? block_of(&heap, address) : 0;
  uint64_t at = block + hotspot.block_size;
  if (!block || at + hotspot.plain_blob_size > heap.end || !field_of(block, hotspot.block_is_used))
    return false;
  *blob = (struct blob){.address = at, .end = at + field_of(at, hotspot.blob_size)};
  blob->code = address_in(blob, hotspot.blob_code, at);
  if (blob->code < at || address < blob->code || address >= blob->end || blob->end > heap.end)
    return false;
  int64_t words = field_of(at, hotspot.blob_frame_size);
  int64_t complete = field_of(at, hotspot.blob_frame_complete);
  blob->frame_size = words > 0 ? words * sizeof(uint64_t) : 0;
  blob->frame_complete = complete >= 0 ? blob->code + complete : 0;
  if ((uint64_t)field_of(at, hotspot.blob_header_size) != hotspot.nmethod_size) return true;
  if (at + hotspot.nmethod_size > blob->code) return false;
  blob->number = (uint32_t)field_of(at, hotspot.code_number);
  blob->entry = address_in(blob, hotspot.code_entry, blob->code);
  blob->stubs = at + field_of(at, hotspot.code_stubs);
  return true;
}

/* ---- The interpreter: a row of codelets, each after a header that has its size ---- */

uint64_t interpreter_start(void) {
  uint64_t queue = field_of(0, hotspot.interpreter);
  return queue ? field_of(queue, hotspot.queue_start) : 0;
}

bool is_in_interpreter(uint64_t address) {
  uint64_t queue = field_of(0, hotspot.interpreter);
  return queue && address - field_of(queue, hotspot.queue_start) <
                      (uint64_t)field_of(queue, hotspot.queue_size);
}

bool codelet_find(uint64_t address, struct codelet *codelet) {
  /* Threads that fill this in at once write the same values. */
  static _Atomic uint64_t starts[CODELETS_MOST];
  static _Atomic size_t count;
  if (!is_in_interpreter(address)) return false;
  size_t known = count, past = PARTITION_POINT(i, known, starts[i] <= address);
  uint64_t at = past ? starts[past - 1] : interpreter_start();
  for (size_t index = past ? past - 1 : 0; index < CODELETS_MOST; index++) {
    int64_t size = field_of(at, hotspot.codelet_size);
    if (size <= 0) break;
    if (index >= known) {
      starts[index] = at;
      count = index + 1;
    }
    uint64_t name = field_of(at, hotspot.codelet_name);
    *codelet = (struct codelet){at, at + size, is_in_libjvm(name) ? (const char *)name : "other"};
    if (address < codelet->end) return true;
    at = codelet->end;
  }
  return false;
}
