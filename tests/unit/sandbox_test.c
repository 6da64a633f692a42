#include "protocol/base/sandbox.h"
#include "tests/unit/unit.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stddef.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value, then, otherwise) BPF_JUMP(BPF_JMP | BPF_##test, value, then, otherwise)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define JUDGE(...)                                                                                 \
  sandbox_judge(&(struct sock_fprog){sizeof((struct sock_filter[]){__VA_ARGS__}) /                 \
                                         sizeof(struct sock_filter),                               \
                                     (struct sock_filter[]){__VA_ARGS__}})
#define KILL_OR_ALLOW RETURN(KILL_PROCESS), RETURN(ALLOW)

static void expect_only(struct fatal_calls found, const char *name) {
  assert_int_equal(found.spared, 0);
  assert_string_equal(sandbox_name(found.needed), name);
}

static void only_killing_and_trapping_count(void **state) {
  (void)state;
  expect_only(JUDGE(RETURN(ALLOW)), "");
  expect_only(JUDGE(RETURN(LOG)), "");
  expect_only(JUDGE(RETURN(ERRNO | 1)), "");
  assert_true(JUDGE(RETURN(KILL_THREAD)).needed && JUDGE(RETURN(TRAP)).needed &&
              JUDGE(BPF_STMT(BPF_RET | BPF_A, 0)).needed);
}

static void other_architectures_and_calls_do_not_count(void **state) {
  (void)state;
  expect_only(JUDGE(LOAD(arch), IF(JEQ, AUDIT_ARCH_X86_64, 0, 3), LOAD(nr),
                    IF(JSET, __X32_SYSCALL_BIT, 1, 0), IF(JEQ, SYS_reboot, 0, 1), KILL_OR_ALLOW),
              "");
}

static void ranges_are_exact(void **state) {
  (void)state;
  expect_only(JUDGE(LOAD(nr), IF(JGE, SYS_timer_create, 0, 2), IF(JGT, SYS_timer_create, 1, 0),
                    KILL_OR_ALLOW),
              "timer_create");
}

static void an_argument_may_be_anything(void **state) {
  (void)state;
  expect_only(
      JUDGE(LOAD(nr), IF(JEQ, SYS_futex, 0, 3), LOAD(args), IF(JEQ, 7, 1, 0), KILL_OR_ALLOW),
      "futex");
}

static void an_optional_call_is_not_needed(void **state) {
  (void)state;
  struct fatal_calls found = JUDGE(LOAD(nr), IF(JEQ, SYS_perf_event_open, 0, 1), KILL_OR_ALLOW);
  assert_true(found.spared && !found.needed);
}

/* The kernel refuses these, but only after we have read them. */
static void jumps_past_the_end_are_not_followed(void **state) {
  (void)state;
  expect_only(JUDGE(IF(JEQ, 0, 255, 255)), "");
  expect_only(JUDGE(IF(JA, UINT32_MAX, 0, 0), RETURN(KILL)), "");
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(only_killing_and_trapping_count),
                                     cmocka_unit_test(other_architectures_and_calls_do_not_count),
                                     cmocka_unit_test(ranges_are_exact),
                                     cmocka_unit_test(an_argument_may_be_anything),
                                     cmocka_unit_test(an_optional_call_is_not_needed),
                                     cmocka_unit_test(jumps_past_the_end_are_not_followed)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
