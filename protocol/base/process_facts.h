/* What /proc/PID/status says of a process. */
#ifndef PROTOCOL_BASE_PROCESS_FACTS_H
#define PROTOCOL_BASE_PROCESS_FACTS_H

#include <stdbool.h>
#include <sys/types.h>

struct process_facts {
  char state;  /* of its first thread, as ps shows it */
  pid_t group; /* its pid, also if it was asked for by the id of another of its threads */
  uid_t user;  /* effective */
  size_t threads;
};

/* A `pid` of 0 is this process. Returns false if there is no such process to be seen. */
bool process_facts_read(pid_t pid, struct process_facts *facts);

#endif
