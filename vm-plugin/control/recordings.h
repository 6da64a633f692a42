/* The recordings that the program keeps in its own memory: the one of `start`, `stop` and `clear`,
 * which is called its own, and one for each spy. Each has a local stream, so none can take samples
 * from another. docs/protocol.md has the rules as a user sees them.
 *
 * This file only keeps them; control.c runs the sampler. So a change has three steps: set `is_on`,
 * have the sampler finish the past, and call recordings_switch. All under LOCK_CONTROL. */
#pragma once

#include "protocol/stream/options.h"
#include "vm-plugin/output/local.h"

#include <sys/types.h>

/* Whether someone wants samples, and how. */
struct demand {
  bool is_on;
  struct options options;
};

struct recording {
  struct demand demand;
  struct local_stream stream;
  bool is_kept; /* it has samples from `start`, which only `clear` or `fresh` may discard */
  int64_t spy;  /* its handle, or 0 if it is no spy or has ended */
  pid_t thread; /* that began the spy */
  struct recording *next;
};

/* Never NULL, though its stream may not be open yet. */
struct recording *recordings_own(void);

/* What `status`, `samples` and `profile` read: the program's own recording if it has started one,
 * else the outermost spy that is running, else what the last spy left. */
struct recording *recordings_current(void);

/* The options that serve all of them that are on, or NULL if none is. They last until the next
 * call. Spies all have one mode, which holds until the last has ended. */
const struct options *recordings_options(void);

/* Switches each stream on or off, as its demand now says. */
void recordings_switch(void);

/* A new spy, which is off. It discards what the last spy left. NULL if there is no memory. */
struct recording *recordings_add_spy(void);
struct recording *recordings_find_spy(int64_t spy);

/* For a spy that is off. The last one to end becomes the program's own, unless that is kept. */
void recordings_remove_spy(struct recording *spy);

/* In a forked child, whose only thread was `old_tid`: no other thread will end its spies, so they
 * are switched off and emptied. Returns whether there were any. */
bool recordings_after_fork(pid_t old_tid);
