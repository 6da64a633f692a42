/* Copies what describes a code object out of the heap, in the signal handler of a thread that has
 * it on its stack. A moment later it may have moved or be gone. A snapshot begins with
 * PART_CODE or PART_STUB. */
#pragma once

#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/kit/snapshots.h"

/* Each with its numbers, and its bytes. */
enum part_kind {
  PART_CODE = PART_OF_HOST, /* id, address; the text */
  PART_STUB,                /* id, address; instructions outside any code object */
  PART_NAME,                /* the name of the whole, printed */
  PART_ENTRY,               /* the offset of an entry point */
  PART_FILE,                /* its universal time; its Lisp namestring */
  PART_TRANSLATED,          /* the namestring of the file that a logical one stands for */
  PART_POSITIONS, /* the size of an element; where each top-level form begins in the file */
  PART_FORM,      /* the form that was compiled, printed, if it came from no file */
  PART_SELECTION, /* the text that an editor had compiled */
  /* Older versions have a list of structures, one for each function. */
  PART_FUNCTION,  /* 1 + its top-level form or 0, how many variables it has; its name, printed */
  PART_OFFSETS,   /* its packed offsets */
  PART_LOCATIONS, /* whether they are compressed; its packed locations */
  /* Newer ones pack all that into one vector, which refers to names by index. */
  PART_CONTEXT, /* the next of those names, printed */
  PART_MAP      /* whether it is compressed; that vector */
};

enum { NAME_MOST_BYTES = 1 << 10 };

struct snapshot_taker {
  struct memory *memory;
  uint64_t time;
  struct snapshot_scratch *scratch;
  bool may_take; /* false where another thread may be collecting */
};

/* Takes one unless the streams have a recent one from this address. Returns whether the code is one
 * of the ways into the compiler. */
bool snapshot_code(const struct snapshot_taker *taker, const struct code_object *code);

/* The same for `size` bytes of instructions that have no code object. */
void snapshot_stub(const struct snapshot_taker *taker, uint64_t address, uint32_t size,
                   const char *name);
