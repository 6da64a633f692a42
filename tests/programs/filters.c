/* Seccomp filters that kill. */
#include "scenario.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { SOME_TICKS = 20000000 }; /* steps of `spin` */

SEPARATE static void before_the_filter(void) { work(0.1); }

/* `names` ends with NULL or "--". Returns what follows. */
static char **load(uint32_t others, uint32_t named, char **names) {
  scmp_filter_ctx filter = seccomp_init(others);
  for (; *names && strcmp(*names, "--") != 0; names++)
    EXPECT(seccomp_rule_add(filter, named, seccomp_syscall_resolve_name(*names), 0) == 0);
  EXPECT(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) == 0 && seccomp_load(filter) == 0);
  return names + 1;
}

static struct sock_fprog one_call(uint32_t number, uint32_t action, uint32_t others) {
  static struct sock_filter steps[4] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  steps[1] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
  steps[2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
  steps[3] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
  return (struct sock_fprog){4, steps};
}

static _Atomic bool is_spinning;

static void *spin_for_ever(void *unused) {
  for (is_spinning = true;;) spin(SOME_TICKS);
  return unused;
}

static void allow_only_exit(const char *way) {
  if (strcmp(way, "threads") == 0) {
    start_thread(spin_for_ever, NULL);
    while (!is_spinning) usleep(1000);
  }
  if (strcmp(way, "strict") == 0) {
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  } else if (strcmp(way, "prctl") == 0) {
    struct sock_fprog filter = one_call(SYS_exit_group, SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
    EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  } else {
    load(SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, (char *[]){"exit_group", NULL});
  }
}

/* As the children of sshd and of browsers. They have worked for different times before. */
static void children_may_only_exit(char **way) {
  before_the_filter();
  for (int i = 0; i < 6; i++) {
    pid_t child = fork();
    if (!child) {
      work(0.008 * i);
      allow_only_exit(*way);
      spin(SOME_TICKS);
      if (strcmp(*way, "strict") == 0) syscall(SYS_exit, 0);
      (i % 2 ? exit : _exit)(0);
    }
    expect_clean_exit(child);
  }
}

static void *spin_once(void *unused) {
  spin(SOME_TICKS);
  return unused;
}

static void *do_nothing(void *unused) { return unused; }

/* Calls what the recorder overrides. */
static void goes_on_under_a_filter(char **fatal) {
  before_the_filter();
  for (int i = 0; i < 20; i++) pthread_detach(start_thread(do_nothing, NULL)); /* some start late */
  load(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, fatal);
  stack_t stack;
  EXPECT(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  EXPECT(signal(SIGURG, SIG_IGN) == SIG_DFL);
  EXPECT(pthread_join(start_thread(spin_once, NULL), NULL) == 0);
  pid_t child = fork();
  if (!child) {
    spin(SOME_TICKS);
    execl("/bin/true", "true", NULL);
    _exit(1);
  }
  expect_clean_exit(child);
}

SEPARATE static void after_the_attempts(void) { work(0.2); }

/* As libraries ask what the kernel supports. */
static void installs_nothing(char **unused) {
  (void)unused;
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0);
  EXPECT(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL) < 0 && errno == EINVAL);
  EXPECT(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) < 0 && errno == EFAULT);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, 8L) < 0 && errno == EFAULT);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, NULL}) < 0);
  after_the_attempts();
}

static void forks_under_a_filter(char **fatal) {
  load(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, fatal);
  pid_t child = fork();
  after_the_attempts();
  if (!child) _exit(0);
  expect_clean_exit(child);
}

/* A seventh argument would lie just above the return address. Here that word cannot be written. */
static void syscall_leaves_the_callers_stack_alone(char **unused) {
  (void)unused;
  enum { ROOM = 1 << 16 };
  char *stack = mmap(NULL, 2L * ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(stack != MAP_FAILED && mprotect(stack + ROOM, ROOM, PROT_READ) == 0);
  long number = SYS_getpid, result = (long)syscall;
  __asm__ volatile("mov %%rsp, %%rbx; mov %2, %%rsp; call *%0; mov %%rbx, %%rsp"
                   : "+a"(result), "+D"(number)
                   : "r"(stack + ROOM)
                   : "rbx", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory");
  EXPECT(result == getpid());
}

/* ---- These take the names of calls, "--" and a command ---- */

static void start(char **command) { EXPECT(execvp(*command, command) == 0); }

static void kill_for(char **words) { start(load(SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, words)); }
static void allow_only(char **words) { start(load(SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, words)); }

/* As a launcher that the recorder is not in: nothing of ours sees the filter, or the exec. */
static void unseen_kill_for(char **words) {
  struct sock_fprog filter = one_call((uint32_t)seccomp_syscall_resolve_name(*words),
                                      SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
  long result = SYS_seccomp;
  __asm__ volatile("syscall"
                   : "+a"(result)
                   : "D"(SECCOMP_SET_MODE_FILTER), "S"(0), "d"(&filter)
                   : "rcx", "r11", "memory");
  EXPECT(result == 0 && syscall(SYS_execve, words[2], words + 2, environ) == 0);
}

PLAY(SCENARIO(children_may_only_exit), SCENARIO(goes_on_under_a_filter), SCENARIO(installs_nothing),
     SCENARIO(forks_under_a_filter), SCENARIO(syscall_leaves_the_callers_stack_alone),
     SCENARIO(kill_for), SCENARIO(allow_only), SCENARIO(unseen_kill_for))
