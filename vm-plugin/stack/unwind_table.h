/* Reads a loaded library's .eh_frame in place: how to get from an address to its caller. Safe in a
 * signal handler. It knows what compilers and glibc's assembler emit; other DWARF expressions make
 * it give up. The tests compare its answers with libdw's. */
#pragma once

#include "vm-plugin/machine/machine.h"
#include "vm-plugin/stack/libraries.h"

enum rule_kind {
  RULE_NONE,     /* no way to the caller is known */
  RULE_PLAIN,    /* the frame ends at `base` + `offset`: that is its CFA */
  RULE_INDIRECT, /* it ends at `addend` + the word at `base` + `offset` */
  RULE_SIGNAL,   /* a ucontext_t lies at the stack pointer */
  RULE_OUTERMOST /* there is no caller */
};

enum saved { SAVED_NOT, SAVED_IN_FRAME, SAVED_BY_FRAME_POINTER, SAVED_NOWHERE };
enum { RULE_SAVED_MAX = 7 };

struct unwind_rule {
  int32_t offset;
  uint8_t kind, base, addend;
  uint8_t saved_count;
  /* The return address, and the preserved registers that no longer hold the caller's values. */
  struct saved_register {
    int16_t offset; /* from the frame's end, or from the frame pointer */
    uint8_t name;
    uint8_t where; /* an enum saved */
  } saved[RULE_SAVED_MAX];
  uint32_t epoch; /* for the cache: the output_epoch in which a RULE_NONE was found */
};

struct unwind_rule unwind_table_rule(const struct library *library, uint64_t address);

/* The same from a struct frame_table, which is aligned and not trusted, for an address in the file.
 */
struct unwind_rule unwind_table_rule_in(struct text frame_table, uint64_t address);

/* Reads the entry at `offset` of an .eh_frame that is not trusted, and that lies or would lie at
 * `address`. Returns the offset of the next entry, or 0 at the end. `found` has no size unless the
 * entry is an FDE that makes sense. */
struct frame_entry;
size_t unwind_table_read_entry(struct text section, uint64_t address, size_t offset,
                               struct frame_entry *found);

/* The bounds of the unwind entry, and so of the function, that holds `address`. */
bool unwind_table_bounds(const struct library *library, uint64_t address, uint64_t *start,
                         uint64_t *end);
