#include "vm-plugin/control/listener.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/base/socket_path.h"
#include "vm-plugin/control/control.h"
#include "vm-plugin/control/conversation.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/accounts.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The clients ---- */

/* Those who are connected to the socket. Only for the listener thread, and nothing here waits. */

enum { CLIENTS_MOST = 16 };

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
  int passed;
  ssize_t size = socket_receive(client->socket, bytes, sizeof bytes, &passed);
  if (size < 0) return errno == EAGAIN || errno == EINTR;
  if (passed >= 0) {
    close_passed(client);
    client->passed = passed;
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

/* Takes over a socket that was just accepted, or sends it away with the reason. */
static void clients_admit(int socket) {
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

/* Fills in what each waits for, and returns how many there are. */
static size_t clients_watch(struct pollfd watches[CLIENTS_MOST]) {
  for (size_t i = 0; i < client_count; i++)
    watches[i] =
        (struct pollfd){clients[i]->socket, is_owed_something(clients[i]) ? POLLOUT : POLLIN, 0};
  return client_count;
}

/* Gives each a turn, after a poll of those watches, and drops those that have gone. */
static void clients_serve(const struct pollfd *watches) {
  for (size_t i = client_count; i-- > 0;) {
    if (take_turn(clients[i], watches[i].revents != 0)) continue;
    if (clients[i]->arena) control_detach(clients[i]->arena);
    drop(i);
  }
}

/* The thread is about to end. A recording into an arena goes on: its client will connect again. */
static void clients_drop_all(void) {
  while (client_count) drop(0);
}

/* The sockets are not in a forked child.
 * The parent's thread may have been half way through a change, so nothing is freed. */
static void clients_after_fork(void) {
  client_count = 0;
  starter = NULL;
}

/* ---- The listener ---- */

#define START_DELAY (20 * MILLISECOND) /* by then most children have called exec, or setuid */
#define IDLE_TIMEOUT (2 * SECOND)
#define ATTACHED_TIMEOUT (100 * MILLISECOND)
#define LONGEST_REST (100 * MILLISECOND)

enum state { STATE_CLOSED, STATE_OPEN, STATE_FAILED };

static void run(void);

static pthread_mutex_t changing = PTHREAD_MUTEX_INITIALIZER; /* comes before all other locks */
static struct own_thread thread = {.name = LISTENER_NAME, .run = run, .polls = true};
static _Atomic pid_t owner; /* this process, if it listens */
static bool is_running;
static unsigned suspensions;
static uint64_t opens_at;
static char base[SOCKET_BASE_SIZE]; /* kept, since a server may clear its environment */
static _Atomic bool is_awaited;     /* a caller will be told of a failure */
static _Atomic bool is_exiting;

/* Written by the thread. */
static _Atomic enum state state;
static char failure[512];
static struct sockaddr_un address;
static int listening = -1; /* the listening socket */
static struct stat socket_file;

/* ---- The socket ---- */

static bool socket_is_in_place(void) {
  struct stat file;
  return listening >= 0 && lstat(address.sun_path, &file) == 0 &&
         file.st_ino == socket_file.st_ino && file.st_dev == socket_file.st_dev;
}

static void close_socket(void) {
  state = STATE_CLOSED;
  if (socket_is_in_place()) unlink(address.sun_path);
  if (listening >= 0) close(listening);
  listening = -1;
}

static vmscope_status open_socket(void) {
  if (sandbox_refuses(SYS_socket))
    return error_set(VMSCOPE_SYSTEM,
                     "cannot listen: a seccomp filter could kill the process for using a socket");
  if (!thread.has_own_descriptors)
    return error_set(VMSCOPE_SYSTEM, "listening needs the system call close_range, and glibc");
  vmscope_status status = socket_folder_prepare(base);
  if (status) return status;
  socket_address(base, geteuid(), getpid(), &address);
  socket_remove_if_dead(&address);
  listening = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (listening >= 0 && bind(listening, (const struct sockaddr *)&address, sizeof address) == 0 &&
      listen(listening, 4 * CLIENTS_MOST) == 0 && chmod(address.sun_path, S_IRUSR | S_IWUSR) == 0 &&
      lstat(address.sun_path, &socket_file) == 0)
    return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "cannot listen on %s: %s", address.sun_path, strerror(errno));
}

/* The program may have changed user or root, or /tmp may have been cleaned. */
static void keep_listening(void) {
  if (is_exiting || (socket_is_in_place() && socket_file.st_uid == geteuid())) return;
  bool had_failed = state == STATE_FAILED;
  close_socket();
  if (open_socket() == VMSCOPE_OK) {
    if (had_failed) report_note("listen", "");
    state = STATE_OPEN;
    socket_folder_sweep(base);
    return;
  }
  (void)snprintf(failure, sizeof failure, "%s", vmscope_error());
  if (!had_failed && !is_awaited) report_note("listen", failure);
  close_socket();
  state = STATE_FAILED;
}

/* ---- The thread ---- */

static void leave_if_alone(void) {
  struct process_facts facts;
  if (process_facts_read(0, &facts)) own_thread_leave_if_alone(&thread, facts.threads);
}

/* Returns false if the system refuses, as it does when descriptors have run out. */
static bool serve(const struct pollfd *socket_watch, const struct pollfd *watches) {
  accounts_exclude(true);
  clients_serve(watches);
  int socket =
      socket_watch->revents ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
  if (socket >= 0) clients_admit(socket);
  accounts_exclude(false);
  return socket >= 0 || !socket_watch->revents;
}

static void run(void) {
  listening = -1;
  uint64_t check_due = 0;
  for (uint64_t rest_until = opens_at; own_thread_sleep(&thread, rest_until);) {
    if (clock_now() < rest_until) continue;
    if (clock_now() >= check_due) {
      keep_listening();
      if (check_due) leave_if_alone();
      check_due = clock_now() + IDLE_TIMEOUT / 2;
    }
    struct pollfd watches[1 + CLIENTS_MOST] = {{listening, POLLIN, 0}};
    uint64_t timeout = control_follow_client() ? ATTACHED_TIMEOUT : IDLE_TIMEOUT;
    int ready = own_thread_poll(&thread, watches, 1 + clients_watch(watches + 1), timeout);
    bool is_interrupted = ready < 0 && errno == EINTR; /* as it is when the program changes user */
    if (is_interrupted) check_due = 0;
    /* However much the clients ask, they get about a quarter of a CPU, and leave the locks free. */
    uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool is_well = ready >= 0 && serve(watches, watches + 1);
    uint64_t rest = 3 * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before);
    if (!is_well) rest = is_interrupted ? START_DELAY : LONGEST_REST;
    rest_until = clock_now() + (rest < LONGEST_REST ? rest : LONGEST_REST);
  }
  close_socket();
  clients_drop_all();
}

/* ---- Starting and stopping ---- */

static int cancel_state; /* of the thread that holds `changing` */

static void begin_change(void) {
  int before;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before);
  pthread_mutex_lock(&changing);
  cancel_state = before;
}

static void end_change(void) {
  int before = cancel_state;
  pthread_mutex_unlock(&changing);
  pthread_setcancelstate(before, NULL);
}

static vmscope_status begin(uint64_t delay) {
  opens_at = clock_now() + delay;
  state = STATE_CLOSED;
  vmscope_status status = own_thread_start(&thread);
  is_running = !status;
  return status;
}

static void end(void) {
  if (!is_running) return;
  own_thread_stop(&thread, false);
  own_thread_await_gone(&thread);
  is_running = false;
}

static void begin_again(void) {
  if (begin(START_DELAY)) report_note("listen", vmscope_error());
}

static vmscope_status start(bool at_once) {
  if (owner && (state == STATE_OPEN || suspensions)) return VMSCOPE_OK;
  end();
  vmscope_status status = owner ? VMSCOPE_OK : socket_base_find(base);
  is_awaited = at_once;
  if (!status) status = begin(at_once ? 0 : START_DELAY);
  while (!status && at_once && state == STATE_CLOSED && !is_exiting) usleep(100);
  if (!status && state == STATE_FAILED && at_once) {
    end();
    status = error_set(VMSCOPE_SYSTEM, "%s", failure);
  }
  is_awaited = false;
  owner = status ? 0 : getpid();
  return status;
}

vmscope_status listener_start(bool at_once) {
  if (owner && !listener_is_on())
    return error_set(VMSCOPE_SYSTEM, "this process was not made by fork(), so it cannot listen");
  begin_change();
  vmscope_status status = start(at_once);
  end_change();
  return status;
}

bool listener_is_on(void) { return owner && !sandbox_keeps_us_out() && owner == getpid(); }

void listener_suspend(void) {
  if (!listener_is_on()) return;
  begin_change();
  suspensions++;
  end();
  end_change();
}

void listener_resume(void) {
  if (!listener_is_on()) return;
  begin_change();
  if (suspensions && --suspensions == 0) begin_again();
  end_change();
}

void listener_before_fork(void) { pthread_mutex_lock(&changing); }

void listener_after_fork(bool is_child) {
  if (is_child && owner) {
    owner = getpid();
    suspensions = 0;
    clients_after_fork();
    begin_again();
  }
  pthread_mutex_unlock(&changing);
}

void listener_at_exit(void) {
  if (!listener_is_on()) return;
  is_exiting = true;
  if (state == STATE_OPEN) unlink(address.sun_path);
}
