/* The Lua states that we have entered. A state's fields are used by whichever thread is running it;
 * the signal handler reads only `main_thread` and the atomic ones. state_enter stores `global`
 * last, and state_find loads it first. */
#pragma once

#include "vm-plugin/hosts/luajit/objects.h"

enum { STATES_MAX = 4096, STUB_GROUPS = 16, STUBS_PER_GROUP = 32 };

struct state {
  _Atomic uint64_t global;      /* the address of its global state; 0 for a vacant entry */
  _Atomic uint64_t label_table; /* a Lua table from coroutines to label sets, or 0 */
  _Atomic uint64_t main_labels; /* the set of its main thread */
  uint64_t main_thread;
  struct buffer trace_ids; /* by trace number, the id of its code, or 0 */
  uint64_t stub_ids[STUB_GROUPS];
  struct trace_log *log;   /* of the trace being recorded */
  bool has_earlier_traces; /* from before it was entered, which have no lines */
  bool is_taken;
};

extern struct state states[STATES_MAX];
extern _Atomic size_t states_used;

/* Safe in the signal handler. */
static inline struct state *state_find(uint64_t global) {
  for (size_t i = 0; global && i < states_used; i++)
    if (states[i].global == global) return &states[i];
  return NULL;
}

/* Enters the state of `L`, unless that has been done, and pushes the table vmscope.core. It may
 * raise a Lua error. */
void state_enter(lua_State *L);

/* For a C closure whose first upvalue is its state's handle, a userdata. Finalizers may still call
 * it while the state is closing, and then get one that is not taken and has no `global`. */
static inline struct state *state_of_closure(lua_State *L) {
  return *(struct state **)lua.touserdata(L, LUA_UPVALUE(1));
}
