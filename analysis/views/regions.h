/* Divides a piece of code into its prolog, body, loops and exits. */
#ifndef ANALYSIS_VIEWS_REGIONS_H
#define ANALYSIS_VIEWS_REGIONS_H

#include "analysis/views/disassembly.h"

/* Fills in the regions: the host's, or else those that the instructions suggest. */
bool disassembly_find_regions(struct view *view, struct disassembly *disassembly);

/* How many bytes at the start of some code set up its frame. Looks at PROLOG_MAX_SIZE at most. */
enum { PROLOG_MAX_SIZE = 128 };
uint32_t prolog_size(struct text bytes);

#endif
