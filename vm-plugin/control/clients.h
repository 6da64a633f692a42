/* Those who are connected to the socket. Only for the listener thread, and nothing here waits. */
#ifndef VM_PLUGIN_CONTROL_CLIENTS_H
#define VM_PLUGIN_CONTROL_CLIENTS_H

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

enum { CLIENTS_MOST = 16 };

/* Takes over a socket that was just accepted, or sends it away with the reason. */
void clients_admit(int socket);

/* Fills in what each waits for, and returns how many there are. */
size_t clients_watch(struct pollfd watches[CLIENTS_MOST]);

/* Gives each a turn, after a poll of those watches, and drops those that have gone. */
void clients_serve(const struct pollfd *watches);

/* The thread is about to end. A recording into an arena goes on: its client will connect again. */
void clients_drop_all(void);

/* The sockets are not in a forked child. */
void clients_after_fork(void);

#endif
