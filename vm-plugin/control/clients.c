#include "vm-plugin/control/clients.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "vm-plugin/control/control.h"
#include "vm-plugin/control/conversation.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_TIMEOUT (10 * SECOND) /* with a client that does not read */

struct client {
  int socket;
  uid_t user;
  int passed;         /* the descriptor that it sent last, or -1 */
  uint64_t arena;     /* the identity of the one that it attached, or 0 */
  uint64_t last_read; /* when it last took some of its answer, or had none waiting */
  bool has_finished;  /* it will send no more */
  struct conversation conversation;
};

static struct client *clients[CLIENTS_MOST];
static size_t client_count;
static const struct client *starter; /* the last one to call start */

/* A process that could take back another identity belongs to none but root. */
static bool is_allowed(uid_t user) {
  uid_t real, effective, saved;
  return user == 0 || (getresuid(&real, &effective, &saved) == 0 && user == real &&
                       user == effective && user == saved);
}

static void close_passed(struct client *client) {
  if (client->passed >= 0) close(client->passed);
  client->passed = -1;
}

static vmscope_status attach(struct client *client) {
  if (client->passed < 0)
    return error_set(VMSCOPE_INVALID, "attach is for vmscope's own clients, which send shared "
                                      "memory with it; call start instead");
  vmscope_status status = control_attach(client->passed, &client->arena);
  close_passed(client);
  return status;
}

static vmscope_status call(void *context, const struct primitive *primitive,
                           const vmscope_value *arguments, size_t count, vmscope_value *result) {
  if (primitive == &attach_method) return attach(context);
  vmscope_status status = vmscope_call(primitive->name, arguments, count, result);
  if (!status && strcmp(primitive->name, "start") == 0) starter = context;
  return status;
}

/* Each of these two returns false if the client has gone. */
static bool send_answer(struct client *client) {
  struct buffer *answer = &client->conversation.answer;
  ssize_t sent = answer->size ? send(client->socket, answer->data, answer->size, MSG_NOSIGNAL) : 0;
  if (sent < 0)
    return (errno == EAGAIN || errno == EINTR) && clock_now() - client->last_read < READ_TIMEOUT;
  client->last_read = clock_now();
  answer->size -= (size_t)sent;
  if (answer->size) memmove(answer->data, answer->data + sent, answer->size);
  return true;
}

static bool receive(struct client *client) {
  char bytes[4096];
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
  /* With room for just one descriptor, the kernel closes any others. */
  struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof bytes},
                           .msg_iovlen = 1,
                           .msg_control = control,
                           .msg_controllen = CMSG_LEN(sizeof(int))};
  ssize_t size = recvmsg(client->socket, &message, MSG_CMSG_CLOEXEC);
  if (size < 0) return errno == EAGAIN || errno == EINTR;
  const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
  if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int))) {
    close_passed(client);
    memcpy(&client->passed, CMSG_DATA(header), sizeof(int));
  }
  client->last_read = clock_now();
  client->has_finished = size == 0;
  conversation_receive(&client->conversation, size ? bytes : "\n", size ? (size_t)size : 1);
  return true;
}

static bool is_owed_something(const struct client *client) {
  return client->conversation.answer.size || conversation_is_busy(&client->conversation);
}

static bool take_turn(struct client *client, bool has_news) {
  if (!is_allowed(client->user)) return false;
  if (has_news && !is_owed_something(client) && !receive(client)) return false;
  if (!conversation_step(&client->conversation) || !send_answer(client)) return false;
  return !client->has_finished || is_owed_something(client);
}

/* The last client takes its place. */
static void drop(size_t index) {
  struct client *client = clients[index];
  if (client == starter) {
    starter = NULL;
    control_stop_for_client();
  }
  close_passed(client);
  close(client->socket);
  conversation_free(&client->conversation);
  free(client);
  clients[index] = clients[--client_count];
}

static void refuse(int socket, const char *reason) {
  struct client client = {.socket = socket};
  conversation_refuse(&client.conversation, reason);
  send_answer(&client);
  conversation_free(&client.conversation);
  close(socket);
}

void clients_admit(int socket) {
  struct ucred peer;
  struct client *client;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
      !is_allowed(peer.uid)) {
    refuse(socket, "only the user of this process, or root, may connect");
  } else if (client_count == CLIENTS_MOST) {
    refuse(socket, "this process has too many clients already");
  } else if (!(client = malloc(sizeof *client))) {
    close(socket);
  } else {
    *client =
        (struct client){socket, peer.uid, -1, .conversation = {.call = call, .context = client}};
    clients[client_count++] = client;
  }
}

size_t clients_watch(struct pollfd watches[CLIENTS_MOST]) {
  for (size_t i = 0; i < client_count; i++)
    watches[i] =
        (struct pollfd){clients[i]->socket, is_owed_something(clients[i]) ? POLLOUT : POLLIN, 0};
  return client_count;
}

void clients_serve(const struct pollfd *watches) {
  for (size_t i = client_count; i-- > 0;) {
    if (take_turn(clients[i], watches[i].revents != 0)) continue;
    if (clients[i]->arena) control_detach(clients[i]->arena);
    drop(i);
  }
}

void clients_drop_all(void) {
  while (client_count) drop(0);
}

/* The parent's thread may have been half way through a change, so nothing is freed. */
void clients_after_fork(void) {
  client_count = 0;
  starter = NULL;
}
