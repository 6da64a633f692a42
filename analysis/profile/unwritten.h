/* The samples that were stored since the last commit that succeeded. */
#pragma once

#include <stdint.h>

struct unwritten {
  uint64_t samples;
  uint64_t from, until; /* the times of the earliest and the latest */
};
