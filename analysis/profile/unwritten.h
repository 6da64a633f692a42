/* The samples that were stored since the last commit that succeeded. */
#ifndef ANALYSIS_PROFILE_UNWRITTEN_H
#define ANALYSIS_PROFILE_UNWRITTEN_H

#include <stdint.h>

struct unwritten {
  uint64_t samples;
  uint64_t from, until; /* the times of the earliest and the latest */
};

#endif
