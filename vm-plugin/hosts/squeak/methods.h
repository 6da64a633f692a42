/* Names methods as Class>>selector, and announces them. Safe in a signal handler.
 *
 * A function's id is a hash of its name, so it is the same wherever the collector moves the method,
 * and whether the name came from a stack or from the image. A block counts as its method. */
#ifndef HOSTS_SQUEAK_METHODS_H
#define HOSTS_SQUEAK_METHODS_H

#include "protocol/base/hash.h"
#include "vm-plugin/kit/frames.h"

static inline uint64_t function_of_name(struct text name) {
  return hash_bytes('S', name.data, name.size) | 1;
}

/* 0 if that is no method. Only V3 needs the receiver, since its methods may not know their class.
 */
uint64_t method_function(struct walk *walk, uint64_t method, uint64_t receiver);

/* A function that stands where no method can be named. */
uint64_t placeholder_function(struct walk *walk, const char *name);

#endif
