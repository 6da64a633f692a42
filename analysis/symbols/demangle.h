/* The names of C++, Rust and Julia symbols as their programmers wrote them. */
#pragma once

#include "protocol/base/buffer.h"

enum { DEMANGLED_MAX_SIZE = 4096 };

enum demangling {
  DEMANGLE_NAME,     /* geometry::area */
  DEMANGLE_SIGNATURE /* geometry::area(Circle const&) [clone .cold] */
};

/* Appends the name, cut after DEMANGLED_MAX_SIZE bytes. If `symbol` is not mangled, or not validly,
 * it appends nothing and returns false. */
bool demangle(struct buffer *name, const char *symbol, enum demangling how);
