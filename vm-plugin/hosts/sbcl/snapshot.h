/* Copies what describes a code object out of the heap, in the signal handler of a thread that has
 * it on its stack. A moment later it may have moved or be gone. The sampler thread makes sense of
 * the copy, without touching the heap.
 *
 * A snapshot travels through a queue as parts with one ticket, among the parts of others. It begins
 * with PART_CODE or PART_STUB and ends with PART_END; one that does not end is dropped. */
#pragma once

#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/kit/queue.h"

/* Each with its numbers, and its bytes. Long bytes go on in PART_MORE. */
enum part_kind {
  PART_CODE = 1,   /* id, address; the text */
  PART_STUB,       /* id, address; instructions outside any code object */
  PART_NAME,       /* the name of the whole, printed */
  PART_ENTRY,      /* the offset of an entry point */
  PART_FILE,       /* its universal time; its Lisp namestring */
  PART_TRANSLATED, /* the namestring of the file that a logical one stands for */
  PART_POSITIONS,  /* the size of an element; where each top-level form begins in the file */
  PART_FORM,       /* the form that was compiled, printed, if it came from no file */
  PART_SELECTION,  /* the text that an editor had compiled */
  /* Older versions have a list of structures, one for each function. */
  PART_FUNCTION,  /* 1 + its top-level form or 0, how many variables it has; its name, printed */
  PART_OFFSETS,   /* its packed offsets */
  PART_LOCATIONS, /* whether they are compressed; its packed locations */
  /* Newer ones pack all that into one vector, which refers to names by index. */
  PART_CONTEXT, /* the next of those names, printed */
  PART_MAP,     /* whether it is compressed; that vector */
  PART_MORE,
  PART_END
};

enum { PART_MOST_BYTES = 8 << 10, NAME_MOST_BYTES = 1 << 10 };

/* Tail: `size` bytes. The header has the part's kind, and the time of the sample. */
struct snapshot_part {
  struct record header;
  uint64_t ticket, size;
  uint64_t numbers[2];
};

struct snapshot_scratch {
  struct snapshot_part part;
  char bytes[PART_MOST_BYTES];
};

struct snapshot_taker {
  struct memory *memory;
  uint64_t time;
  struct snapshot_scratch *scratch;
  bool may_take; /* false where another thread may be collecting */
};

extern struct queue snapshot_queue;

/* Takes one unless the streams have a recent one from this address. Returns whether the code is one
 * of the ways into the compiler. */
bool snapshot_code(const struct snapshot_taker *taker, const struct code_object *code);

/* The same for `size` bytes of instructions that have no code object. */
void snapshot_stub(const struct snapshot_taker *taker, uint64_t address, uint32_t size,
                   const char *name);

/* Has the next sample in that code take a snapshot. */
void snapshot_forget(uint64_t id);
