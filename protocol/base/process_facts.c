#include "protocol/base/process_facts.h"

#include "protocol/base/buffer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A long list of groups comes before the count of threads, so the file has no fixed size. */
static void read_status(pid_t pid, struct buffer *text) {
  char path[32] = "/proc/self/status", part[2048];
  if (pid) (void)snprintf(path, sizeof path, "/proc/%d/status", pid);
  int descriptor = open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  for (ssize_t size; (size = read(descriptor, part, sizeof part)) > 0;)
    buffer_add(text, part, (size_t)size);
  close(descriptor);
}

static const char *after(const char *text, const char *label) {
  const char *found = strstr(text, label);
  return found ? found + strlen(label) : "";
}

bool process_facts_read(pid_t pid, struct process_facts *facts) {
  struct buffer status = {0};
  read_status(pid, &status);
  const char *text = buffer_string(&status);
  *facts =
      (struct process_facts){.state = *after(text, "\nState:\t"),
                             .group = (pid_t)strtol(after(text, "\nTgid:"), NULL, 10),
                             .user = (uid_t)strtoul(after(after(text, "\nUid:\t"), "\t"), NULL, 10),
                             .threads = strtoul(after(text, "\nThreads:"), NULL, 10)};
  buffer_free(&status);
  return facts->state != 0;
}
