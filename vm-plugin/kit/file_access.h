/* Keeps a VM's temporary files within our reach after it has given up root, as php-fpm's workers
 * do. The VM goes on writing through its descriptor, but we open the files anew for each reading.
 */
#pragma once

#include <stdbool.h>

/* For a host's `preload`. From then on, the user that this process becomes is added to the file's
 * access control list. With `is_for_children`, so is the user that a forked child becomes. */
void file_access_follow_user(int descriptor, bool is_for_children);
