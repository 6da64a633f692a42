#include "vm-plugin/sampler/births.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "vm-plugin/output/shared.h"

enum {
  WINDOW = 1024, /* births, after which the timer gets another chance */
  LEAST_BIRTHS = 12,
  NOTABLE_PERCENT = 3,
  DEVIATIONS = 4
};
enum verdict { TIMER_SUFFICES, NEED_PERF, LACK_PERF };
#define LEAST_GAIN (400 * MICROSECOND) /* for each birth: a perf event misses about as much */

static struct births *births_of_run(void) {
  struct arena *arena = shared_arena_of(SINK_SHARED);
  return arena ? &arena->births : NULL;
}

void births_account(uint64_t cpu, uint64_t explained) {
  struct births *births = births_of_run();
  if (!births) return;
  births->explained += explained;
  births->cpu += cpu;
}

/* By chance, the timer's samples of one life deviate by half a period at most. They can also be too
 * many, when a life begins just before a tick. */
static bool is_timer_off(const struct births *births, uint64_t count, uint64_t period) {
  uint64_t cpu = births->cpu, explained = births->explained;
  uint64_t error = maximum(cpu, explained) - minimum(cpu, explained);
  double deviations = (double)error / ((double)period / 2);
  return count >= LEAST_BIRTHS && error > cpu / 100 * NOTABLE_PERCENT &&
         error > count * LEAST_GAIN &&
         deviations * deviations > DEVIATIONS * DEVIATIONS * (double)count;
}

bool births_count(uint64_t period) {
  struct births *births = births_of_run();
  if (!births) return false;
  uint64_t count = ++births->count;
  if (count > WINDOW) {
    births->count = births->cpu = births->explained = 0;
    births->verdict = TIMER_SUFFICES;
  } else if (births->verdict == TIMER_SUFFICES && is_timer_off(births, count, period)) {
    births->verdict = NEED_PERF;
  }
  return births->verdict == NEED_PERF;
}

void births_give_up(void) {
  struct births *births = births_of_run();
  if (!births) return;
  births->verdict = LACK_PERF;
  births->have_lacked_perf = true;
}
