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

/* Of the calls that sandbox_calls.h lists. */
struct fatal_calls {
  uint32_t spared; /* a bit for each that we can do without */
  uint32_t needed; /* one that we cannot, for sandbox_name; or 0 */
};

struct sandbox {
  struct fatal_calls fatal;
  uint32_t filters; /* how many the process had when that was found */
};

/* Finds out about the filters that the process has, unless it has done so before. Under `run`,
 * `known` is the collector's result, which spares the trial if no filter has been added since; and
 * later filters are left to sandbox_judge. Elsewhere it is NULL. */
struct sandbox sandbox_learn(const struct sandbox *known);

/* The calls that the filter may kill for, or raise SIGSYS for, with any arguments. */
struct fatal_calls sandbox_judge(const struct sock_fprog *filter);

/* The rest make no system call, and are safe in a signal handler. */

struct fatal_calls sandbox_fatal(void);
void sandbox_add_fatal(struct fatal_calls calls);
const char *sandbox_name(uint32_t needed);

/* Whether a call that we need is fatal. The recorder must then make none at all. */
bool sandbox_keeps_us_out(void);

/* For a call that is listed as optional. It fails with EPERM where it would be fatal. */
#define SANDBOX_CALL(name, ...)                                                                    \
  (sandbox_refuses(SYS_##name) ? -1 : syscall(SYS_##name, __VA_ARGS__))
bool sandbox_refuses(long number);
