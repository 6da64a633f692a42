/* Names for readers that tell functions apart by name alone. A name that is unique in the profile
 * stays as it is. Namesakes get only what sets them apart, tried in this order: their parameters,
 * their place, their library, their address, a number. Needs model_load_names. */
#pragma once

#include "analysis/views/view.h"

enum naming {
  NAMING_SHORT,
  NAMING_GUEST_PLACES /* a guest function has its place even if its name is unique */
};

/* By function, in the view's pool; NULL if memory ran out. */
const char *const *distinct_names(struct view *view, enum naming naming);

/* A C++ function's name with its parameters, if its symbol has them; else its name. */
struct text function_signature(const struct model *model, uint32_t function);
