/* Takes in what the image has read from primitive 253. */
#ifndef HOSTS_SQUEAK_CONSTITUENTS_H
#define HOSTS_SQUEAK_CONSTITUENTS_H

#include "protocol/vmscope.h"
#include "vm-plugin/hosts/squeak/proxy.h"

/* `entries` is an Array with three elements for each: a name; the method, or nil; and its address,
 * or an Array of that and then pairs of a machine PC and a bytecode offset. */
vmscope_status constituents_report(reference entries, reference compactions);

#endif
