/* The refusals that a test cannot bring about without changing the machine's settings. */
#include "recording/observer/refusal.h"
#include "tests/unit/unit.h"

#include <errno.h>

static void check(struct refusal refusal, const char *cause) {
  assert_int_equal(refusal_explain(&refusal), VMSCOPE_SYSTEM);
  if (!strstr(vmscope_error(), cause)) fail_msg("no '%s' in: %s", cause, vmscope_error());
}

static void each_names_what_stands_in_the_way(void **state) {
  (void)state;
  check((struct refusal){EACCES, .paranoid = 3}, "kernel.perf_event_paranoid is 3");
  check((struct refusal){EACCES, .paranoid = 4, .is_filtered = true}, "perf_event_paranoid=2");
  check((struct refusal){EPERM, .paranoid = 4, .is_filtered = true}, "seccomp");
  check((struct refusal){ENOSYS, .paranoid = 2, .is_filtered = true}, "seccomp");
  check((struct refusal){ENOSYS, .paranoid = PARANOID_UNKNOWN}, "CONFIG_PERF_EVENTS");
  check((struct refusal){EACCES, .paranoid = 2}, "security module");
  check((struct refusal){EACCES, .paranoid = 2, .is_filtered = true, .may_watch_self = true},
        "not dumpable");
  check((struct refusal){EACCES, .may_watch_self = true, .is_another_user = true}, "another user");
  check((struct refusal){EMFILE, .paranoid = 3}, "ulimit");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(each_names_what_stands_in_the_way)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
