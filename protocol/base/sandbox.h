/* Which of our system calls a seccomp filter would kill this process for. A filter that only makes
 * a call fail is of no concern here.
 *
 * A filter that the program is about to install can be read. One that it has inherited cannot, so
 * a child tries the calls. What is learnt holds for good, as a filter does. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A bit for each call that sandbox.c lists. */
typedef uint64_t call_set;
#define EVERY_CALL UINT64_MAX

struct sandbox {
  call_set fatal;
  uint32_t filters; /* how many the process had when that was found */
};

/* Finds out about inherited filters, the first time that it is called. `known` may be NULL, or else
 * is an ancestor's result, which spares the trial if no filter has been added since. */
struct sandbox sandbox_learn(const struct sandbox *known);

/* The calls that the filter may kill for, or raise SIGSYS for, with any arguments. */
call_set sandbox_judge(const struct sock_fprog *filter);

/* The rest make no system call, and are safe in a signal handler. */

call_set sandbox_fatal(void);
void sandbox_add_fatal(call_set calls);

/* The name of one of `calls` without which the recorder cannot work, or NULL. */
const char *sandbox_first_needed(call_set calls);
static inline bool sandbox_keeps_us_out(void) { return sandbox_first_needed(sandbox_fatal()); }

/* For a call that is listed as optional. It fails with EPERM where it would be fatal. */
#define SANDBOX_CALL(name, ...)                                                                    \
  (sandbox_refuses(SYS_##name) ? -1 : syscall(SYS_##name, __VA_ARGS__))
bool sandbox_refuses(long number);
