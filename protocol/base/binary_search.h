/* Searching a sorted array. Safe in a signal handler. */
#pragma once

#include <stddef.h>

/* A binary search: the first `index` below `count` for which `condition` is false, or `count`. The
 * condition must be true for all earlier indexes and false for all later ones. */
#define PARTITION_POINT(index, count, condition)                                                   \
  ({                                                                                               \
    size_t low_ = 0;                                                                               \
    for (size_t high_ = (count); low_ < high_;) {                                                  \
      size_t index = low_ + (high_ - low_) / 2;                                                    \
      if (condition)                                                                               \
        low_ = (index) + 1;                                                                        \
      else                                                                                         \
        high_ = index;                                                                             \
    }                                                                                              \
    low_;                                                                                          \
  })
