/* The C library is host to every program. Under `vmscope run`, entry/ overrides those of its
 * functions that start threads and programs, and those that deal with signals.
 *
 * Our threads are also suspended, that is ended and started again, while the program changes its
 * user, its capabilities or its namespaces.
 *
 * glibc repeats a change of user in every thread, and aborts if one lacks the capability that the
 * caller has. Namespaces can only be changed by a process with one thread. And the thread that
 * starts afterwards has no more rights than the program has left itself. */
#include "vm-plugin/stack/host.h"
#include "vm-plugin/control/control.h"
#include "vm-plugin/kit/host.h"
#include "vm-plugin/libc/entry.h"
#include "vm-plugin/machine/machine.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/accounts.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/sampler/signal_choice.h"
#include "vm-plugin/sampler/signal_stack.h"
#include "vm-plugin/sampler/triggers.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <unistd.h>

/* ---- Signals ---- */

/* Keeps our signal out of the program's way, at the moment that the program does something about
 * signals. All of these are safe in a signal handler, and take the function that they stand in for.
 */

enum { MANY_SIGNALS = 20 };

#define KEEPING_ERRNO(statement)                                                                   \
  do {                                                                                             \
    int saved_errno = errno;                                                                       \
    statement;                                                                                     \
    errno = saved_errno;                                                                           \
  } while (0)

/* A child of vfork has handlers of its own, but its parent's memory. */
static bool has_own_memory(void) {
  return sandbox_keeps_us_out() || !output_is_in_parents_memory();
}

/* The triggers move to another signal before the program takes theirs. A handler that runs on a
 * small signal stack blocks ours. The program is shown neither that nor our handler. */
static int signals_set_action(action_setter *set, int signal, const struct sigaction *action,
                              struct sigaction *before) {
  if (signal <= 0 || signal >= NSIG) return set(signal, action, before);
  struct sigaction masked;
  uint64_t added = 0;
  if (action) {
    masked = *action;
    KEEPING_ERRNO(signal_before_action(signal, action->sa_handler));
    added = signal_stack_mask_action(&masked);
  }
  int result = set(signal, action ? &masked : NULL, before);
  if (result == 0 && before) before->sa_mask.__val[0] &= ~signal_stack_added_masks[signal];
  if (result == 0 && before && before->sa_sigaction == handler_on_signal)
    *before = (struct sigaction){.sa_handler = signal_displaced(signal)};
  if (result == 0 && action && signal_stack_added_masks[signal] != added && has_own_memory())
    signal_stack_added_masks[signal] = added;
  if (action) KEEPING_ERRNO(signal_after_action(signal));
  return result;
}

static sighandler_t signals_set_handler(handler_setter *set, int signal, sighandler_t handler) {
  KEEPING_ERRNO(signal_before_action(signal, handler));
  sighandler_t before = set(signal, handler);
  KEEPING_ERRNO(signal_after_action(signal));
  return (uintptr_t)before == (uintptr_t)handler_on_signal ? signal_displaced(signal) : before;
}

static void notice(struct thread *thread, const stack_t *stack) {
  if (signal_stack_notice(thread, stack)) triggers_renew(thread);
}

static void install_stack(struct thread *thread) {
  if (thread && thread->workspace && signal_stack_install(thread)) triggers_renew(thread);
}

static bool is_any_of_ours(const stack_t *stack) {
  for (size_t i = 0; i < thread_count; i++)
    if (signal_stack_is_ours(threads[i], stack)) return true;
  return false;
}

/* A thread has our signal stack whenever it has none of its own, and is not shown that either: some
 * runtimes free whatever stack they find. */
static int signals_set_stack(stack_setter *set, const stack_t *stack, stack_t *before) {
  bool is_out = sandbox_keeps_us_out();
  struct thread *thread = is_out ? NULL : thread_find(gettid());
  if (stack && !is_out) KEEPING_ERRNO(notice(thread, stack));
  int result = set(stack, before);
  if (result == 0 && before &&
      (is_out ? is_any_of_ours(before) : signal_stack_is_ours(thread, before)))
    *before = (stack_t){.ss_flags = SS_DISABLE};
  if (stack) KEEPING_ERRNO(install_stack(thread));
  return result;
}

/* The set that a wait for signals is to have. A program that waits for all signals does not get
 * ours; one that names ours among a few does, and the triggers move. */
static const sigset_t *signals_leave_ours_out(const sigset_t *set, sigset_t *copy) {
  if (!set) return NULL;
  uint64_t waited = set->__val[0];
  if (__builtin_popcountll(waited) < MANY_SIGNALS) {
    if (waited & signal_mask()) KEEPING_ERRNO(signal_give_up(waited));
    return set;
  }
  *copy = *set;
  copy->__val[0] &= ~signal_mask();
  return copy;
}

/* ---- Threads and programs ---- */

static bool suspend(void) {
  int saved_errno = errno;
  bool is_suspended = control_suspend();
  errno = saved_errno;
  return is_suspended;
}

static void resume(void) {
  int saved_errno = errno;
  control_resume();
  errno = saved_errno;
}

/* The stack that a program gives to `clone` may be too small for us. */
static void call_on_spare_stack(void (*function)(void *)) {
  static _Alignas(16) char stack[256 << 10];
  KEEPING_ERRNO(machine_call_on_stack(function, NULL, stack + sizeof stack));
}

static void follow_clone(void *unused) {
  (void)unused;
  control_after_clone(true);
}

static void after_clone(bool is_child) {
  if (is_child)
    call_on_spare_stack(follow_clone);
  else
    control_after_clone(false);
}

static void end_threads(void *unused) {
  (void)unused;
  control_suspend();
}

static void end_clone(void) {
  if (!program_has_threads()) call_on_spare_stack(end_threads);
}

static bool hold_threads(void) {
  bool is_needed = output_is_ours() && !own_threads_include(gettid());
  if (is_needed) KEEPING_ERRNO(own_threads_hold());
  return is_needed;
}

/* A child of vfork has its parent's memory, and must leave the accounts in it alone. */
static void settle_accounts(void) {
  if (!sampler_options() || !output_is_ours()) return;
  KEEPING_ERRNO(sampler_await_names());
  KEEPING_ERRNO(accounts_settle());
}

static int launch(const struct launch *wanted, int *handed_over) {
  if (sandbox_keeps_us_out()) return launch_program(wanted, shared_joined_run());
  struct launch program = *wanted;
  program.hand_over = shared_hand_over;
  program.handed_over = handed_over;
  struct arena *arena;
  KEEPING_ERRNO(arena = shared_arena_of(SINK_SHARED));
  settle_accounts();
  signal_before_exec();
  return launch_program(&program, arena);
}

extern const char vmscope_threads_register __attribute__((weak, visibility("default")));

/* Before the recorder's own constructor, which may start sampling. */
__attribute__((constructor(102))) static void on_load(void) {
  if (&vmscope_threads_register) triggers_expect_threads();
}

static bool expect_thread(void) {
  if (own_thread_is_being_made() || !sampler_options() || !output_is_ours()) return false;
  triggers_announce_creator();
  return true;
}

static void register_thread(void) {
  handler_state.running++;
  if (handler_state.is_sampling) {
    triggers_register_caller(true);
    triggers_count_birth();
  }
  handler_state.running--;
  errno = 0;
}

static FILE *temporary_file(const void *caller) {
  return host_temporary_file && !sandbox_keeps_us_out() ? host_temporary_file(caller) : NULL;
}

static void before_user_change(uid_t user) {
  if (host_before_user_change && !sandbox_keeps_us_out())
    KEEPING_ERRNO(host_before_user_change(user));
}

/* ---- Sandboxes ---- */

static void judge_filter(const struct sock_fprog *filter) {
  if (filter && memory_is_readable((uintptr_t)filter, sizeof *filter) && filter->len &&
      memory_is_readable((uintptr_t)filter->filter, filter->len * sizeof *filter->filter))
    control_before_filter(sandbox_judge(filter));
}

static void before_filter(const struct sock_fprog *filter) {
  if (!sandbox_keeps_us_out()) KEEPING_ERRNO(judge_filter(filter));
}

static void before_strict_mode(void) {
  static struct sock_filter kill = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL);
  before_filter(&(struct sock_fprog){1, &kill});
}

static const struct libc_entry entry = {suspend,
                                        resume,
                                        launch,
                                        settle_accounts,
                                        expect_thread,
                                        register_thread,
                                        signals_set_action,
                                        signals_set_handler,
                                        signals_set_stack,
                                        signals_leave_ours_out,
                                        control_before_clone,
                                        after_clone,
                                        end_clone,
                                        hold_threads,
                                        own_threads_release,
                                        shared_first_handover_place,
                                        shared_is_foreign_descriptor,
                                        temporary_file,
                                        before_user_change,
                                        before_filter,
                                        before_strict_mode};
static const struct host libc_host = {"libc", .entry = &entry};
HOST(libc_host);
