/* Divides a component's code into data, entry sequences, bodies and rare paths. */
#ifndef HOSTS_SBCL_REGIONS_H
#define HOSTS_SBCL_REGIONS_H

#include "vm-plugin/hosts/sbcl/component.h"
#include "vm-plugin/kit/code.h"

/* Whether the lambda is an entry point, which checks the arguments and sets up the frame. If so,
 * `first` receives the offset of its first instruction. */
bool lambda_is_entry(const struct component *component, size_t index, uint32_t *first);

void component_add_regions(const struct component *component, struct code_writer *writer);

#endif
