/* Runs a command as an ordinary user would in a strict container: no perf events, no ptrace. */
#include "scenario.h"

#include <errno.h>
#include <seccomp.h>

int main(int count, char **arguments) {
  static const int denied[] = {SCMP_SYS(perf_event_open), SCMP_SYS(ptrace),
                               SCMP_SYS(process_vm_readv), SCMP_SYS(unshare),
                               SCMP_SYS(sched_setscheduler)};
  enum { NOBODY = 65534 };
  EXPECT(count > 1);
  if (getuid() == 0 && !getenv("KEEP_USER")) EXPECT(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  for (size_t i = 0; i < sizeof denied / sizeof *denied; i++)
    if (denied[i] != SCMP_SYS(perf_event_open) || !getenv("ALLOW_PERF"))
      EXPECT(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), denied[i], 0) == 0);
  if (getenv("DENY_CLOSE_RANGE"))
    EXPECT(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(close_range), 0) == 0);
  EXPECT(seccomp_load(filter) == 0);
  execvp(arguments[1], arguments + 1);
  return 127;
}
