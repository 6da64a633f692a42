/* What the files of entry/ get from vmscope_host("libc"). */
#pragma once

#include "protocol/launch/launch.h"

#include <signal.h>
#include <stdbool.h>
#include <stdio.h>

typedef int action_setter(int signal, const struct sigaction *action, struct sigaction *before);
typedef sighandler_t handler_setter(int signal, sighandler_t handler);
typedef int stack_setter(const stack_t *stack, stack_t *before);

struct libc_entry {
  /* Ends the sampler thread, and returns whether resume must follow. Both keep errno. */
  bool (*suspend)(void);
  void (*resume)(void);
  /* launch_program, for the run that this process is in. `handed_over` receives a descriptor that
   * is to be closed once the program has started, if there is one. */
  int (*launch)(const struct launch *launch, int *handed_over);

  void (*before_exit)(void); /* one that runs no destructor. Safe in a signal handler */

  /* In the thread that makes another: whether that one is to call register_thread first. */
  bool (*expect_thread)(void);
  void (*register_thread)(void);

  /* host.c describes these. */
  int (*set_action)(action_setter *set, int signal, const struct sigaction *action,
                    struct sigaction *before);
  sighandler_t (*set_handler)(handler_setter *set, int signal, sighandler_t handler);
  int (*set_stack)(stack_setter *set, const stack_t *stack, stack_t *before);
  const sigset_t *(*leave_ours_out)(const sigset_t *set, sigset_t *copy);

  /* control.h describes these. */
  bool (*before_clone)(void);
  void (*after_clone)(bool is_child);
  void (*end_clone)(void); /* as its routine returns, which ends only that thread */

  /* own_thread.h describes these. Both keep errno. */
  bool (*hold_threads)(void); /* returns whether release_threads must follow */
  void (*release_threads)(void);

  /* shared.h describes these. */
  int (*first_handover_place)(void);
  bool (*is_foreign_descriptor)(int descriptor);

  FILE *(*temporary_file)(const void *caller); /* a host's, or NULL */
  void (*before_user_change)(uid_t user);

  void (*before_filter)(const struct sock_fprog *filter); /* of seccomp. It may be a wild pointer */
  void (*before_strict_mode)(void);
};
