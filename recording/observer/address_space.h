/* The executable memory of a process that we watch from outside, and the files behind it. */
#pragma once

#include "analysis/symbols/elf_file.h"
#include "protocol/base/map.h"
#include "protocol/base/process_facts.h"
#include "recording/observer/frame_rules.h"

/* One for all the processes that map it. */
struct mapped_file {
  char *path;
  struct elf_file *elf; /* NULL if the very file that was mapped cannot be had */
  size_t users;
  uint64_t key;
  struct frame_rules *rules; /* NULL until one is asked for */
};

struct area {
  uint64_t start, end;
  uint64_t bias;                       /* the address in memory less the address in the file */
  struct mapped_file *file;            /* NULL for memory that may hold generated code */
  uint64_t library_start, library_end; /* of all that belongs to the file, its data too */
};

/* Start from {.files}, which all address spaces share. */
struct address_space {
  struct map *files;
  struct buffer areas; /* ascending, and no two overlap */
};

/* Adds a mapping of process `pid` in place of what it overlaps. Returns NULL when out of memory. */
const struct area *address_space_add(struct address_space *space, pid_t pid,
                                     const struct memory_range *range);

/* `copy` must be empty. Returns false when out of memory. */
bool address_space_copy(struct address_space *copy, const struct address_space *original);
void address_space_clear(struct address_space *space);

const struct area *address_space_find(const struct address_space *space, uint64_t address);

static inline struct area *areas_of(const struct address_space *space, size_t *count) {
  *count = space->areas.size / sizeof(struct area);
  return (struct area *)space->areas.data;
}

/* Appends the RECORD_LIBRARY of an area that has a file. */
void area_describe(const struct area *area, uint64_t time, struct buffer *record);

/* How to leave the frame that goes on at `pc`; NULL if there is no file to tell. Valid until the
 * next call. */
const struct frame_rule *area_rule(const struct area *area, uint64_t pc, bool is_interrupted);
