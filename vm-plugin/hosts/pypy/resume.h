/* Where a guard is in the Python program, from the data by which PyPy resumes after it fails.
 *
 * That is there for all code, however old, and costs the VM nothing. But a guard that follows
 * another with no side effect between them shares its data, and then says nothing of itself. */
#ifndef HOSTS_PYPY_RESUME_H
#define HOSTS_PYPY_RESUME_H

#include "vm-plugin/hosts/pypy/codemap.h"

enum { NO_POSITION = UINT32_MAX };

struct resume_frame {
  uint64_t number, code; /* of its code object; 0 if not known */
  uint32_t position;     /* in the bytecode */
};

/* The Python frames, outermost first, of the guard that the word at `slot` points to. Returns how
 * many there are, or 0 if that is not known. */
size_t pypy_resume_frames(struct memory *heap, uint64_t slot,
                          struct resume_frame frames[INLINED_MAX]);

/* Finds the layout from a guard in one inlined call, whose two frames are known. */
bool pypy_resume_probe(struct memory *memory, uint64_t slot, const struct resume_frame known[2]);

#endif
