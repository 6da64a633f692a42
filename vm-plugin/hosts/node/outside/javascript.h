/* Finds where a JavaScript function ends. V8 only says where each begins, and gives the lines of an
 * inlined function without its name; the two ends tell whose a line is. */
#ifndef HOSTS_NODE_OUTSIDE_JAVASCRIPT_H
#define HOSTS_NODE_OUTSIDE_JAVASCRIPT_H

#include "protocol/code_maps/dialect.h"

/* A dialect's `skip_function`. V8 puts the start of a function at its parameters. */
bool javascript_skip_function(const struct guest_function *function, struct source_place *place);

#endif
