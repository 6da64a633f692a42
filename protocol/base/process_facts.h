/* What /proc/PID/status and /proc/PID/stat say of a process. A `pid` of 0 is this process. */
#ifndef PROTOCOL_BASE_PROCESS_FACTS_H
#define PROTOCOL_BASE_PROCESS_FACTS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_facts {
  char state;  /* of its first thread, as ps shows it */
  pid_t group; /* its pid, also if it was asked for by the id of another of its threads */
  uid_t user;  /* effective */
  size_t threads;
};

/* Returns false if there is no such process to be seen. */
bool process_facts_read(pid_t pid, struct process_facts *facts);

struct process_stat {
  char state; /* as ps shows it */
  pid_t parent;
  /* It started between these two times on CLOCK_BOOTTIME, which are one clock tick apart. */
  uint64_t started_after, started_before;
};

/* These two allocate nothing. What is missing is 0, and they return false if everything is. `text`
 * is the stat file of a process or thread, and may be cut short anywhere after the state. */
bool process_stat_read(pid_t pid, struct process_stat *stat);
bool process_stat_parse(const char *text, struct process_stat *stat);

#endif
