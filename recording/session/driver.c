#include "recording/session/driver.h"

#include "protocol/base/error.h"
#include "protocol/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

vmscope_status driver_open(struct driver *driver, const char *control) {
  *driver = (struct driver){.socket = -1};
  if (!control) return VMSCOPE_OK;
  char *end;
  long socket = strtol(control, &end, 10);
  int type = 0;
  if (*end || socket <= STDERR_FILENO || socket > INT_MAX ||
      getsockopt((int)socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
      type != SOCK_STREAM)
    return error_set(VMSCOPE_INVALID,
                     "--control must be the descriptor of a stream socket, from 3 up, not '%s'",
                     control);
  fcntl((int)socket, F_SETFD, FD_CLOEXEC);
  *driver = (struct driver){.is_there = true, .socket = (int)socket};
  return VMSCOPE_OK;
}

static bool say(const struct driver *driver, const char *line) {
  return driver->socket >= 0 &&
         send(driver->socket, line, strlen(line), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

static bool say_last(struct driver *driver, const char *line) {
  bool is_heard = say(driver, line);
  if (driver->socket >= 0) {
    driver_has_left(driver); /* to close with input unread would reset the connection */
    close(driver->socket);
  }
  driver->socket = -1;
  return is_heard;
}

void driver_say_recording(struct driver *driver, pid_t pid) {
  char line[32];
  (void)snprintf(line, sizeof line, "recording %d\n", pid);
  if (!driver->has_heard_start) say(driver, line);
  driver->has_heard_start = true;
}

void driver_say_finished(struct driver *driver) { say_last(driver, "finished\n"); }

bool driver_say_failed(struct driver *driver) {
  struct buffer line = {0};
  buffer_add_string(&line, "failed ");
  text_add_visible(&line, text_of(vmscope_error()));
  buffer_add_string(&line, "\n");
  bool is_heard = say_last(driver, line.failed ? "failed out of memory\n" : buffer_string(&line));
  buffer_free(&line);
  return is_heard;
}

bool driver_has_left(const struct driver *driver) {
  char ignored[4096];
  if (driver->socket < 0) return false;
  ssize_t size = recv(driver->socket, ignored, sizeof ignored, MSG_DONTWAIT);
  return size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
}
