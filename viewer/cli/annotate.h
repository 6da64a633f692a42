/* The listing that `vmscope annotate` shows, for other commands too. */
#pragma once

#include "viewer/cli/display.h"

/* Lists the code or the source that `name` selects, or with NULL the hottest. It heeds --mixed and
 * --all. */
vmscope_status annotate_show(struct display *display, const char *name, bool source);
