/* For a VM whose handler of SIGSEGV throws an exception, and so never returns.
 *
 * Our signal is blocked in a handler that runs on a small signal stack, and would stay so. Such a
 * VM unblocks SIGSEGV itself before it leaves, and ours is then unblocked with it. */
#pragma once

#include "vm-plugin/kit/runtime.h"

/* For a host's `preload`, or before the VM starts. */
void fault_exits_follow(const struct runtime_library *vm);
