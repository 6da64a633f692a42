/* How a recorder gets the unwind entries of a library that has them only in .debug_frame.
 *
 * That section is not loaded, and may be compressed or in another file. So the first walk that
 * finds no entry in a library's .eh_frame asks the collector, whose thread for tables makes one
 * and puts it in the space of unused rings. One request serves all processes of an arena.
 *
 * The caller takes an entry by setting its `key`, copies the library's record into `records`, sets
 * the state to TABLE_ASKED, and advances `count`. */
#pragma once

#include <stdint.h>

enum { TABLE_REQUESTS = 2048, TABLE_RECORDS_SIZE = 256 << 10, FRAME_TABLE_MAX_SIZE = 256 << 20 };

enum table_state { TABLE_UNASKED, TABLE_ASKED, TABLE_ANSWERED };

struct table_request {
  _Atomic uint64_t key;     /* of the library's file; 0 in a free entry */
  _Atomic uint32_t state;   /* a futex */
  uint32_t pid;             /* the caller's, as the collector knows it */
  uint32_t record;          /* the offset in `records` of a struct record_library */
  uint32_t size;            /* of the table; 0 if there is none */
  uint64_t offset;          /* of the table in the arena */
  _Atomic uint64_t is_late; /* a caller has waited in vain, so no later one waits */
};

struct table_requests {
  _Atomic uint32_t count, records_size; /* of those that were asked; the first is a futex */
  struct table_request entries[TABLE_REQUESTS];
  char records[TABLE_RECORDS_SIZE];
};

/* A part of the section, by its offset there. */
struct frame_instructions {
  uint32_t offset, size;
};

/* An FDE with its CIE. Addresses are those in the file. */
struct frame_entry {
  uint64_t start, end;
  struct frame_instructions initial, own;
  int32_t data_factor;
  uint16_t code_factor, is_signal;
};

/* A table is this, then the section. */
struct frame_table {
  uint64_t count;
  struct frame_entry entries[]; /* by their start */
};
