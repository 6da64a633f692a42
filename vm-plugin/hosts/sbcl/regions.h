/* Divides a component's code into data, entry sequences, bodies and rare paths. */
#ifndef HOSTS_SBCL_REGIONS_H
#define HOSTS_SBCL_REGIONS_H

#include "vm-plugin/hosts/sbcl/component.h"

/* Whether the lambda is an entry point, which checks the arguments and sets up the frame. If so,
 * `first` receives the offset of its first instruction. */
bool lambda_is_entry(const struct component *component, size_t index, uint32_t *first);

/* Appends the regions of a RECORD_CODE, and returns how many. */
uint32_t component_add_regions(const struct component *component, struct buffer *records);

#endif
