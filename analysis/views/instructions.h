/* Listings of machine code: the view `instructions`, and `mixed`, which adds bytecode and IR. */
#ifndef ANALYSIS_VIEWS_INSTRUCTIONS_H
#define ANALYSIS_VIEWS_INSTRUCTIONS_H

#include "analysis/views/regions.h"

/* Makes the rows of `instructions`, without its notes, for code whose regions were found. */
void disassembly_list(struct view *view, const struct disassembly *disassembly, bool folding);

#endif
