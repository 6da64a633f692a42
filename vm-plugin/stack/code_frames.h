/* What is known about how the frames of each piece of generated code unwind, by its address.
 *
 * Make a `struct code_frames` with one of the first five functions, on any thread. Each returns
 * NULL when out of memory. Then place it, again after each move, and discard it, all under
 * LOCK_OUTPUT. The signal handler searches them without a lock, so one is freed only when no search
 * is going on.
 */
#pragma once

#include "vm-plugin/stack/unwind_table.h"

enum frame_pointer { FRAME_POINTER_UNKNOWN, FRAME_POINTER_SET_UP, FRAME_POINTER_KEPT };

struct code_frames *code_frames_with_frame_pointer(void);

/* For a stub that only jumps on. */
struct code_frames *code_frames_without_frame(void);

/* Also NULL unless the code sets up a frame pointer, and a host has not vouched for all code. */
struct code_frames *code_frames_from_prolog(struct text code);

/* The entries have been checked. */
struct code_frames *code_frames_from_sizes(const vmscope_frame *sizes, size_t count);

/* `section` is not trusted, and lies or would lie at `section_address`. A single FDE is for the
 * code whatever address it names, since writers differ there. Also NULL if none is for the code. */
struct code_frames *code_frames_from_eh_frame(struct text section, uint64_t section_address,
                                              uint64_t address, size_t size);

/* Any that they overlap are no longer found. */
void code_frames_place(struct code_frames *frames, uint64_t address, size_t size);

/* For any code that has ended; `frames` may be NULL. */
void code_frames_discard(struct code_frames *frames);

/* Counts the code that has ended or moved. */
extern _Atomic uint64_t code_frames_removals;

/* Safe in the signal handler. */
struct unwind_rule code_frames_rule(uint64_t address, enum frame_pointer *frame_pointer);

/* ---- Shared by code_frames.c and code_frames.signal.c: a skip list ---- */

enum { CODE_FRAMES_LEVELS = 10 };

struct code_frames {
  _Atomic uint64_t start, end;
  struct code_frames *_Atomic next[CODE_FRAMES_LEVELS];
  struct code_frames *next_discarded;
  bool is_placed;
  enum frame_pointer frame_pointer;
  size_t table_size;
  _Alignas(uint64_t) char table[]; /* a struct frame_table, by offsets in the code */
};

extern _Atomic uint32_t code_frames_searches; /* that are going on */

/* Returns the last that starts below `limit`, or a head that holds no address. `before`, unless
 * NULL, receives the same for each level. */
struct code_frames *code_frames_last_below(uint64_t limit, struct code_frames **before);
