/* The one writer and the one parser of RECORD_CODE, whose layout is in records.h.
 *
 * Writing, from a `struct code_writer` of {0}:
 *
 *   record_add_function(&writer.records, ...)   for each function that a position names
 *   code_writer_add_region                      for each region, by ascending offset
 *   code_writer_add_frame                       for each frame of a span, innermost first
 *   code_writer_add_step                        for each step of that span
 *   code_writer_end_span                        once for each span, by ascending offset
 *   code_writer_begin_evidence                  in place of spans: see span_decoder.h
 *   code_writer_finish                          appends the RECORD_CODE to `records`
 *
 * All but the last are optional, and functions, regions and spans may be interleaved. A writer
 * allocates, so it is not for the signal handler, and it belongs to one thread at a time. If memory
 * runs out, `records` is `failed` after code_writer_finish; nothing needs checking before that.
 *
 * Parsing allocates nothing and trusts nothing: what a record lacks reads as zeros, and turns the
 * cursor `failed`. All results point into the record. */
#pragma once

#include "protocol/stream/records.h"

struct code_writer {
  struct buffer records;  /* the RECORD_FUNCTIONs, and at the end the RECORD_CODE */
  struct buffer ir;       /* the IR of the open span, one operation a line; the caller appends it */
  struct buffer evidence; /* the caller appends it too */

  struct buffer regions, spans; /* those that are complete, as the record will hold them */
  uint32_t region_count, span_count;
  size_t last_span;           /* where the latest begins in `spans` */
  struct buffer stack, steps; /* of the open span */
  uint16_t step_count;
  size_t evidence_start; /* where the caller's part of `evidence` begins; 0 if there is none */
};

/* `kind` is a vmscope_region_kind, REGION_DATA or REGION_UNDIVIDED. `name` may be empty. */
void code_writer_add_region(struct code_writer *writer, uint32_t offset, uint32_t kind,
                            const char *name);

/* Frames past SAMPLE_MAX_FRAMES and steps past UINT16_MAX are left out. */
void code_writer_add_frame(struct code_writer *writer, struct position position);
void code_writer_add_step(struct code_writer *writer, struct position position,
                          struct text bytecode);

/* Completes the open span, which begins at `offset` in the code, and opens an empty one. */
void code_writer_end_span(struct code_writer *writer, uint32_t offset);

/* The same, except that the span before it just continues if this one says nothing new: neither has
 * steps, their stacks are the same, and this one has no IR. */
void code_writer_merge_span(struct code_writer *writer, uint32_t offset);

/* `functions` has the 64-bit ids of all that the decoder may name. */
void code_writer_begin_evidence(struct code_writer *writer, const char *decoder,
                                struct text functions);

/* Sets the kind and the counts of `fixed`, and copies `name` and `bytes`. */
void code_writer_finish(struct code_writer *writer, struct record_code fixed, struct text name,
                        struct text bytes);

/* Empties the writer for other code, keeping its memory. */
void code_writer_reset(struct code_writer *writer);
void code_writer_free(struct code_writer *writer);

/* Appends a RECORD_CODE_MOVE, RECORD_CODE_REMOVE or RECORD_CODE_CHANGE, by the kind in the header
 * of `update`. Only the last has `bytes`. */
void code_add_update(struct buffer *records, struct record_code_update update, struct text bytes);

struct code_record {
  struct record_code fixed;
  struct text name, bytes;
  struct cursor tail; /* at the next region or span */
  uint32_t regions_left, spans_left;
};

struct code_region {
  uint32_t offset, kind;
  struct text name;
};

struct code_span {
  struct span fixed;
  struct cursor stack; /* read it with code_span_next_frame */
  struct cursor steps; /* read it with code_span_next_step */
  struct text ir;
};

struct code_evidence {
  struct text decoder, functions, bytes;
};

struct code_record code_record_open(const struct record *record);

/* Each returns false at the end, or once `tail` has failed. Asking for a span skips the regions
 * that were not read. */
bool code_record_next_region(struct code_record *code, struct code_region *region);
bool code_record_next_span(struct code_record *code, struct code_span *span);

/* Skips the regions and spans that were not read. All is empty if the code has no evidence. */
struct code_evidence code_record_evidence(struct code_record *code);

/* Reads the regions that are left, and adds them to a writer. */
void code_writer_copy_regions(struct code_writer *writer, struct code_record *code);

/* Reads one span from a record's tail, or from a writer's `spans`. */
bool code_span_read(struct cursor *cursor, struct code_span *span);

bool code_span_next_frame(struct code_span *span, struct position *position);
bool code_span_next_step(struct code_span *span, struct position *position, struct text *bytecode);
