/* A VM that writes its code map through stdio may keep the last entries, which name its hottest
 * code, in the buffer until it exits. Flushing is not ours to do, and the sampler thread does not
 * have the descriptor, so the buffer is read where it is. */
#ifndef VM_PLUGIN_KIT_UNWRITTEN_H
#define VM_PLUGIN_KIT_UNWRITTEN_H

#include "protocol/base/buffer.h"

#include <sys/stat.h>

/* The `add_unwritten` of a code_maps_client. Under LOCK_UPKEEP, which keeps a fork away. */
void unwritten_add(void *unused, struct stat *file, struct buffer *bytes);

#endif
