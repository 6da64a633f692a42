/* Finds the code object that holds an address, at this instant. Safe in a signal handler.
 *
 * SBCL's own search goes through trees and page tables that the collector rebuilds. This one needs
 * only the object itself: code that a stack refers to is pinned, so it is whole even in the middle
 * of a collection. */
#ifndef HOSTS_SBCL_CODE_H
#define HOSTS_SBCL_CODE_H

#include "vm-plugin/hosts/sbcl/heap.h"

enum { ENTRY_HEADER_SIZE = 16 }; /* the data before the first instruction of an entry point */

struct code_object {
  uint64_t object;      /* the address of its header */
  uint64_t text;        /* of what follows its constants; SBCL counts offsets from here */
  uint64_t end;         /* of the object */
  uint32_t size;        /* of the text */
  uint32_t serial;      /* it keeps this when it moves, and no other has it */
  uint32_t entry_count; /* of the functions that can be called from outside it */
};

/* False for the assembler routines and for trampolines, which have no entry points. */
bool code_find(struct memory *memory, uint64_t address, struct code_object *code);

/* The offset in the text of an entry point's header. They ascend. */
uint32_t code_entry(struct memory *memory, const struct code_object *code, uint32_t index);

static inline bool code_is_routine(uint64_t address) {
  return address >= *sbcl.routines_start && address < *sbcl.routines_end;
}

/* The ids of code in the stream, clear of those from code_new_id. */
static inline uint64_t code_id(const struct code_object *code) {
  return UINT64_C(1) << 61 | code->serial;
}
static inline uint64_t code_stub_id(uint64_t address) { return UINT64_C(1) << 60 | address; }

#endif
