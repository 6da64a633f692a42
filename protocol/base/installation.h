/* The other parts of vmscope, which are found relative to the command: PREFIX/bin/vmscope. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

/* Appends PREFIX, a slash and `part` to the empty `path`. Fails if there is no such file. */
vmscope_status installation_find(const char *part, struct buffer *path);
