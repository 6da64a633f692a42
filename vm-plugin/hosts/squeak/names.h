/* Names methods as Class>>selector, and announces them. Safe in a signal handler.
 *
 * A function's id is a hash of its name, so it is the same wherever the collector moves the method,
 * and whether it was interpreted or compiled. A block counts as its method. */
#pragma once

#include "protocol/base/fixed_writer.h"
#include "protocol/base/hash.h"
#include "vm-plugin/hosts/squeak/objects.h"

static inline uint64_t function_of_name(struct text name) {
  return hash_bytes('S', name.data, name.size) | 1;
}

/* 0 if that is no method. Only V3 needs the receiver, since its methods may not know their class.
 */
uint64_t method_function(struct walk *walk, uint64_t method, uint64_t receiver);

/* A function that stands where no method can be named, or none runs. */
uint64_t placeholder_function(struct walk *walk, const char *name);

/* Only for Spur. `with_blocks` names a block that is an object of its own as "[] in " its method,
 * and the second such as "[2] in ". */
void name_write_method(struct memory *memory, struct fixed_writer *name, struct object method,
                       bool with_blocks);

/* Returns false, having written nothing, if that is no string. */
bool name_write_symbol(struct memory *memory, struct fixed_writer *name, uint64_t reference);
