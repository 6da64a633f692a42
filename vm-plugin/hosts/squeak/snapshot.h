/* Copies a method or an inline cache out of Cog's zone, in the signal handler, with its name, its
 * bytecodes and its literals. listing.c makes sense of the copy.
 *
 * Its id is a hash of all those but the machine code, whose addresses change. So a method keeps it
 * when a compaction moves it, and when it is thrown out and compiled again. The inline caches of
 * one kind for one selector share an id. */
#pragma once

#include "vm-plugin/hosts/squeak/zone.h"
#include "vm-plugin/kit/snapshots.h"

/* Each with its numbers, and its bytes. */
enum cog_part {
  COG_ENTRY = PART_OF_HOST, /* id, address; all of it, from its header on */
  COG_NAME,                 /* the name of the code */
  COG_FUNCTION,             /* the name of its method, if it is one or a block of one */
  COG_BYTECODES,            /* the bytes after the literals */
  COG_LITERAL /* for each in turn: itself, if it is a SmallInteger; its text, or that of its key */
};

/* Returns the entry's id, after taking a snapshot unless the streams have a recent one. Returns 0
 * if it cannot be read or sent. */
uint64_t snapshot_entry(struct walk *walk, struct snapshot_scratch *scratch,
                        const struct zone_entry *entry);
