/* Reports Cog's code: its trampolines once, and the methods and inline caches that have been
 * sampled. Under LOCK_UPKEEP. */
#pragma once

void listing_catch_up(void);
