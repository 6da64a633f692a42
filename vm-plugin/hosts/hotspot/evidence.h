/* What the agent sends with a compiled method, and analysis/spans.c makes its spans of. It is a
 * tenth of their size, and most methods are never sampled.
 *
 * It is a row of runs of instructions, by ascending offset. Each is these numbers, in LEB128:
 *
 *   how far after the start of the run before it starts
 *   how many frames of that run's stack it keeps, counted from the outermost
 *   how many frames it adds; then for each, outermost first, its function's index and its line
 *   1 + the index of the innermost frame's bytecode, and then that bytecode; or else 0 */
#pragma once

#define HOTSPOT_DECODER "hotspot"

enum { INLINED_MOST = 128 };
