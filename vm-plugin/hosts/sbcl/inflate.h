/* Undoes the two ways in which SBCL compresses debug information. Each appends to `plain`, and
 * returns false if the bytes make no sense. */
#ifndef HOSTS_SBCL_INFLATE_H
#define HOSTS_SBCL_INFLATE_H

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

/* Older versions have a scheme of their own for a function's locations. */
bool inflate_locations(struct text bytes, struct buffer *plain);

/* Newer ones use Zstandard for a component's map, and so have that library loaded. */
bool inflate_map(struct text bytes, struct buffer *plain);

#endif
