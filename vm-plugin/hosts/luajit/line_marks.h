/* Exact lines. While LuaJIT's own profiler is on in line mode, the JIT puts a guard and a snapshot
 * before every line, which gives each line machine code of its own. We turn that on, but not its
 * timer. LuaJIT allows it in one state at a time, and flushes that state's traces at each change.
 */
#ifndef HOSTS_LUAJIT_LINE_MARKS_H
#define HOSTS_LUAJIT_LINE_MARKS_H

#include "vm-plugin/hosts/luajit/state.h"

/* Turns the marks on or off in the state of `L`, as the options of the sampler now are. */
void line_marks_follow_options(lua_State *L, const struct state *state);

/* The state is being closed. */
void line_marks_forget(const struct state *state);

#endif
