#include "vm-plugin/sampler/unseen.h"

#include "protocol/base/clock.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/sampler/handler.h"

enum { NOTABLE_PERCENT = 3, DEVIATIONS = 4, DISAGREEMENT_PERCENT = 10 };
#define NOTABLE_TIME (20 * MILLISECOND)

static uint64_t total_cpu, total_seen;
static _Atomic uint64_t blamed[UNSEEN_CAUSES];
static _Atomic bool has_thread_disagreed;

struct note {
  const char *key, *text;
  bool stands;
};

static struct note causes[UNSEEN_UNARMED] = {
    {.key = "unseen blocked",
     .text = "Some CPU time is in no sample because a thread blocked the sampling signal."},
    {.key = "unseen found",
     .text = "Some CPU time is in no sample because threads used it before they were "
             "found. Under `vmscope run`, those that pthread_create starts are sampled "
             "from their start."},
    {.key = "unseen late",
     .text = "Some CPU time is in no sample because the sampler thread had to wait for a "
             "CPU. The trigger auto does not depend on it."}};

static struct note disagreement = {
    .key = "unseen ticks",
    .text = "The timer's samples disagree with the threads' CPU clocks, so shares may be "
            "off. The timer sees a thread only at the kernel's ticks: it misses or "
            "overcounts work that keeps in step with them, and misses a thread's very end."};

static void tell(struct note *note, bool holds) {
  if (holds != note->stands) report_note(note->key, holds ? note->text : "");
  note->stands = holds;
}

/* The ticks that fall in a time vary as a Poisson count does, at most. */
static bool disagrees(uint64_t cpu, uint64_t ticks, uint64_t period, unsigned percent) {
  double gap = (double)ticks - (double)cpu, size = gap < 0 ? -gap : gap;
  double most = (double)(cpu > ticks ? cpu : ticks);
  return size * 100 > (double)cpu * percent &&
         gap * gap > DEVIATIONS * DEVIATIONS * most * (double)period;
}

void unseen_blame(enum unseen_cause cause, uint64_t cpu) { blamed[cause] += cpu; }

void unseen_compare_ticks(uint64_t cpu, uint64_t ticks, uint64_t period) {
  if (disagrees(cpu, ticks, period, DISAGREEMENT_PERCENT)) has_thread_disagreed = true;
}

void unseen_add(uint64_t cpu, uint64_t seen, uint64_t period) {
  total_cpu += cpu;
  total_seen += seen;
  blamed[UNSEEN_BLOCKED] += atomic_exchange(&handler_state.blocked, 0);
  uint64_t explained = total_seen;
  for (enum unseen_cause cause = 0; cause < UNSEEN_CAUSES; cause++) {
    uint64_t time = blamed[cause];
    explained += time;
    if (cause != UNSEEN_UNARMED)
      tell(&causes[cause], time > NOTABLE_TIME && time * 100 > total_cpu * NOTABLE_PERCENT);
  }
  bool is_short = period && explained < total_cpu;
  tell(&disagreement, has_thread_disagreed ||
                          (is_short && disagrees(total_cpu, explained, period, NOTABLE_PERCENT)));
}

void unseen_after_fork(void) {
  total_cpu = total_seen = 0;
  handler_state.blocked = 0;
  has_thread_disagreed = false;
  for (enum unseen_cause cause = 0; cause < UNSEEN_CAUSES; cause++) blamed[cause] = 0;
}
