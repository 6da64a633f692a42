/* What the parts of the builder share. Each part keeps one kind of record:
 *
 *   descriptions.c  functions, sources, labels              generated.c   generated code
 *   libraries.c     loaded libraries and hosts' symbols     samples.c     samples, until written
 *   threads.c       threads and their names
 *
 * and stacks.c, native.c and references.c turn a sample's addresses into rows. A part keeps what it
 * needs to describe its things again in the next file. Functions that take a record return false if
 * it makes no sense; all other failures go to the tables. */
#ifndef ANALYSIS_PROFILE_BUILDING_H
#define ANALYSIS_PROFILE_BUILDING_H

#include "analysis/profile/address_map.h"
#include "analysis/profile/batch.h"
#include "analysis/profile/builder.h"
#include "analysis/profile/tables.h"
#include "analysis/symbols/binary.h"
#include "protocol/base/clock.h"

#define HOLD_TIME (400 * MILLISECOND) /* how long every sample waits for late reports */
#define PATIENCE (3 * SECOND)         /* how long one in no known code waits */
#define MEMORY_TIME (5 * SECOND)      /* how long dead code is remembered at least */

enum { CODE_CELL_BITS = 10, LIBRARY_CELL_BITS = 26 };

struct builder {
  struct tables *tables;
  bool in_memory, outlives_files;
  struct unwritten unwritten;
  struct builder_stream *streams;
  uint64_t serial;              /* gives numbers that are never used again */
  struct map remarks;           /* properties and notes of the whole run, as descriptions */
  struct buffer labels;         /* of the whole run: {text key, text value}... */
  struct map shared;            /* descriptions of functions and sources */
  struct buffer lacking_source; /* the ids of written functions whose source has not come */
  bool source_came;             /* since those were looked at */
  size_t unsampled_size;        /* of the code that this file describes in full unasked */
  struct map libraries;         /* by a hash of their identity */
  struct map native_code;       /* what this file has of each piece; native.c knows the form */
  struct map native_sources;    /* library and path -> 1 + row in `source`, which may be 0 */
  struct map sites;             /* native addresses -> 1 + index in `site_frames` */
  struct buffer site_frames;
  struct cached_stack *stack_cache;
  struct buffer frames, scratch; /* for the duration of one call */
};

/* A batch that is written again as it grows, so that a row's overhead is paid rarely. */
struct open_batch {
  uint32_t row; /* 0 if none is open */
  uint32_t count;
  bool changed;
  uint64_t first_time;
  struct packed_sample last;
  struct buffer samples;
};

/* The totals as they stood at one moment, at which a file can therefore end. */
struct checkpoint {
  uint64_t time;
  struct totals totals;
};

struct builder_stream {
  struct builder *builder;
  struct builder_stream *next;
  uint64_t serial;
  uint32_t row; /* in `process` */
  uint32_t pid;
  struct record *process; /* its RECORD_PROCESS, or NULL */
  uint64_t latest;        /* the latest time of any record */
  uint64_t senseless;     /* records skipped */

  struct totals totals, totals_before; /* the latest, and those at the start of this file */
  uint64_t received;                   /* samples, in all files */
  uint64_t received_weight;            /* theirs */
  uint64_t stored, discarded;          /* samples, in this file */
  bool totals_changed;
  struct buffer checkpoints; /* of the last HOLD_TIME, oldest first */
  uint64_t resumed_real;     /* the date from which this file has the process; 0 in its first */

  struct map remarks, descriptions; /* the latter of label sets */
  struct map threads;               /* by tid, the latest to have it */
  struct map titles;                /* the hashes of all names that the main thread has had */

  struct map code; /* generated code by id */
  struct address_map code_map, library_map;
  struct buffer mappings;      /* pointers */
  struct buffer early_symbols; /* records that came before their library */
  struct buffer unreferenced;  /* the ids of sampled code whose references are to be written */
  size_t additions; /* of code, mappings and names, since dead things were last forgotten */
  size_t survivors; /* of that */

  /* Equal frames mean an equal stack for as long as `era` stays the same. It changes with every
   * report, and whenever a sample's time leaves the span between two neighbouring `changes`. */
  uint64_t era; /* 0 if a new one is due */
  uint64_t era_from, era_until;
  struct buffer changes; /* the times at which the meaning of an address changed */
  bool changes_sorted;

  struct buffer held, held_index; /* samples that wait */
  size_t held_limit;              /* the size at which to release some without a commit */
  uint64_t cleared;               /* samples from before this time are discarded */
  struct open_batch batches[2];   /* the second takes samples that waited longer than others */
};

/* ---- builder.c ---- */

/* A builder for analysis_build, and the way to get its database after builder_finish. */
vmscope_status builder_create_in_memory(struct builder **builder);
sqlite3 *builder_take_database(struct builder *builder);

/* A copy, to be freed; or NULL. */
struct record *record_copy(struct tables *tables, const struct record *record);

/* ---- descriptions.c ---- */

bool descriptions_add(struct builder_stream *stream, const struct record *record);

/* A RECORD_PROPERTY or RECORD_NOTE, about the process of that row or else the whole run. */
bool remarks_add(struct tables *tables, struct map *remarks, uint32_t process,
                 const struct record *record);
void remarks_write(struct tables *tables, const struct map *remarks, uint32_t process);

/* Row numbers, 0 for an id of 0. What is not described yet gets a row to be filled in later. */
uint32_t function_row(struct builder *builder, uint64_t id);
uint32_t labels_row(struct builder_stream *stream, uint64_t id);

/* Gives written functions the sources that came after them. */
void descriptions_attach_sources(struct builder *builder);

/* Drops what the tables have not used, if by `time` the recorder would announce it again. */
void descriptions_forget(struct map *descriptions, const struct tables *tables, uint64_t time);
void descriptions_free(struct map *descriptions);

/* ---- threads.c ---- */

bool threads_add(struct builder_stream *stream, const struct record *record);

/* The row of the sample's thread under the name that it had then. Call it once for each sample. */
uint32_t thread_row(struct builder_stream *stream, const struct record_sample *sample);

/* Forgets the names that were given up by `time`, and returns how many are left. */
size_t threads_forget(struct builder_stream *stream, uint64_t time);
void threads_carry_over(struct builder_stream *stream);
void threads_free(struct builder_stream *stream);

/* ---- generated.c ---- */

struct generated;

bool generated_add(struct builder_stream *stream, const struct record *record);
bool generated_update(struct builder_stream *stream, const struct record *record);

/* The code at an address, or NULL; `placement` receives where it lay. */
struct generated *generated_at(const struct builder_stream *stream, uint64_t address, uint64_t time,
                               const struct placement **placement);

/* NULL unless the code has been reported and has that offset. */
struct generated *generated_by_id(const struct builder_stream *stream, uint64_t id,
                                  uint64_t offset);

/* Also writes its bytes, regions and spans, if the file lacks them. */
uint32_t generated_row(struct builder_stream *stream, struct generated *code);
struct text generated_name(const struct generated *code);
enum category generated_category(const struct generated *code);

/* Appends to the builder's `frames` those of a sample at `offset`. `stand_in` says that a guest
 * frame stands in for them; the result says whether they make it needless. */
bool generated_add_frames(struct builder_stream *stream, struct generated *code, uint64_t offset,
                          uint64_t time, bool machinery, bool stand_in);

/* Writes the references of sampled code, unless it was patched after `time`. */
void generated_write_references(struct builder_stream *stream, uint64_t time);

/* Forgets code that died by `time`, and returns how much is left. */
size_t generated_forget(struct builder_stream *stream, uint64_t time);

/* Describes in a new file the code that was alive after `time`. */
void generated_carry_over(struct builder_stream *stream, uint64_t time);
void generated_free(struct builder_stream *stream);

/* ---- libraries.c ---- */

struct library {
  uint64_t key;    /* a hash of its identity */
  uint64_t serial; /* another if it is closed and opened again */
  struct binary *binary;
  size_t users;        /* mappings */
  const char *problem; /* as the present file has it */
};

struct mapping {
  struct placement placement;
  struct library *library;
  uint64_t bias;
  uint32_t row;
  bool located; /* the file was looked for through this process */
};

bool libraries_add(struct builder_stream *stream, const struct record *record);
bool libraries_remove(struct builder_stream *stream, const struct record *record);
bool libraries_add_symbol(struct builder_stream *stream, const struct record *record);

/* The mapping at an address, with its file looked for; or NULL. */
struct mapping *mapping_at(struct builder_stream *stream, uint64_t address, uint64_t time);

/* The mapping and file address of the function `name`, if exactly one library exports it. */
struct mapping *mapping_exporting(struct builder_stream *stream, const char *name, uint64_t time,
                                  uint64_t *address);

uint32_t library_row(struct builder *builder, struct library *library);

/* To be called when a sample needs the library: tells the user if it has no names. */
void library_note_problem(struct builder *builder, struct library *library);

size_t mappings_forget(struct builder_stream *stream, uint64_t time);
void mappings_carry_over(struct builder_stream *stream, uint64_t time);
void mappings_free(struct builder_stream *stream);

/* Closes the libraries that no process has mapped. */
void libraries_forget(struct builder *builder);

/* ---- native.c ---- */

/* Appends to the builder's `frames` those of an address in the file of `mapping`. */
enum category native_add_frames(struct builder_stream *stream, struct mapping *mapping,
                                uint64_t address, uint64_t time, bool machinery, bool leaf);

/* The row of a piece that sampled code refers to. A small one gets its bytes stored, so that a call
 * can be followed into it. */
uint32_t native_target_row(struct builder_stream *stream, struct mapping *mapping,
                           const struct piece *piece, uint64_t time);

/* Forgets what the last file had. */
void native_reset(struct builder *builder);

/* ---- references.c ---- */

struct referrer {
  uint32_t row;
  struct text bytes;
  uint64_t address, time;  /* where the bytes lay, and when */
  struct mapping *mapping; /* of native code, whose addresses are those in its file; else NULL */
  bool stub;               /* a PLT entry that is only a target: only its slot is named */
};

void references_write(struct builder_stream *stream, const struct referrer *code);

/* ---- stacks.c ---- */

/* Says that addresses mean something else from `time` on, or that a report of that time came. */
void stacks_note_change(struct builder_stream *stream, uint64_t time);
void stacks_forget_changes(struct builder_stream *stream, uint64_t time);

/* What lies at an address: generated code and the offset in it, or a mapping and the address in its
 * file, or neither. */
struct location {
  struct generated *code;
  struct mapping *mapping;
  uint64_t offset;
};
struct location location_at(struct builder_stream *stream, uint64_t address, uint64_t time);

/* Returns the row of a sample's stack, and the category of its first frame. With `may_wait`,
 * returns 0 if that frame is in no known code. */
uint32_t stacks_resolve(struct builder_stream *stream, const struct record_sample *sample,
                        bool may_wait, enum category *category);

/* Appends one frame to the builder's `frames`. */
void stacks_add_frame(struct builder *builder, struct frame_row frame);

/* ---- samples.c ---- */

bool samples_add(struct builder_stream *stream, const struct record *record);

/* Writes the samples that have waited long enough by `now`; FOREVER means all. */
void samples_release(struct builder_stream *stream, uint64_t now);

/* The time of the earliest sample that waits, or FOREVER. */
uint64_t samples_earliest(const struct builder_stream *stream);

/* The time of the waiting sample with which the weight received came to `weight`, if more has come
 * since and it is after `earliest`; else FOREVER. */
uint64_t samples_time_of_weight(const struct builder_stream *stream, uint64_t weight,
                                uint64_t earliest);

/* The weight of the samples up to `time` that still wait. */
uint64_t samples_waiting_weight(const struct builder_stream *stream, uint64_t time);

/* Writes the open batches; with `close`, they take no more samples. */
void samples_write(struct builder_stream *stream, bool close);
void samples_clear(struct builder_stream *stream, uint64_t time);
void samples_free(struct builder_stream *stream);

#endif
