/* The client's end of one process's socket. It has one request out at most, never waits, and trusts
 * nothing that it reads. */
#ifndef RECORDING_REMOTE_PEER_H
#define RECORDING_REMOTE_PEER_H

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <sys/types.h>

struct peer {
  pid_t pid;
  int socket;
  uint64_t asked; /* when the request that is out was sent, or 0 */
  struct buffer received;
};

enum peer_answer { PEER_SILENT, PEER_AGREES, PEER_REFUSES, PEER_GONE };

/* Returns false unless that very process is at the other end. `base` is as in socket_path.h. */
bool peer_connect(struct peer *peer, const char *base, pid_t pid);

/* Asks it to follow the arena in `descriptor`; with -1, only whether it will talk to us. */
void peer_ask(struct peer *peer, int descriptor);

/* With PEER_REFUSES, `refusal` and vmscope_error say why. */
enum peer_answer peer_read(struct peer *peer, vmscope_status *refusal);

/* What a line says, without its newline. */
enum peer_answer peer_parse_answer(const char *line, size_t size, vmscope_status *refusal);

void peer_close(struct peer *peer);

#endif
