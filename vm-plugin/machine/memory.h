/* Guarded reads: following a wild pointer fails instead of faulting. Safe in a signal handler.
 *
 * VMs use SIGSEGV themselves, so we never catch it. A thread that walks its own stack asks the
 * kernel once about each page and then reads it directly: what it reads is its own, and cannot be
 * unmapped meanwhile. About its usual stack it asks only once. Walking another thread's stack has
 * the kernel copy every read, through a pipe, since that thread may wake up at any time.
 *
 * A word that only may be a code address can as well point to memory that another thread is about
 * to unmap. Such a guess is read between memory_begin_guessing and memory_end_guessing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { MEMORY_PAGE = 4096, MEMORY_SETS = 32 };

/* The part of a thread's usual stack that has been found readable, and stays so. Start from zeros.
 */
struct known_stack {
  uint64_t start, end;
};

struct memory {
  const int *pipe; /* NULL for direct reads */
  /* 1 + the numbers of pages found readable. A set has room for two, so that a stack and the code
   * that it runs cannot keep putting each other out. */
  uint64_t pages[MEMORY_SETS][2];
  uint64_t stack_start, stack_size; /* needs no asking */
  int guesser;                      /* the thread's id while it is guessing, else 0 */
};

/* What it learns holds only until the thread runs the program's code again. */
void memory_begin(struct memory *memory, const int *pipe);

/* Instead of memory_begin, for a thread that is interrupted at `sp`, and whose stack ends at `end`
 * if it is on its usual one. */
void memory_begin_own(struct memory *memory, struct known_stack *known, uint64_t sp, uint64_t end);

/* Whether reading at most a page there would take a system call. */
bool memory_must_ask(const struct memory *memory, uint64_t address, size_t size);

/* Has the kernel copy from every page that is not known yet. Returns false if it refuses. */
bool memory_begin_guessing(struct memory *memory);
static inline void memory_end_guessing(struct memory *memory) { memory->guesser = 0; }

bool memory_is_readable(uint64_t address, size_t size);
bool memory_allows(struct memory *memory, uint64_t address, size_t size);
bool memory_read_slowly(struct memory *memory, uint64_t address, void *value, size_t size);

static inline bool memory_knows(const struct memory *memory, uint64_t page) {
  const uint64_t *set = memory->pages[page % MEMORY_SETS];
  return page * MEMORY_PAGE - memory->stack_start < memory->stack_size || set[0] == page + 1 ||
         set[1] == page + 1;
}

/* On failure `value` is zeroed. */
static inline bool memory_read(struct memory *memory, uint64_t address, void *value, size_t size) {
  uint64_t page = address / MEMORY_PAGE;
  if (!address || !memory_knows(memory, page) || address % MEMORY_PAGE + size > MEMORY_PAGE)
    return memory_read_slowly(memory, address, value, size);
  memcpy(value, (const void *)address, size);
  return true;
}

/* Defines a function that reads one `type` with `read`, and gives 0 for what cannot be read. */
#define DEFINE_READER(name, type, read)                                                            \
  static inline type name(struct memory *memory, uint64_t address) {                               \
    type value;                                                                                    \
    read(memory, address, &value, sizeof value);                                                   \
    return value;                                                                                  \
  }

DEFINE_READER(memory_u64, uint64_t, memory_read)
DEFINE_READER(memory_u32, uint32_t, memory_read)
DEFINE_READER(memory_u8, uint8_t, memory_read)
