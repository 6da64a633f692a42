/* Where a process listens: BASE/vmscope-UID/PID.sock, in a folder that only that user can enter.
 * BASE is /tmp, or what SOCKET_VARIABLE names. */
#pragma once

#include "protocol/vmscope.h"

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#define SOCKET_VARIABLE "VMSCOPE_TMPDIR"
#define LISTENER_NAME "vmscope-listen" /* of the thread, by which a client knows to wait */

enum { SOCKET_BASE_SIZE = 72 };

vmscope_status socket_base_find(char base[SOCKET_BASE_SIZE]);

/* Returns false if the path is too long for a socket. */
bool socket_address(const char *base, uid_t user, pid_t pid, struct sockaddr_un *address);

/* Makes this user's folder, or checks that the one there is private. */
vmscope_status socket_folder_prepare(const char *base);

/* Removes from this user's folder the sockets of processes that were killed. */
void socket_folder_sweep(const char *base);

/* Connects without waiting. Returns a descriptor that does not block, or -1 with errno set. */
int socket_connect(const struct sockaddr_un *address);

/* Sends `text` without waiting, and with it `descriptor` unless that is -1. */
void socket_send(int socket, const char *text, int descriptor);

/* As recv. `descriptor` receives the one that came with the bytes, which exec closes, or -1. */
ssize_t socket_receive(int socket, void *bytes, size_t size, int *descriptor);

/* Removes a socket on which nothing listens. */
void socket_remove_if_dead(const struct sockaddr_un *address);
