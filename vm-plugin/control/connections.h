/* This process's connections to others, behind the primitives from `connect` to `disconnect`. */
#ifndef VM_PLUGIN_CONTROL_CONNECTIONS_H
#define VM_PLUGIN_CONTROL_CONNECTIONS_H

/* A forked child has none of them. */
void connections_after_fork(void);

#endif
