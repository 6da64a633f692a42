/* A session is one `vmscope run` or `vmscope attach`: it records other processes into a profile
 * file, or a series of them. docs/command.md and docs/attach.md say what the user sees.
 *
 * session_run and session_attach return when the recording is over. They take over the process:
 * they block signals and raise limits, and session_run also changes the environment, closes
 * descriptors and reaps children. So a process has one session, on its main thread. A session
 * prints nothing itself, but calls the functions in its options.
 *
 * A driver is a program that follows the session through the socket of --control. It hears of a
 * failure in place of the user, who then gets no hints and no summary either. */
#pragma once

#include "protocol/base/cursor.h"
#include "protocol/vmscope.h"

#include <stdbool.h>
#include <sys/types.h>

#define SESSION_DEFAULT_PATH "profile.vmscope"

enum { SESSION_WRONG_OPTIONS = -1 };

/* What a session has written. */
struct session_summary {
  const char *path;        /* of the last file */
  const char *shell_words; /* by which a shell names the file, or the whole series */
  bool is_series;
  double expected_cpu; /* the seconds of CPU time that the file should account for; 0 if unknown */
};

/* Each is the flag of that name in docs/command.md, and NULL or 0 if that was not given. Times are
 * seconds. */
struct session_options {
  const char *output, *export, *buffer, *control;
  bool force, debuginfod;
  double rotate, last;
  int64_t keep;
  const char *const *labels; /* each is KEY=VALUE; ends in NULL */
  struct text source_path; /* the folders that `start_options` name, as source_path.h lists them */
  const char *start_options; /* the query of the primitive `start` */

  /* Only for session_run. */
  const char *publish;
  bool paused, listen;

  /* Tells the user one line, which may hold any bytes. */
  void (*say)(const char *format, ...) __attribute__((format(printf, 1, 2)));
  /* Called once the last file is finished. */
  void (*summarize)(const struct session_summary *summary);
};

/* For a session that does not begin: tells vmscope_error() to the driver that `control` names.
 * Returns false if no driver heard it, and the user must be told. */
bool session_refuse(const char *control);

/* These return SESSION_WRONG_OPTIONS, having started nothing and told nobody, if vmscope_error()
 * names a wrong flag. Otherwise they report their own failures and return the exit status: 2 after
 * VMSCOPE_INVALID and 1 after another failure.
 *
 * Once `command` runs, no failure of ours stops it, and session_run returns its status or dies of
 * the signal that killed it. `command` is the last of main's arguments. A `duration` of 0 is no
 * limit. */
int session_run(const struct session_options *options, char **command);
int session_attach(const struct session_options *options, pid_t pid, double duration);
