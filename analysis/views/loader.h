/* Reads a profile's tables into its model. Each is read once, in time linear in its size. Call
 * these between profile_acquire and profile_release. */
#ifndef ANALYSIS_VIEWS_LOADER_H
#define ANALYSIS_VIEWS_LOADER_H

#include "analysis/views/model.h"

/* The profile's model, made if need be. Call model_leave whatever the outcome. */
vmscope_status model_enter(struct profile *profile, struct model **model);

bool model_load_names(struct model *model);
bool model_load_stacks(struct model *model); /* and names */

/* Gives the status and clears it. A model that may be incomplete is thrown away. */
vmscope_status model_leave(struct model *model);

#endif
