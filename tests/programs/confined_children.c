/* Forks children that may make no system call but to exit, and prints how many were killed. */
#include "scenario.h"

#include <seccomp.h>
#include <signal.h>

int main(void) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
  EXPECT(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0) == 0);
  int killed = 0;
  for (int i = 0; i < 50; i++) {
    pid_t child = fork();
    if (!child) {
      sigset_t all;
      sigfillset(&all);
      sigprocmask(SIG_BLOCK, &all, NULL); /* a sample makes system calls too */
      _exit(seccomp_load(filter));
    }
    int status = -1;
    EXPECT(waitpid(child, &status, 0) == child);
    killed += status != 0;
  }
  printf("%d\n", killed);
}
