/* Starting a program under `vmscope run`, for the command and for every process of its tree.
 *
 * A program that could not load our libraries gets an LD_PRELOAD without them, since its loader
 * would complain or end it. For a static, musl or Go program, `run` is asked to sample it from
 * outside. Each that is not going to be profiled is counted in the arena. Our variables are never
 * put back into an environment that lacks them: the program could see that.
 *
 * Nothing here allocates, locks or changes the caller's environment, so it may run between vfork
 * and exec, or in a signal handler. An ordinary program costs about ten system calls. */
#pragma once

#include "protocol/base/cursor.h"
#include "protocol/stream/arena.h"

/* Under the installation's prefix. */
#define LAUNCH_RECORDER "lib/libvmscope.so.0"
#define LAUNCH_HOSTS "lib/vmscope/hosts"

#define LAUNCH_SEPARATORS " :"                     /* of LD_PRELOAD */
#define LAUNCH_DESCRIPTORS "/proc/thread-self/fd/" /* for a `path` that begins at a descriptor */

/* ASan's shared runtime ends a program in which another library comes first, unless told this. Ours
 * replace no function of the allocator, and pass on every call that they override. */
#define LAUNCH_ASAN_OPTION "verify_asan_link_order=0"

/* How many numbers, one after another, a descriptor of `hand_over` can have. */
enum { LAUNCH_HANDOVER_PLACES = 32 };

struct launch {
  const char *path;
  bool searches; /* for `path` in PATH, as execvp does */
  char *const *arguments;
  char *const *environment;
  /* Starts the program with that environment, which lasts only for the call. Returns 0 if it has
   * started. */
  int (*start)(const struct launch *launch, char *const *environment);
  void *context;
  /* If not NULL, it is called for a program that cannot open the arena by its path. It returns a
   * descriptor for that program to inherit, or -1. The caller closes it, from `*handed_over`. */
  int (*hand_over)(void);
  int *handed_over;
};

/* Calls `start` once, and returns its result and errno. `arena` may be NULL. */
int launch_program(const struct launch *launch, struct arena *arena);

/* Counts a program that this process's seccomp filter keeps us out of. `launches` may be NULL. */
struct missed_program *launch_count_filtered(struct launches *launches, enum obstacle obstacle,
                                             const char *name);

/* For a process that has loaded the recorder: whether that is to stay out of the run. */
bool launch_is_sampled_from_outside(struct launches *launches);

/* Whether a program that is started now will find an arena at that path. */
bool launch_can_open_arena(const char *path);

/* Whether an entry of LD_PRELOAD is a library of any installation of ours. */
bool launch_is_our_library(struct text entry);
