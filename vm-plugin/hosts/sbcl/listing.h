/* Describes a component: its functions, and its code with regions and spans. Under LOCK_UPKEEP. */
#ifndef HOSTS_SBCL_LISTING_H
#define HOSTS_SBCL_LISTING_H

#include "vm-plugin/hosts/sbcl/component.h"
#include "vm-plugin/kit/code.h"

/* Appends the RECORD_FUNCTIONs to the writer's records, and with `with_code` the RECORD_CODE. */
void component_describe(const struct component *component, bool with_code,
                        struct code_writer *writer);

#endif
