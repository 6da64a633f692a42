#include "vm-plugin/hosts/luajit/churn.h"

#include "protocol/base/clock.h"
#include "vm-plugin/kit/host.h"

/* Each dropped trace is a debt that time pays off: 200 a second are free, and 2,000 at once. */
#define DEBT_PER_TRACE (5 * MILLISECOND)
#define DEBT_ALLOWED (10 * SECOND)
#define DEBT_MOST (11 * SECOND)

static _Atomic uint64_t paid_at;

void churn_count_dropped(unsigned traces) {
  uint64_t now = clock_now(), from = paid_at;
  uint64_t debt = (from > now ? from - now : 0) + traces * DEBT_PER_TRACE;
  paid_at = now + (debt < DEBT_MOST ? debt : DEBT_MOST);
}

bool churn_is_high(uint64_t now) {
  static _Atomic bool has_told;
  const struct options *options = host_options();
  if (paid_at <= now + DEBT_ALLOWED || (options && options->exact_lines)) return false;
  if (!has_told && !atomic_exchange(&has_told, true))
    report_note(
        "luajit churn",
        "LuaJIT was dropping hundreds of traces a second (see the timeline; its maxtrace or "
        "maxmcode may be too small). Traces compiled meanwhile have no lines or inlined "
        "functions, unless recorded with --exact-lines.");
  return true;
}
