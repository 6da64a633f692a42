/* The plugin's named primitives. */
#ifndef HOSTS_SQUEAK_BINDING_H
#define HOSTS_SQUEAK_BINDING_H

#include "vm-plugin/hosts/squeak/entry.h"

/* See struct squeak_entry. */
squeak_primitive *binding_primitive(const char *name);

#endif
