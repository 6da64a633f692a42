/* Fills in layout.h. hooks.py calls these from Python code whose properties it passes, so the
 * frames to look for are on the caller's own stack. Under LOCK_UPKEEP. */
#ifndef HOSTS_PYPY_PROBE_H
#define HOSTS_PYPY_PROBE_H

#include "vm-plugin/kit/runtime.h"

/* Of the function that called the one that calls us. */
struct known_frame {
  struct text name, file, bytecode;
  struct text lines; /* empty if its format is not the one that we read */
  uint32_t first_line, line, position;
};

/* Threads, frames and code objects. Returns what could not be found, or NULL. Another thread may
 * move them meanwhile, so it is worth trying again. */
const char *pypy_probe_frames(const struct known_frame *known);

/* To be called again and again from a function that is inlined into a loop. Returns true once that
 * is compiled, having found the codemap and the guards' data if it could. */
bool pypy_probe_compiled(void);

/* Finds the codemap, if that is still to do, from an address in any block. */
void pypy_probe_codemap(uint64_t address);

/* From search.c: what is found by reading through the library. Each gives false or 0 if it fails.
 */
bool pypy_is_library(struct runtime_library *library); /* by its name, for runtime_search */
bool pypy_search_library(struct runtime_library *library);
uint64_t pypy_search_codemap(const struct runtime_library *library, uint64_t address);
uint64_t pypy_search_code_objects(const struct runtime_library *library);
void pypy_search_markers(struct runtime_library *library);

#endif
