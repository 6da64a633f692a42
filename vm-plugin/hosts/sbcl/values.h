/* What a global variable holds now, for a #.NAME in the source. It is read from the heap, once for
 * each name. Under LOCK_UPKEEP. */
#pragma once

#include "protocol/base/cursor.h"

/* How many lists the value has, counting itself; -1 if that is not known. `name` is as it is
 * written after `preceding`, whose last IN-PACKAGE says where to look. */
int value_count_lists(struct text preceding, struct text name);
