/* What is known about the Squeak-family VM in this process: the interpreter, or Cog. */
#pragma once

#include "vm-plugin/kit/frames.h"

#include <stdatomic.h>
#include <stdbool.h>

struct squeak_range {
  uint64_t start, end;
};

static inline bool range_holds(struct squeak_range range, uint64_t address) {
  return address >= range.start && address < range.end;
}

enum {
  LANDMARK_MOVES = 1,      /* it moves objects or code, so no stack can be read meanwhile */
  LANDMARK_MOVES_V3 = 2,   /* so it does in V3; Spur leaves a forwarder where an object was */
  LANDMARK_IDLES = 4,      /* no process is ready to run */
  LANDMARK_DISPATCHES = 8, /* what it calls through a pointer is a primitive */
  LANDMARK_ENTERS = 16     /* it goes on in another frame, so any primitive has done its work */
};

/* A function of the VM that says something about every sample taken in it or in what it calls. */
struct squeak_landmark {
  struct squeak_range range;
  enum category category; /* CATEGORY_NONE: no opinion */
  unsigned flags;
};

enum { LANDMARKS_MAX = 128 };

enum heap_format {
  HEAP_UNKNOWN, /* no method can be named */
  HEAP_V3,      /* the interpreter's: 32-bit offsets from a base */
  HEAP_SPUR     /* 64-bit Cog's */
};

/* These two are written once, before `is_found`. The VM's functions in them only read its
 * variables, so the signal handler may call them. */
extern struct squeak_vm {
  _Atomic bool is_found;
  uint64_t found_at;
  struct squeak_range library, interpret, heartbeat;
  struct squeak_landmark landmarks[LANDMARKS_MAX];
  size_t landmark_count;
  enum heap_format heap;

  /* HEAP_V3 */
  const volatile uint64_t *heap_base;
  uint64_t active_context; /* the variable's address */
  uint32_t (*special_object)(int index);
} squeak;

/* Whole only if the heap is HEAP_SPUR. */
extern struct cog_vm {
  /* Its code: trampolines, and then methods and inline caches. All 0 until it has started. */
  uint64_t (*code_start)(void), (*methods_end)(void);
  uint64_t (*methods_start)(void); /* or, if that is NULL: */
  const volatile uint64_t *methods_base;
  uint64_t (*trampoline_start)(uint64_t address); /* 0 and NULL outside them */
  const char *(*trampoline_name)(uint64_t address);

  /* Offsets in a method: after its call for a cache miss, and after its check of the class. */
  const volatile uint64_t *miss_offset, *unchecked_entry;

  /* Where its C code runs from, and the Smalltalk state that it saves for that code. */
  const volatile uint64_t *c_stack_pointer;
  const volatile uint64_t *frame_pointer, *stack_pointer, *instruction_pointer;
  const volatile uint64_t *new_method; /* the latest to be looked up, or to call a primitive */
} cog;

/* Looks for the VM, unless it has been found, and reports what there is to know about it. */
void vm_find(void);

/* Reports the external plugins, if any library has been loaded since the last call. */
void symbols_report_plugins(void);
