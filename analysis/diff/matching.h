/* Finds the same function and the same line in two runs, between which the source may have been
 * edited, moved or renamed. What is in doubt stays unmatched. */
#ifndef ANALYSIS_DIFF_MATCHING_H
#define ANALYSIS_DIFF_MATCHING_H

#include "analysis/diff/side.h"

/* Sets every function's `match`, from 1 up, and returns how many there are; 0 if out of memory. */
uint32_t functions_match(struct side sides[SIDES]);

/* The line of `to` that a line of the same function `from` has become; 0 if it is gone. */
uint32_t line_match(const struct side_function *from, uint32_t line,
                    const struct side_function *to);

#endif
