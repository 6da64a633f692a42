/* Describes a component: its functions, and its code with regions and spans. Under LOCK_UPKEEP. */
#ifndef HOSTS_SBCL_LISTING_H
#define HOSTS_SBCL_LISTING_H

#include "vm-plugin/hosts/sbcl/component.h"

/* Appends the RECORD_FUNCTIONs, and with `with_code` the RECORD_CODE. */
void component_describe(const struct component *component, bool with_code, struct buffer *records);

#endif
