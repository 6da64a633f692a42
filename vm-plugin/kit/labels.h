/* Sets of labels, such as route=/login, that a host attaches to samples. A set is known by a small
 * number, 0 for the empty one, and lasts as long as the process. Not for the signal handler. */
#ifndef VM_PLUGIN_KIT_LABELS_H
#define VM_PLUGIN_KIT_LABELS_H

#include "protocol/base/cursor.h"

enum { LABEL_SETS_MAX = 16384, LABELS_PER_SET = 16, LABEL_MAX_SIZE = 256 };

/* The set that is `set` with `key` set to `value`, or without `key` if value.data is NULL. Past a
 * limit, the profile gets a note and the label is left out. Takes LOCK_HOSTS. */
uint64_t labels_with(uint64_t set, struct text key, struct text value);

#endif
