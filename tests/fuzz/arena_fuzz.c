/* Shared memory as a hostile process leaves it: the input is one slot, then its ring. The collector
 * must come through with a profile that opens. */
#include "protocol/stream/arena.h"
#include "recording/collector/collector.h"
#include "tests/fuzz/support.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

struct input {
  struct arena_slot slot;
  char ring[RING_LEAST_CAPACITY];
};

/* Every other record goes in two pieces. */
static vmscope_status write_record(void *ring, const struct record *record) {
  size_t first = record->kind % 2 ? 16 : record->size;
  bool in_pieces = first < record->size;
  REQUIRE(ring_write(ring, record, first, in_pieces, 0));
  if (in_pieces)
    REQUIRE(ring_write(ring, (const char *)record + first, record->size - first, true, 0));
  return VMSCOPE_OK;
}

void fuzz_prepare(void) {
  static struct input input = {.slot = {.state = SLOT_OPEN, .totals = {.rate = 100, .taken = 12}}};
  struct ring ring = {&input.slot.positions, input.ring, sizeof input.ring};
  struct text stream = example_stream();
  fuzz_supply(&stream, write_record, &ring);
  fuzz_add_seed(&input, sizeof input.slot + input.slot.positions.head);
}

static void scribble(const char *arena_path, const uint8_t *data, size_t size) {
  size_t extent = arena_ring_offset(0) + RING_LEAST_CAPACITY;
  int descriptor = open(arena_path, O_RDWR);
  struct arena *arena = mmap(NULL, extent, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  REQUIRE(arena != MAP_FAILED);
  memcpy(arena->slots, data, sizeof *arena->slots);
  memcpy((char *)arena + arena_ring_offset(0), data + sizeof *arena->slots,
         size - sizeof *arena->slots);
  arena->slots[0].state = SLOT_OPEN;
  arena->slots[0].pid = data[0] % 2 ? (uint32_t)getpid() : UINT32_MAX;
  arena->slots_used = UINT32_MAX;
  arena->ring_capacity = UINT32_MAX;
  arena->turned_away = data[2];
  munmap(arena, extent);
  close(descriptor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  if (size < sizeof(struct arena_slot) || size > sizeof(struct input)) return 0;
  struct builder *builder;
  struct collector *collector;
  struct collector_options options = {.ring_capacity = RING_LEAST_CAPACITY,
                                      .window = data[1] % 2 ? UINT64_MAX / 2 : 0};
  REQUIRE(builder_create(fuzz_scratch_path(), true, &builder) == VMSCOPE_OK);
  REQUIRE(collector_create(builder, &options, &collector) == VMSCOPE_OK);
  scribble(collector_arena_path(collector), data, size);
  REQUIRE(collector_poll(collector) == VMSCOPE_OK);
  REQUIRE(collector_finish(collector) == VMSCOPE_OK);
  collector_destroy(collector);
  builder_destroy(builder);

  int64_t profile;
  REQUIRE(analysis_open(fuzz_scratch_path(), &profile) == VMSCOPE_OK);
  vmscope_rows *rows = fuzz_show(profile, "info");
  REQUIRE(rows != NULL);
  vmscope_rows_free(rows);
  analysis_close(profile);
  return 0;
}
