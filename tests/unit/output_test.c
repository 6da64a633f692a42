/* A process is its own at every instant of its first start, when other threads may ask. */
#include "protocol/vmscope.h"
#include "tests/unit/unit.h"
#include "vm-plugin/output/output.h"

#include <signal.h>
#include <sys/mman.h>

static void *volatile fork_mark;
static volatile sig_atomic_t was_ours;

int __real_madvise(void *start, size_t size, int advice);
int __wrap_madvise(void *start, size_t size, int advice);

/* Halts the first write to the page that tells of a fork, as a slow page fault would. */
int __wrap_madvise(void *start, size_t size, int advice) {
  if (advice == MADV_WIPEONFORK) mprotect(fork_mark = start, size, PROT_READ);
  return __real_madvise(start, size, advice);
}

static void ask_meanwhile(int unused) {
  (void)unused;
  was_ours = output_is_ours();
  mprotect(fork_mark, 1, PROT_READ | PROT_WRITE);
}

static void a_first_start_turns_no_other_thread_away(void **unused) {
  (void)unused;
  struct sigaction once = {.sa_handler = ask_meanwhile, .sa_flags = (int)SA_RESETHAND};
  assert_int_equal(sigaction(SIGSEGV, &once, NULL), 0);
  assert_int_equal(vmscope_start(""), VMSCOPE_OK);
  assert_int_equal(vmscope_stop(), VMSCOPE_OK);
  assert_true(was_ours);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(a_first_start_turns_no_other_thread_away)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
