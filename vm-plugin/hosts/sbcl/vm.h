/* What SBCL's C runtime exports. We read its variables and call none of its functions: those trust
 * the heap, and end the process where it is not as they expect. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* What it means to find one of the runtime's functions on a stack. */
enum role {
  ROLE_NONE,
  ROLE_COLLECTS,       /* this thread collects garbage, or stops and starts the others for that */
  ROLE_STOPPED_FOR_GC, /* another thread collects, and changes the heap under this one */
  ROLE_SERVES,         /* it allocates, or leads to a collection, for the Lisp frame further out */
  ROLE_CALLS_LISP      /* written in assembler, with a frame pointer and no usable unwind entry */
};

enum { RUNTIME_ROLES = 16 };

struct sbcl_vm {
  bool is_present;
  bool is_complete; /* it has all of the variables below */
  char version[32]; /* empty if it was not found */
  unsigned release; /* the same as one number, 20511 for 2.5.11; else 0 */
  struct runtime_library library;

  const volatile uint8_t *is_collecting;
  const volatile uint64_t *next_collection; /* changes with every collection */
  const volatile uint64_t *threads;         /* 0 until the core is loaded */
  const volatile uint64_t *packages;        /* a Lisp vector, by package id */
  const volatile uint64_t *routines_start, *routines_end;
  const volatile uint64_t *text_start, *dynamic_start, *dynamic_size;
  const volatile uint32_t *text_size;
  const volatile uint64_t *control_stack_size, *alien_stack_size; /* these two may be NULL */

  /* ZSTD_decompress, in a build that has it. */
  size_t (*decompress)(void *plain, size_t room, const void *bytes, size_t size);

  struct role_range {
    uint64_t start, end;
    enum role role;
  } roles[RUNTIME_ROLES];
  size_t role_count;
};

/* Set when the recorder is loaded, and constant from then on. */
extern struct sbcl_vm sbcl;

/* Fills in `sbcl`, and returns whether this process is an SBCL. */
bool sbcl_find(void);

/* The least size of the memory that the runtime gives to each thread; 0 if that is not known. */
static inline uint64_t sbcl_thread_size(void) {
  enum { BINDING_STACK_SIZE = 1 << 20 };
  if (!sbcl.control_stack_size || !sbcl.alien_stack_size) return 0;
  return *sbcl.control_stack_size + BINDING_STACK_SIZE + *sbcl.alien_stack_size;
}

/* Reports the VM's name, and the categories of its C code. */
void sbcl_describe(void);
