/* Each coroutine's labels.
 *
 * They are kept in a Lua table with weak keys, so that they go when the coroutine does. Lua code
 * makes the entry; C code, which a trace can call through the FFI without stopping, then finds it
 * by hashing as the VM does and changes the number in it. */
#ifndef HOSTS_LUAJIT_LABELS_H
#define HOSTS_LUAJIT_LABELS_H

#include "vm-plugin/hosts/luajit/frames.h"
#include "vm-plugin/hosts/luajit/state.h"

/* The address of a thread's entry, a double; 0 if it has none. Safe in the signal handler. */
uint64_t labels_entry(struct memory *memory, const struct state *state, uint64_t thread);

/* A thread's label set, or 0. Safe in the signal handler. */
uint64_t labels_of(struct memory *memory, const struct state *state, uint64_t thread);

#endif
