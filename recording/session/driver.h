/* The program that drives a recording through --control. docs/attach.md describes the lines. */
#ifndef RECORDING_SESSION_DRIVER_H
#define RECORDING_SESSION_DRIVER_H

#include "viewer/cli/command.h"

#include <sys/types.h>

struct driver {
  bool is_there;
  int socket; /* -1 if there is none, or after the last line */
  bool has_heard_start;
};

/* Fills in `driver` whatever the outcome. */
vmscope_status driver_open(struct driver *driver, const struct arguments *arguments);

/* These do nothing without a driver, or a second time. */
void driver_say_recording(struct driver *driver, pid_t pid);
void driver_say_finished(struct driver *driver);

/* Says vmscope_error() to the driver. Returns false if none heard it, and the user must be told. */
bool driver_say_failed(struct driver *driver);

/* Whether its input has ended. Never waits. */
bool driver_has_left(const struct driver *driver);

#endif
