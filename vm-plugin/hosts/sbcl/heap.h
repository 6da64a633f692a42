/* Reads Lisp objects. Safe in a signal handler, and on any word at all: every read is guarded,
 * every type is tested, and what is not there comes back as 0 or false.
 *
 * The tags are those of x86-64. They are checked on the table of assembler routines, which has a
 * hash table, a vector, symbols, strings and lists, and again on every object that is read. */
#pragma once

#include "protocol/base/fixed_writer.h"
#include "vm-plugin/hosts/sbcl/vm.h"
#include "vm-plugin/kit/frames.h"

#define WORD UINT64_C(8)

/* The low bits of a pointer. Objects are aligned to two words. */
enum lowtag { LOWTAG_INSTANCE = 3, LOWTAG_LIST = 7, LOWTAG_OTHER = 15, LOWTAG_MASK = 15 };

/* The first byte of an object. */
enum widetag {
  WIDETAG_FORWARDED = 0x01, /* the collector has copied it to the address in its second word */
  WIDETAG_BIGNUM = 0x11,
  WIDETAG_SYMBOL = 0x2d,
  WIDETAG_CODE = 0x35,
  WIDETAG_INSTANCE = 0x39,
  WIDETAG_FUNCALLABLE = 0x3d,
  WIDETAG_ENTRY = 0x41,
  WIDETAG_VECTOR = 0x89,
  WIDETAG_UNSIGNED_7 = 0x99,
  WIDETAG_UNSIGNED_8 = 0x9d,
  WIDETAG_UNSIGNED_15 = 0xa1,
  WIDETAG_UNSIGNED_16 = 0xa5,
  WIDETAG_UNSIGNED_31 = 0xa9,
  WIDETAG_UNSIGNED_32 = 0xad,
  WIDETAG_UNSIGNED_FIXNUM = 0xb1, /* its elements are tagged */
  WIDETAG_UNSIGNED_63 = 0xb5,
  WIDETAG_UNSIGNED_64 = 0xb9,
  WIDETAG_SIGNED_8 = 0xbd,
  WIDETAG_BASE_STRING = 0xe1,
  WIDETAG_STRING = 0xe5
};

/* A tagged word. */
typedef uint64_t lisp_object;

static inline bool heap_is_fixnum(lisp_object object) { return !(object & 1); }
static inline uint64_t heap_fixnum(lisp_object object) { return object >> 1; }

static inline bool heap_is_text(uint64_t address) {
  return address - *sbcl.text_start < *sbcl.text_size;
}

static inline bool heap_is_dynamic(uint64_t address) {
  return address - *sbcl.dynamic_start < *sbcl.dynamic_size;
}

/* As memory_read. The text space, where most code is, is always mapped and needs no guard. */
static inline bool heap_read(struct memory *memory, uint64_t address, void *value, size_t size) {
  if (!address || !heap_is_text(address) || !heap_is_text(address + size))
    return memory_read(memory, address, value, size);
  memcpy(value, (const void *)address, size);
  return true;
}

DEFINE_READER(heap_word, uint64_t, heap_read)

/* Whether objects are laid out as this file expects. False also until the core is loaded. */
bool heap_is_known(struct memory *memory);

/* The vector of names and bounds of the assembler routines. */
lisp_object heap_routine_table(struct memory *memory);

bool heap_is_nil(struct memory *memory, lisp_object object);

/* False for NIL and for all else that is no cons. */
bool heap_cons(struct memory *memory, lisp_object object, lisp_object *car, lisp_object *cdr);

/* A slot of a structure, counted from 0. */
lisp_object heap_slot(struct memory *memory, lisp_object instance, unsigned index);

/* Any simple vector, string or bignum. A widetag of 0 if the object is none of those. */
struct vector {
  enum widetag widetag;
  uint64_t data, length;
  unsigned element_size;
};
struct vector heap_vector(struct memory *memory, lisp_object object);
uint64_t heap_element(struct memory *memory, struct vector vector, uint64_t index);

static inline bool heap_is_string(struct vector vector) {
  return vector.widetag == WIDETAG_BASE_STRING || vector.widetag == WIDETAG_STRING;
}

/* Whether it is a symbol of that name, in any package. */
bool heap_is_named(struct memory *memory, lisp_object object, const char *name);

/* The symbol that a package has under that name, not counting those that it inherits; or 0. It goes
 * through all of them, unless they are more than `allowance`, and takes those that it reads off
 * that. */
lisp_object heap_find_symbol(struct memory *memory, const char *package, const char *name,
                             uint64_t *allowance);

/* A symbol's global value. */
lisp_object heap_value(struct memory *memory, lisp_object symbol);

/* Prints an object as it is written in a program, in lower case and UTF-8, with the package of
 * every symbol but those of CL and CL-USER. What does not fit fails the writer. With
 * PRINT_MARKS_SHARED, a list that has been printed before is #1#.
 *
 * A form may have been built around the program's data. So a string is "...", except the file after
 * :IN in a name, and with PRINT_MARKS_SHARED all but the smallest numbers are #<constant>. */
enum print_style { PRINT_PLAIN, PRINT_MARKS_SHARED };
void heap_print(struct memory *memory, lisp_object object, enum print_style style,
                struct fixed_writer *writer);

/* For print.signal.c: a symbol's name and its package's, which is empty if it has none. */
bool heap_symbol(struct memory *memory, lisp_object object, struct vector *name,
                 struct vector *package);
bool heap_string_is(struct memory *memory, struct vector string, const char *text);

/* Finds the code object that holds an address, at this instant. Safe in a signal handler.
 *
 * SBCL's own search goes through trees and page tables that the collector rebuilds. This one needs
 * only the object itself: code that a stack refers to is pinned, so it is whole even in the middle
 * of a collection. */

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
