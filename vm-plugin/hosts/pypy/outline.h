/* Maps a block to the source without any help from the compiler.
 *
 * The codemap says where each inlined call begins and ends. The guards that have resume data of
 * their own are landmarks, and what lies between two of them comes from the lines between theirs.
 */
#ifndef HOSTS_PYPY_OUTLINE_H
#define HOSTS_PYPY_OUTLINE_H

#include "vm-plugin/hosts/pypy/resume.h"
#include "vm-plugin/hosts/pypy/spans.h"

/* Adds the spans of the body. */
void pypy_outline_describe(struct spans *spans);

struct outline_frame {
  struct python_function *function; /* NULL if not known */
  uint32_t position;
};

/* The Python frames that are active when the block is entered, outermost first. */
size_t pypy_outline_entry(const struct spans *spans, struct outline_frame frames[INLINED_MAX]);

#endif
