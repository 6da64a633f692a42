/* Code that a VM announces in one of the standard ways, on its way into the registry. This also
 * follows the process's own jitdumps and perf map while sampling. Not for the signal handler. */
#ifndef VM_PLUGIN_KIT_CODE_MAP_READER_H
#define VM_PLUGIN_KIT_CODE_MAP_READER_H

#include "protocol/code_maps/code_maps.h"

/* A `report` and a `new_id` for a code_maps_client. */
bool announced_report(void *unused, const struct buffer *records);
uint64_t announced_new_id(void *unused);

/* For a host's `preload`: the VM is going to write a jitdump there. */
void announced_expect_dump(const char *path);

/* Whether any code has been announced. */
bool announced_any(void);

#endif
