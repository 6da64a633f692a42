/* Native code: the libraries of all processes, where and when each process had them mapped, and the
 * rows of their pieces. A library's file stays open for as long as a process has it mapped.
 * process.h has the conventions. */
#pragma once

#include "analysis/profile/process.h"
#include "analysis/symbols/binary.h"

struct shared_library {
  uint64_t key;    /* a hash of its identity */
  uint64_t serial; /* differs each time that it is opened */
  struct binary *binary;
  size_t users;        /* mappings */
  const char *problem; /* as the current file has it */
};

/* Closes those of `libraries`, a map by key, that no process has mapped. */
void libraries_forget(struct map *libraries);

struct mapping {
  struct placement placement;
  struct shared_library *library;
  uint64_t bias; /* the address in memory less the address in the file */
  uint32_t row;
  bool located; /* the file was looked for through this process */
};

/* The mappings of one process. Start from {process, libraries, {LIBRARY_CELL_BITS}}. */
enum { LIBRARY_CELL_BITS = 26 };
struct mapping_set {
  struct recorded_process *process;
  struct map *libraries; /* of the whole run */
  struct address_map by_address;
  struct buffer all;           /* pointers */
  struct buffer early_symbols; /* records that came before their library */
};

/* RECORD_LIBRARY, RECORD_LIBRARY_GONE and RECORD_SYMBOL. */
bool mappings_add(struct mapping_set *set, const struct record *record);
bool mappings_remove(struct mapping_set *set, const struct record *record);
bool mappings_add_symbol(struct mapping_set *set, const struct record *record);

/* The mapping at an address, or NULL. The first call for a mapping looks for its file. */
struct mapping *mapping_at(struct mapping_set *set, uint64_t address, uint64_t time);

/* The mapping and file address of the function `name`, if exactly one library exports it. */
struct mapping *mapping_exporting(struct mapping_set *set, const char *name, uint64_t time,
                                  uint64_t *address);

/* Copies a sample's frames, with each FRAME_CALLED_BY_GUEST dealt with as records.h says, and
 * returns how many there are. */
size_t mappings_copy_frames(struct mapping_set *set, const struct record_sample *sample,
                            struct frame *frames);

/* Whether a debug file for one of the sample's frames is still being downloaded. */
bool mappings_await(struct mapping_set *set, struct downloads *downloads,
                    const struct record_sample *sample);

/* Returns how many are left. */
size_t mappings_forget(struct mapping_set *set, uint64_t time);
void mappings_carry_over(struct mapping_set *set, uint64_t time);
void mappings_free(struct mapping_set *set);

/* ---- Pieces of native code ---- */

/* All processes share the rows of a piece: its name, bytes, lines and source. Each is written when
 * a sample first needs it. Code whose bytes are new to the file is queued as a referrer of
 * `process`, to be written before `mapping` is forgotten. */

/* What the current file has. Start from {0}. */
struct native_set {
  struct map pieces;  /* a row in `code` -> which of its parts are written */
  struct map sources; /* library and path -> 1 + row in `source`, which may be 0 */
  struct map sites;   /* a sampled address -> 1 + index in `site_frames` */
  struct buffer site_frames;
  struct downloads *downloads;   /* or NULL; it stays from file to file */
  struct buffer awaited_sources; /* functions whose source is being downloaded */
};

/* Appends to `frames` the rows of the frames at an address in the file of `mapping`, and returns
 * its category. `leaf` says that the sample fell there. */
enum category native_add_frames(struct native_set *set, struct recorded_process *process,
                                struct mapping *mapping, uint64_t address, uint64_t time,
                                bool machinery, bool leaf, struct buffer *frames);

/* For a stack that could not be followed beyond this address: adds a note if the cause is known. */
void native_explain_cut(struct tables *tables, const struct mapping *mapping, uint64_t address,
                        bool had_no_rule);

/* The row of a piece that sampled code refers to. A small one gets its bytes stored, so that a call
 * can be followed into it. */
uint32_t native_target_row(struct native_set *set, struct recorded_process *process,
                           struct mapping *mapping, const struct native_piece *piece,
                           uint64_t time);

/* Gives functions the sources that have been downloaded since. */
void native_attach_sources(struct native_set *set, struct tables *tables);

/* Frees everything, which also readies the set for a new file. */
void native_reset(struct native_set *set);
