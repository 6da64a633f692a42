#include "vm-plugin/kit/host.h"

#include "protocol/stream/options.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/publish/publish.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/stack/walk.h"

FILE *(*host_temporary_file)(const void *caller);
void (*host_before_user_change)(uid_t user);

const struct options *host_options(void) { return sampler_options(); }

vmscope_status host_parse_options(const char *query, struct options *options) {
  return options_parse(options, query, false);
}

bool host_is_under_run(void) { return !sandbox_keeps_us_out() && shared_arena(); }
bool host_program_has_threads(void) { return program_has_threads(); }
bool host_is_publishing(void) { return publish_is_on(); }

bool host_run_omits_vtune(void) {
  const struct arena *arena = shared_arena();
  return arena && !(arena->publishes >> PUBLISH_VTUNE & 1);
}

void host_work_begin(void) { accounts_exclude(true); }
void host_work_end(void) { accounts_exclude(false); }
void host_charge(uint64_t nanoseconds) { accounts_add_cost(nanoseconds); }
void host_charge_cpu(uint64_t nanoseconds) { accounts_add_cpu_cost(nanoseconds); }
void host_mark_outermost(uint64_t start, uint64_t size) { walk_add_outermost(start, size); }
void host_trust_frame_pointers(void) { frame_pointers_trust(); }
void host_avoid_sigurg(void) { signal_keep_off_sigurg(); }
void host_check_signal_stacks(bool (*is_sound)(const stack_t *)) { signal_stack_doubt(is_sound); }
