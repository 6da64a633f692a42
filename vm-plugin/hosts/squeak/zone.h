/* Cog's method zone. Safe in a signal handler, unless Cog is compacting it.
 *
 * Trampolines come first and never move. Then come methods and inline caches, each with a header
 * that gives its size. A method ends in a map, which runs backwards from its last byte and marks
 * the instructions at which a bytecode is done. The zone is always mapped, so it needs no guard.
 *
 * Releases differ in how they number the kinds of entry, and in the word with which a method
 * begins. zone_check learns both, and nothing is found until it has passed. */
#pragma once

#include "vm-plugin/hosts/squeak/vm.h"

/* zone_check proves each field that is read from a method's. */
struct cog_header {
  uint64_t object_header;
  uint32_t flags;
  uint16_t size, blocks_offset; /* the second only if the method has blocks inside its code */
  uint64_t method, method_header, selector; /* an inline cache has only the last */
};

/* Before a block that lies inside its method's code. */
struct cog_block_header {
  uint16_t home_offset, first_bytecode;
  uint32_t padding, flags;
};

static inline unsigned flags_argument_count(uint32_t flags) { return flags & 0xff; }
static inline unsigned flags_type(uint32_t flags) { return flags >> 8 & 7; }
static inline bool flags_say_block(uint32_t flags) { return flags >> 12 & 1; }

/* From the header to the end of the prolog; 0 if there is no frame. A closed inline cache has the
 * count of its cases here, and an open one 0. */
static inline unsigned flags_stack_check(uint32_t flags) { return flags >> 20; }

struct zone_entry {
  uint64_t start;
  struct cog_header header;
};

static inline bool entry_is_method(const struct zone_entry *entry) {
  return entry->header.method_header != 0;
}

static inline bool entry_holds(const struct zone_entry *entry, uint64_t address) {
  return address >= entry->start + sizeof entry->header &&
         address < entry->start + entry->header.size;
}

/* Whether `address` follows a direct call in the method. */
static inline bool is_return_into(uint64_t address, const struct zone_entry *method) {
  return entry_holds(method, address) && *(const uint8_t *)(address - 5) == 0xe8;
}

static inline uint64_t zone_methods_start(void) {
  return cog.methods_start ? cog.methods_start() : *cog.methods_base;
}

static inline bool zone_is_trampoline(uint64_t address) {
  return address >= cog.code_start() && address < zone_methods_start();
}

static inline bool zone_is_among_methods(uint64_t address) {
  return address >= zone_methods_start() && address < cog.methods_end();
}

/* Compares the first entries with their methods in the heap, unless that has once succeeded. */
void zone_check(struct memory *memory);

/* How often that has failed, or 0 once it has succeeded. */
extern _Atomic unsigned zone_failures;

/* The method or inline cache that has an instruction at `address`. */
bool zone_find(uint64_t address, struct zone_entry *entry);

/* The method whose header is at `address`, or the header of one of whose blocks is. */
bool zone_home(uint64_t address, struct zone_entry *entry);

/* Whether the heap agrees that this is the code of its method. */
bool zone_is_confirmed(struct memory *memory, const struct zone_entry *entry);

/* ---- A method's map ---- */

struct map_reader {
  const uint8_t *at, *limit; /* the next byte is the one before `at` */
  uint32_t offset;           /* of the latest mark, from where the map counts */
};

/* `method` is all of it, from its header on. */
static inline struct map_reader map_reader_over(struct text method) {
  const uint8_t *bytes = (const uint8_t *)method.data;
  return (struct map_reader){bytes + method.size, bytes + sizeof(struct cog_header), 0};
}

/* Goes on to the next mark. At the end, `at` is just after the zero that closes the map. */
bool map_next_mark(struct map_reader *reader);
