/* Formats 1 and 2 stored each sample where it landed, and a merged profile may hold such tallies
 * too. This charges them as the builder now does, from the bytes, regions and spans in the file.
 * Only the model changes. */
#pragma once

#include "analysis/views/model.h"

/* The last step of model_load_stacks. It may add frames and stacks, with ids after the file's. */
void uncharged_tallies_charge(struct model *model);
