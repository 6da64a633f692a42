/* The functions of the C library that `vmscope run` overrides; host.c says why. */
#include "vm-plugin/hosts/libc/entry.h"

#include "protocol/vmscope.h"

#include <dlfcn.h>
#include <grp.h>
#include <sched.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WITHOUT_SAMPLER(name, parameters, arguments)                                               \
  __attribute__((visibility("default"))) int name parameters {                                     \
    const struct libc_entry *entry = vmscope_host("libc");                                         \
    int(*real) parameters = (int(*) parameters)dlsym(RTLD_NEXT, #name);                            \
    bool has_stepped_aside = entry->step_aside();                                                  \
    int result = real arguments;                                                                   \
    if (has_stepped_aside) entry->step_back();                                                     \
    return result;                                                                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

int capset(void *header, const void *data);

WITHOUT_SAMPLER(setuid, (uid_t user), (user))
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
WITHOUT_SAMPLER(unshare, (int flags), (flags))
WITHOUT_SAMPLER(setns, (int descriptor, int kind), (descriptor, kind))
