/* Lists of address ranges, each a buffer of `struct extent`, and the lists that an ELF file gives.
 *
 * Addresses are those in the file. Names belong to the ELF file that they were read from. */
#pragma once

#include "analysis/symbols/elf_file.h"
#include "protocol/base/containers.h"

enum {
  EXTENT_UNSIZED = 1,  /* the table gave no size: `end` is only a limit */
  EXTENT_EXPORTED = 2, /* from a table that lists only exports, so unnamed code may follow */
  EXTENT_STUB = 4,     /* a PLT entry, named after the function that it leads to */
  EXTENT_DATA = 8,
  EXTENT_GUEST_NAME = 16
};

struct extent {
  uint64_t start, end;
  const char *name; /* or NULL */
  uint32_t flags;
  uint32_t rank; /* among those with one start, the lowest is kept */
};

void extents_add(struct buffer *list, struct extent extent);

/* Sorts, keeps one extent for each start, and ends each where the next begins at the latest. An
 * unsized one inside another is dropped. */
void extents_normalize(struct buffer *list);

/* In a normalized list, the extent that holds `address`, or NULL. `bounds`, unless NULL, is
 * narrowed to that extent, or else to the gap that the address lies in. */
const struct extent *extents_find(const struct buffer *list, uint64_t address,
                                  struct extent *bounds);

/* Each of these adds to a list, which is then to be normalized. */
void extents_add_code_sections(struct buffer *list, const struct elf_file *file);
void extents_add_unwind_entries(struct buffer *list, const struct elf_file *file);
void extents_add_symbols(struct buffer *list, const struct elf_file *file);

/* Adds to the normalized `entries`. Where a long stretch of `sections` has neither those nor
 * `symbols`, a function begins at each address that the stretch calls. */
void extents_add_called_code(struct buffer *entries, const struct elf_file *file,
                             const struct buffer *sections, const struct buffer *symbols);

/* The slots of the global offset table, named after what they will point to, and the PLT entries
 * that jump through them. `symbols` and `slots` must be normalized. */
void extents_add_slots(struct buffer *list, const struct elf_file *file,
                       const struct buffer *symbols);
void extents_add_stubs(struct buffer *list, const struct elf_file *file,
                       const struct buffer *slots);

/* Maps the hash_string of each function that other libraries can bind to, to its address plus one.
 * The address is 0 for one whose implementation is chosen at load time. False when out of memory.
 */
bool exports_read(const struct elf_file *file, struct map *exports);
