/* Parses a perf map: lines of START SIZE NAME, the numbers in hexadecimal. The bytes are not
 * trusted. */
#ifndef PROTOCOL_CODE_MAPS_PERF_MAP_H
#define PROTOCOL_CODE_MAPS_PERF_MAP_H

#include "protocol/code_maps/load.h"

enum perf_map_kind {
  PERF_MAP_NOTHING, /* a blank line, or code of no size */
  PERF_MAP_LOAD,
  PERF_MAP_DAMAGED,
  PERF_MAP_TOO_BIG
};

/* Reads one line, with or without its end. Sets the address, size and name of `load`; the name
 * points into `line`. */
enum perf_map_kind perf_map_parse(struct text line, struct load *load);

#endif
