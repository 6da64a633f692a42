/* Finds the sampled thread's state and reads its Python frames. Safe in the signal handler.
 *
 * One call of the interpreter's loop runs any number of Python frames, and has a record in its own
 * machine frame: a _PyCFrame, or from 3.13 on an entry frame. The address of that record says where
 * the Python frames go among the native ones. */
#pragma once

#include "vm-plugin/hosts/cpython/functions.h"

/* No record lies further than this from the stack pointer of its call. */
enum { LOOP_FRAME_MOST = 1024 };

/* Ends the frames of one call. Its `value` is the record's address, or 0 if that was not reached.
 */
enum { END_OF_CALL = 0 };

enum { CALL_ITEMS_MOST = 2 * SAMPLE_MAX_FRAMES };

struct loop_calls {
  struct frame items[CALL_ITEMS_MOST]; /* FRAME_GUEST, FRAME_CUT and END_OF_CALL, innermost first */
  size_t count;
  uint64_t state; /* the PyThreadState that they were read from, or 0 */

  /* Private. */
  uint64_t thread; /* the threading.Thread, or 0 */
  uint64_t stack_start, hinted_record, finalizer;
  uint64_t record_offset; /* if the calls are to be read from the next frame of the loop */
  size_t steps;
  struct source_request scratch;
};

/* Call it first in each sample, at the innermost frame that may be CPython's. */
void cpython_calls_begin(struct loop_calls *calls, uint64_t stack_pointer);

enum walk_place {
  AT_LOOP,        /* in the loop or in compiled code, which have the state at hand */
  AT_OTHER_FRAME, /* of the VM: only the state of the thread's previous sample is looked for */
  AT_CUT          /* the stack cannot be unwound any further */
};

/* Looks for a thread state other than `calls->state`; a thread has several if it has gone into
 * another interpreter. If there is one, replaces the calls with its own, and gives the sample its
 * labels and its thread's name. */
bool cpython_calls_find(struct walk *walk, struct loop_calls *calls, enum walk_place place);
