/* The functions of the C library that change a process's rights; host.c says why they are
 * overridden. */
#include "vm-plugin/libc/entry/override.h"

#include <grp.h>
#include <sched.h>
#include <unistd.h>

/* The linker gathers what NEXT has put in this section, from all the files of this folder. */
extern struct next_function next_start[] __asm__("__start_next_functions")
    __attribute__((visibility("hidden")));
extern struct next_function next_end[] __asm__("__stop_next_functions")
    __attribute__((visibility("hidden")));

__attribute__((constructor)) static void find_next_functions(void) {
  for (struct next_function *function = next_start; function < next_end; function++)
    next_address(function);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WITHOUT_SAMPLER(name, parameters, arguments)                                               \
  WITHOUT_SAMPLER_IF(true, name, parameters, arguments)
#define WITHOUT_SAMPLER_IF(is_needed, name, parameters, arguments)                                 \
  EXPORTED int name parameters {                                                                   \
    bool is_suspended = (is_needed) && recorder()->suspend();                                      \
    int result = NEXT(name) arguments;                                                             \
    if (is_suspended) recorder()->resume();                                                        \
    return result;                                                                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

int capset(void *header, const void *data);

static bool announce_user(uid_t user) {
  recorder()->before_user_change(user);
  return true;
}

WITHOUT_SAMPLER_IF(announce_user(user), setuid, (uid_t user), (user))
WITHOUT_SAMPLER(setgid, (gid_t group), (group))
WITHOUT_SAMPLER(seteuid, (uid_t user), (user))
WITHOUT_SAMPLER(setegid, (gid_t group), (group))
WITHOUT_SAMPLER(setreuid, (uid_t user, uid_t effective), (user, effective))
WITHOUT_SAMPLER(setregid, (gid_t group, gid_t effective), (group, effective))
WITHOUT_SAMPLER(setresuid, (uid_t user, uid_t effective, uid_t saved), (user, effective, saved))
WITHOUT_SAMPLER(setresgid, (gid_t group, gid_t effective, gid_t saved), (group, effective, saved))
WITHOUT_SAMPLER(setgroups, (size_t count, const gid_t *groups), (count, groups))
WITHOUT_SAMPLER(initgroups, (const char *user, gid_t group), (user, group))
WITHOUT_SAMPLER(capset, (void *header, const void *data), (header, data))

/* A pid namespace changes nothing for the caller, but that a thread that has ended could not be
 * started again. */
WITHOUT_SAMPLER_IF(flags != CLONE_NEWPID, unshare, (int flags), (flags))
WITHOUT_SAMPLER_IF(kind != CLONE_NEWPID, setns, (int descriptor, int kind), (descriptor, kind))
