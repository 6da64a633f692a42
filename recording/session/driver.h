/* The program that drives a recording through --control. docs/attach.md describes the lines that it
 * is sent: first `recording`, then `finished` or `failed`, after which its socket is closed.
 * Nothing here waits. */
#ifndef RECORDING_SESSION_DRIVER_H
#define RECORDING_SESSION_DRIVER_H

#include "protocol/vmscope.h"

#include <stdbool.h>
#include <sys/types.h>

struct driver {
  bool is_there;
  int socket; /* -1 if there is none, or after the last line */
  bool has_heard_start;
};

/* `control` is the value of --control, or NULL for no driver. */
vmscope_status driver_open(struct driver *driver, const char *control);

/* These do nothing without a driver, or a second time. */
void driver_say_recording(struct driver *driver, pid_t pid);
void driver_say_finished(struct driver *driver);

/* Says vmscope_error() to the driver. Returns false if none heard it, and the user must be told. */
bool driver_say_failed(struct driver *driver);

/* Whether its input has ended. */
bool driver_has_left(const struct driver *driver);

#endif
