/* Reports a state's traces as generated code. Only where the layout is known. */
#ifndef HOSTS_LUAJIT_TRACES_H
#define HOSTS_LUAJIT_TRACES_H

#include "vm-plugin/hosts/luajit/state.h"

/* NULL unless the state has a finished trace of that number. */
const struct lj_trace *trace_find(const struct state *state, unsigned number);

/* Reports a trace, with the state's log if that is of this trace, and the parent that it patched.
 */
void trace_report(struct state *state, const struct lj_trace *trace);

/* Reports the exit stubs at `address`, which all traces share, as group number `group`. */
void trace_report_stubs(struct state *state, unsigned group, uint64_t address);

/* All of the state's machine code is gone. */
void traces_remove(struct state *state);

/* Mapping a trace to its lines adds about half to the time that compiling it takes. That is nothing
 * while traces last, but some programs compile and drop thousands a second, for ever. While a
 * process does, this is true, and its traces are reported briefly: bytes, regions, parent and first
 * line. The profile gets a note the first time. */
bool traces_must_be_brief(uint64_t now);

#endif
