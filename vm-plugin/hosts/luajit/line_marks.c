#include "vm-plugin/hosts/luajit/line_marks.h"

#include "vm-plugin/kit/host.h"

#include <signal.h>
#include <sys/time.h>

static const struct state *_Atomic marked;
static _Atomic bool was_marked;

static void ignore_tick(void *data, lua_State *L, int samples, int vm_state) {
  (void)data, (void)L, (void)samples, (void)vm_state;
}

/* LuaJIT takes SIGPROF and its timer when it starts and stops; both go back to the program. */
static void set_marks(lua_State *L, bool are_on) {
  struct sigaction action;
  struct itimerval timer;
  sigaction(SIGPROF, NULL, &action);
  getitimer(ITIMER_PROF, &timer);
  if (are_on)
    lua.profile_start(L, "li100000000", ignore_tick, NULL);
  else
    lua.profile_stop(L);
  sigaction(SIGPROF, &action, NULL);
  setitimer(ITIMER_PROF, &timer, NULL);
}

void line_marks_follow_options(lua_State *L, const struct state *state) {
  if (!state->is_taken) return;
  const struct options *options = host_options();
  bool are_wanted = options && options->exact_lines;
  const struct state *owner = NULL;
  if (!are_wanted) {
    if (options && atomic_exchange(&was_marked, false)) report_property("exact_lines", "");
    if (marked != state) return;
    set_marks(L, false);
    marked = NULL;
  } else if (!lua.profile_start || !lua.profile_stop) {
    report_note("exact lines",
                "This LuaJIT was built without the line marks that exact lines need.");
  } else if (atomic_compare_exchange_strong(&marked, &owner, state)) {
    set_marks(L, true);
    was_marked = true;
    report_property("exact_lines", "1");
  } else if (owner != state) {
    report_note("exact lines", "LuaJIT marks lines in one Lua state at a time, so the other states "
                               "have ranges of lines.");
  }
}

void line_marks_forget(const struct state *state) {
  atomic_compare_exchange_strong(&marked, &state, NULL);
}
