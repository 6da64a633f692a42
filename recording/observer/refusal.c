#include "recording/observer/refusal.h"

#include "protocol/base/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PARANOID_MOST = 2 }; /* at which a user may still watch processes of their own */

int refusal_read_paranoid(void) {
  char text[16];
  FILE *file = fopen("/proc/sys/kernel/perf_event_paranoid", "re");
  if (!file) return PARANOID_UNKNOWN;
  int level = fgets(text, sizeof text, file) ? (int)strtol(text, NULL, 10) : PARANOID_UNKNOWN;
  (void)fclose(file);
  return level;
}

vmscope_status refusal_explain(const struct refusal *refusal) {
  int error = refusal->error;
  bool is_denied = error == EACCES || error == EPERM;
  if (error == EMFILE)
    return error_set(VMSCOPE_SYSTEM, "perf events need a descriptor for each thread on each CPU, "
                                     "and the limit on open files (ulimit -Hn) is too low");
  if (is_denied && refusal->may_watch_self)
    return error_set(VMSCOPE_SYSTEM, "perf events may not watch it, because %s",
                     refusal->is_another_user
                         ? "it belongs to another user. Run vmscope as that user, or as root"
                         : "it is setuid, has changed its user or is otherwise not dumpable. Run "
                           "vmscope as root");
  if (error == EACCES && refusal->paranoid > PARANOID_MOST)
    return error_set(VMSCOPE_SYSTEM,
                     "perf events are forbidden, because kernel.perf_event_paranoid is %d. Run "
                     "vmscope as root, or allow them with: sysctl kernel.perf_event_paranoid=%d",
                     refusal->paranoid, PARANOID_MOST);
  if ((is_denied || error == ENOSYS) && refusal->is_filtered)
    return error_set(VMSCOPE_SYSTEM,
                     "perf events are forbidden by a seccomp filter, as in most containers. Allow "
                     "perf_event_open (in Docker: --cap-add PERFMON), or run vmscope outside it");
  if (error == ENOSYS)
    return error_set(VMSCOPE_SYSTEM, "this kernel has no perf events (CONFIG_PERF_EVENTS)");
  return error_set(VMSCOPE_SYSTEM, "the kernel refuses perf events: %s%s", strerror(error),
                   is_denied ? ". A security module such as SELinux may forbid them" : "");
}
