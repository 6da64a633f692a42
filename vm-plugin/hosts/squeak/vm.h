/* What is known about the Squeak-family VM in this process: the interpreter, or Cog. */
#pragma once

#include "vm-plugin/kit/frames.h"

#include <stdatomic.h>
#include <stdbool.h>

/* A function of the VM that says something about every sample taken in it or in what it calls. */
struct squeak_landmark {
  uint64_t start, end;
  enum category category; /* CATEGORY_NONE: no opinion */
  bool moves_objects;     /* or code: no stack can be read meanwhile */
};

enum { LANDMARKS_MAX = 96 };

enum heap_format {
  HEAP_UNKNOWN, /* no method can be named */
  HEAP_V3,      /* the interpreter's: 32-bit offsets from a base */
  HEAP_SPUR     /* 64-bit Cog's */
};

/* Written once, before `is_found`. The VM's functions in it only read a variable or two, so the
 * signal handler may call them. */
extern struct squeak_vm {
  _Atomic bool is_found;
  uint64_t interpret, interpret_end;
  struct squeak_landmark landmarks[LANDMARKS_MAX];
  size_t landmark_count;
  enum heap_format heap;

  /* HEAP_V3 */
  const volatile uint64_t *heap_base;
  uint64_t active_context; /* the variable's address */
  uint32_t (*special_object)(int index);

  /* HEAP_SPUR: the bounds of the code zone, and where Cog keeps what is not in registers */
  uint64_t (*zone_start)(void), (*methods_start)(void), (*methods_end)(void);
  uint64_t frame_pointer, c_stack_pointer; /* the variables' addresses */
} squeak;

/* Looks for the VM, unless it has been found, and reports what there is to know about it. */
void vm_find(void);

/* Reports the external plugins, if any library has been loaded since the last call. */
void symbols_report_plugins(void);
