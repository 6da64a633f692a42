/* The symbols of Julia's precompiled images, which are native libraries with DWARF. */
#pragma once

#include "analysis/symbols/demangle.h"

/* As demangle. julia_sortNOT._12.1 has the name sort! and the signature julia_sort!_12.1. */
bool demangle_julia(struct buffer *name, const char *symbol, enum demangling how);
