/* Tells a signal sent to our whole process group from one sent to us alone.
 *
 * The command shares our group, so it already has the first kind (Ctrl-C, `kill 0`, a supervisor
 * ending a job) and must be passed only the second. The kernel does not say which kind a signal is.
 * The witness is an idle child in the group: what it has been sent too, the group was sent. */
#ifndef RECORDING_SUPERVISOR_SIGNAL_WITNESS_H
#define RECORDING_SUPERVISOR_SIGNAL_WITNESS_H

#include <stdbool.h>
#include <sys/types.h>

/* {0} is a witness that is not there, and has seen nothing. */
struct witness {
  pid_t pid;
  int socket;
};

/* The signals to be asked about must be blocked. `last_word` is the last of main's arguments. */
void witness_start(struct witness *witness, char *last_word);

/* Whether it was sent `signal` since it was last asked. May take a few milliseconds. */
bool witness_saw(const struct witness *witness, int signal);

void witness_stop(struct witness *witness);

#endif
