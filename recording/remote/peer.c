#include "recording/remote/peer.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <unistd.h>

enum { ANSWER_MOST = 16 << 10, INVALID_PARAMETERS = -32602 };

static int connect_under(const char *base, uid_t user, pid_t pid) {
  struct sockaddr_un address;
  int socket = socket_address(base, user, pid, &address) ? socket_connect(&address) : -1;
  struct ucred other;
  if (socket < 0 ||
      (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
       other.pid == pid))
    return socket;
  close(socket);
  return -1;
}

/* A service may have a /tmp of its own. */
bool peer_connect(struct peer *peer, const char *base, pid_t pid) {
  struct process_facts facts;
  if (!process_facts_read(pid, &facts)) return false;
  char its_base[SOCKET_BASE_SIZE + 32];
  (void)snprintf(its_base, sizeof its_base, "/proc/%d/root%s", pid, base);
  *peer = (struct peer){.pid = pid, .socket = connect_under(base, facts.user, pid)};
  if (peer->socket < 0) peer->socket = connect_under(its_base, facts.user, pid);
  return peer->socket >= 0;
}

/* If it cannot be sent the other end has closed, which the next read shows. */
void peer_ask(struct peer *peer, int descriptor) {
  char line[64];
  int size = snprintf(line, sizeof line, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\"}\n",
                      descriptor < 0 ? "status" : "attach");
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {0};
  struct msghdr message = {.msg_iov = &(struct iovec){line, (size_t)size}, .msg_iovlen = 1};
  if (descriptor >= 0) {
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  }
  (void)sendmsg(peer->socket, &message, MSG_NOSIGNAL);
  peer->asked = clock_now();
}

enum peer_answer peer_parse_answer(const char *line, size_t size, vmscope_status *refusal) {
  json_t *answer = json_loadb(line, size, 0, NULL);
  const json_t *error = json_object_get(answer, "error");
  const char *message = json_string_value(json_object_get(error, "message"));
  bool agrees = json_object_get(answer, "result") != NULL;
  if (!agrees) {
    bool is_ours = json_integer_value(json_object_get(error, "code")) == INVALID_PARAMETERS;
    *refusal = error_set(is_ours ? VMSCOPE_INVALID : VMSCOPE_SYSTEM, "%.300s",
                         message ? message : "its answer makes no sense");
  }
  json_decref(answer);
  return agrees ? PEER_AGREES : PEER_REFUSES;
}

enum peer_answer peer_read(struct peer *peer, vmscope_status *refusal) {
  char bytes[2048];
  ssize_t size = recv(peer->socket, bytes, sizeof bytes, 0);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return PEER_SILENT;
  if (size <= 0) return PEER_GONE;
  buffer_add(&peer->received, bytes, (size_t)size);
  if (!memchr(bytes, '\n', (size_t)size) && peer->received.size < ANSWER_MOST) return PEER_SILENT;
  const char *line = buffer_string(&peer->received);
  enum peer_answer answer = peer_parse_answer(line, strcspn(line, "\n"), refusal);
  buffer_reset(&peer->received);
  peer->asked = 0;
  return answer;
}

void peer_close(struct peer *peer) {
  close(peer->socket);
  buffer_free(&peer->received);
}
