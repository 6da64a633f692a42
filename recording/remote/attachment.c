#include "recording/remote/attachment.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/base/socket_path.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define TIMEOUT (3 * SECOND) /* for an answer, or for a socket that is on its way */
#define ANSWER_INTERVAL MILLISECOND
#define SOCKET_INTERVAL (20 * MILLISECOND)
#define SCAN_INTERVAL (250 * MILLISECOND)
#define LONGEST_SCAN_INTERVAL (5 * SECOND)
#define YOUTH (500 * MILLISECOND)

enum {
  SCAN_SHARE = 200, /* scanning a large tree takes at most one part in this many of our time */
  ANSWER_MOST = 16 << 10,
  INVALID_PARAMETERS = -32602 /* the error code of JSON-RPC */
};

/* Our end of one process's socket. It has one request out at most. */
struct peer {
  pid_t pid;
  int socket;
  uint64_t asked; /* when the request that is out was sent, or 0 */
  struct buffer received;
  bool needs_request; /* it has yet to be sent the latest attachment_tell */
  bool agrees;
};

struct attachment {
  pid_t root;
  int root_watch; /* a pidfd, which a reused pid cannot fool; or -1 */
  bool has_root_ended;
  char base[SOCKET_BASE_SIZE];
  int arena;
  struct buffer peers;
  uint64_t told, polled; /* when attachment_tell and attachment_poll were last called */
  uint64_t scan_due;     /* when to scan for new processes */
  pid_t expected;        /* one that is not connected, but has the thread that listens; or 0 */
  bool awaits_socket;    /* nothing is connected, but something is likely to be soon */
  pid_t refuser;         /* since they were last told: the root if it refused, else any that did */
  vmscope_status refusal;
  char reason[320];
};

static struct peer *peer_at(const struct attachment *self, size_t index) {
  return (struct peer *)self->peers.data + index;
}

size_t attachment_count(const struct attachment *attachment) {
  return attachment->peers.size / sizeof(struct peer);
}

static bool is_connected(const struct attachment *self, pid_t pid) {
  for (size_t i = 0; i < attachment_count(self); i++)
    if (peer_at(self, i)->pid == pid) return true;
  return false;
}

bool attachment_has_root(const struct attachment *attachment) {
  return is_connected(attachment, attachment->root);
}

static vmscope_status check_process(int64_t pid) {
  struct process_facts facts;
  if (pid <= 0 || pid > INT32_MAX)
    return error_set(VMSCOPE_INVALID, "%" PRId64 " is not a process id", pid);
  if (!process_ids_are_ours())
    return error_set(VMSCOPE_SYSTEM,
                     "/proc is not that of this pid namespace, so process %" PRId64
                     " cannot be found in it. Mount one that is, as unshare --mount-proc does",
                     pid);
  if (!process_facts_read((pid_t)pid, &facts) || !process_is_alive((pid_t)pid))
    return error_set(VMSCOPE_NOT_FOUND, "there is no process %" PRId64, pid);
  if (facts.group != pid)
    return error_set(VMSCOPE_INVALID, "%" PRId64 " is a thread; its process is %d", pid,
                     facts.group);
  if (pid == getpid())
    return error_set(VMSCOPE_INVALID,
                     "%" PRId64 " is this process, which samples itself with start", pid);
  if (geteuid() != 0 && facts.user != geteuid())
    return error_set(VMSCOPE_SYSTEM,
                     "process %" PRId64 " belongs to user %u; only that user, or root, may attach",
                     pid, facts.user);
  return VMSCOPE_OK;
}

vmscope_status attachment_create(int64_t pid, struct attachment **attachment) {
  struct attachment made = {.root = (pid_t)pid, .arena = -1};
  vmscope_status status = check_process(pid);
  if (!status) status = socket_base_find(made.base);
  if (status) return status;
  *attachment = malloc(sizeof made);
  if (!*attachment) return error_no_memory();
  sandbox_learn(NULL);
  made.root_watch = (int)SANDBOX_CALL(pidfd_open, made.root, 0);
  **attachment = made;
  return VMSCOPE_OK;
}

/* ---- Finding processes ---- */

/* This process, and what it has started, is never in it. */
struct process_tree {
  struct buffer pids; /* pid_t; parents come before their children */
  struct map seen;
};

struct thread_search {
  pid_t pid;
  struct process_tree *tree; /* gets the children of its threads */
  bool has_listener;
};

static void add_process(void *context, pid_t pid) {
  struct process_tree *tree = context;
  if (pid > 0 && pid != getpid() && !map_get(&tree->seen, (uint64_t)pid) &&
      map_put(&tree->seen, (uint64_t)pid, true))
    buffer_add(&tree->pids, &pid, sizeof pid);
}

static void add_children(void *context, pid_t tid) {
  const struct thread_search *search = context;
  process_each_child(search->pid, tid, add_process, search->tree);
}

/* Adds a process and its descendants. It reads a file for each of their threads. */
static void add_tree(struct process_tree *tree, pid_t pid) {
  size_t next = tree->pids.size / sizeof pid;
  add_process(tree, pid);
  for (; next < tree->pids.size / sizeof pid; next++) {
    struct thread_search search = {((pid_t *)tree->pids.data)[next], .tree = tree};
    process_each_thread(search.pid, add_children, &search);
  }
}

static void check_name(void *context, pid_t tid) {
  struct thread_search *search = context;
  char name[32];
  if (!search->has_listener && process_read_file(search->pid, tid, "comm", name, sizeof name))
    search->has_listener = strcmp(name, LISTENER_NAME "\n") == 0;
}

/* Whether it has the thread that listens, which may not have made its socket yet. */
static bool has_listener(pid_t pid) {
  struct thread_search search = {.pid = pid};
  process_each_thread(pid, check_name, &search);
  return search.has_listener;
}

/* Whether it began so recently that it may not have loaded the recorder yet. */
static bool is_young(pid_t pid) {
  struct process_stat stat;
  return process_stat_read(pid, &stat) && clock_read(CLOCK_BOOTTIME) < stat.started_after + YOUTH;
}

static bool has_root_ended(const struct attachment *self) {
  if (self->root_watch >= 0) return poll(&(struct pollfd){self->root_watch, POLLIN, 0}, 1, 0) > 0;
  return !process_is_alive(self->root);
}

/* Returns -1 unless that very process is at the other end. */
static int connect_under(const char *base, const struct process_facts *facts, pid_t pid) {
  struct sockaddr_un address;
  int socket = socket_address(base, facts->user, facts->ids[facts->depth], &address)
                   ? socket_connect(&address)
                   : -1;
  struct ucred other;
  if (socket < 0 ||
      (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) == 0 &&
       other.pid == pid))
    return socket;
  close(socket);
  return -1;
}

/* A service may have a /tmp of its own. */
static int connect_to(const char *base, pid_t pid) {
  struct process_facts facts;
  if (!process_facts_read(pid, &facts)) return -1;
  char its_base[SOCKET_BASE_SIZE + 32];
  (void)snprintf(its_base, sizeof its_base, "/proc/%d/root%s", pid, base);
  int socket = connect_under(base, &facts, pid);
  return socket >= 0 ? socket : connect_under(its_base, &facts, pid);
}

static void try_to_connect(struct attachment *self, pid_t pid) {
  if (is_connected(self, pid) || !buffer_reserve(&self->peers, sizeof(struct peer))) return;
  struct peer peer = {pid, connect_to(self->base, pid), .needs_request = true};
  if (peer.socket >= 0)
    buffer_add(&self->peers, &peer, sizeof peer);
  else if (!attachment_count(self) && !self->expected && has_listener(pid))
    self->expected = pid;
}

static void scan_processes(struct attachment *self) {
  uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
  struct process_tree tree = {0};
  self->has_root_ended = self->has_root_ended || has_root_ended(self);
  if (!self->has_root_ended) add_tree(&tree, self->root);
  for (size_t i = 0; i < attachment_count(self); i++) add_tree(&tree, peer_at(self, i)->pid);
  self->expected = 0;
  for (EACH_ITEM(pid_t, pid, tree.pids)) try_to_connect(self, *pid);
  /* A child that was forked just before its parent was told has no socket yet. */
  bool may_lack_one =
      attachment_count(self) < tree.pids.size / sizeof(pid_t) && clock_now() < self->told + YOUTH;
  buffer_free(&tree.pids);
  map_free(&tree.seen);

  self->awaits_socket = !attachment_count(self) && clock_now() < self->told + TIMEOUT &&
                        !self->has_root_ended && (self->expected || is_young(self->root));
  uint64_t delay = SCAN_SHARE * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before);
  delay = MIN(MAX(delay, SCAN_INTERVAL), LONGEST_SCAN_INTERVAL);
  self->scan_due = clock_now() + (self->awaits_socket || may_lack_one ? SOCKET_INTERVAL : delay);
}

/* ---- Requests and answers ---- */

/* Asks it to follow the arena in `descriptor`; with -1, only whether it will talk to us. If that
 * cannot be sent the other end has closed, which the next read shows. */
static void send_request(struct peer *peer, int descriptor) {
  char line[64];
  (void)snprintf(line, sizeof line, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\"}\n",
                 descriptor < 0 ? "status" : "attach");
  socket_send(peer->socket, line, descriptor);
  peer->asked = clock_now();
  peer->needs_request = false;
}

/* It trusts nothing in the line that was received. */
static void take_answer(struct attachment *self, struct peer *peer) {
  const char *line = buffer_string(&peer->received);
  json_t *answer = json_loadb(line, strcspn(line, "\n"), 0, NULL);
  bool agrees = json_object_get(answer, "result") != NULL;
  if (!agrees && self->refuser != self->root) {
    const json_t *error = json_object_get(answer, "error");
    const char *message = json_string_value(json_object_get(error, "message"));
    bool is_our_fault = json_integer_value(json_object_get(error, "code")) == INVALID_PARAMETERS;
    self->refuser = peer->pid;
    self->refusal = is_our_fault ? VMSCOPE_INVALID : VMSCOPE_SYSTEM;
    (void)snprintf(self->reason, sizeof self->reason, "%.300s",
                   message ? message : "its answer makes no sense");
  }
  json_decref(answer);
  buffer_reset(&peer->received);
  peer->agrees = agrees && !peer->needs_request;
  peer->asked = 0;
}

/* Returns false if it has gone. */
static bool exchange(struct attachment *self, struct peer *peer) {
  char bytes[2048];
  ssize_t size = recv(peer->socket, bytes, sizeof bytes, 0);
  if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) return false;
  if (size > 0) {
    buffer_add(&peer->received, bytes, (size_t)size);
    if (memchr(bytes, '\n', (size_t)size) || peer->received.size >= ANSWER_MOST)
      take_answer(self, peer);
  }
  if (peer->needs_request && !peer->asked) send_request(peer, self->arena);
  return true;
}

static void close_peer(struct peer *peer) {
  close(peer->socket);
  buffer_free(&peer->received);
}

static void exchange_with_all(struct attachment *self) {
  for (size_t i = attachment_count(self); i-- > 0;) {
    struct peer *peer = peer_at(self, i);
    if (exchange(self, peer)) continue;
    /* It may only have changed user, or called exec. */
    self->scan_due = MIN(self->scan_due, self->polled + SOCKET_INTERVAL);
    close_peer(peer);
    *peer = *peer_at(self, attachment_count(self) - 1);
    self->peers.size -= sizeof *peer;
  }
}

void attachment_poll(struct attachment *attachment) {
  attachment->polled = clock_now();
  exchange_with_all(attachment);
  if (attachment->polled < attachment->scan_due) return;
  size_t known = attachment_count(attachment);
  scan_processes(attachment);
  if (attachment_count(attachment) > known) exchange_with_all(attachment);
}

void attachment_tell(struct attachment *attachment, int descriptor) {
  attachment->arena = descriptor;
  attachment->told = clock_now();
  attachment->scan_due = 0;
  attachment->refuser = 0;
  for (size_t i = 0; i < attachment_count(attachment); i++) {
    peer_at(attachment, i)->needs_request = true;
    peer_at(attachment, i)->agrees = false;
  }
  attachment_poll(attachment);
}

static bool awaits_answer(const struct attachment *self) {
  for (size_t i = 0; i < attachment_count(self); i++) {
    uint64_t asked = peer_at(self, i)->asked;
    if (asked && self->polled < asked + TIMEOUT) return true;
  }
  return false;
}

uint64_t attachment_due(const struct attachment *attachment) {
  return awaits_answer(attachment) ? attachment->polled + ANSWER_INTERVAL : attachment->scan_due;
}

/* A busy server keeps starting processes, so the wait for their answers has a limit. */
bool attachment_is_waiting(const struct attachment *attachment) {
  return attachment->polled < attachment->told + TIMEOUT &&
         (attachment->awaits_socket || awaits_answer(attachment));
}

bool attachment_has_ended(const struct attachment *attachment) {
  return attachment->has_root_ended && !attachment_count(attachment);
}

/* ---- Outcomes ---- */

static vmscope_status explain_absence(const struct attachment *self) {
  struct process_facts facts;
  struct sockaddr_un address;
  if (self->has_root_ended) return error_set(VMSCOPE_SYSTEM, "process %d has ended", self->root);
  if (!self->expected || !process_facts_read(self->expected, &facts))
    return error_set(VMSCOPE_NOT_FOUND,
                     "process %d does not listen for vmscope. Start it with 'vmscope run --paused "
                     "--listen -- COMMAND', or have it call vmscope's listen()",
                     self->root);
  socket_address(self->base, facts.user, facts.ids[facts.depth], &address);
  return error_set(VMSCOPE_SYSTEM,
                   "process %d listens, but not at %s. If it has " SOCKET_VARIABLE
                   " set, set that here too; otherwise it could not make its socket",
                   self->expected, address.sun_path);
}

vmscope_status attachment_outcome(const struct attachment *attachment) {
  bool has_agreed = false;
  for (size_t i = 0; i < attachment_count(attachment); i++)
    has_agreed |= peer_at(attachment, i)->agrees;
  if (has_agreed && attachment->refuser != attachment->root) return VMSCOPE_OK;
  if (attachment->refuser && attachment->refusal == VMSCOPE_INVALID)
    return error_set(VMSCOPE_INVALID, "%s", attachment->reason);
  if (attachment->refuser)
    return error_set(attachment->refusal, "process %d refuses: %s", attachment->refuser,
                     attachment->reason);
  if (!attachment_count(attachment)) return explain_absence(attachment);
  return error_set(VMSCOPE_SYSTEM, "process %d does not answer; is it stopped?",
                   peer_at(attachment, 0)->pid);
}

vmscope_status attachment_describe(const struct attachment *attachment, struct builder *builder) {
  vmscope_status status = VMSCOPE_OK;
  if (attachment->refuser)
    status =
        builder_set_note(builder, "refused", "Not every process was sampled: %d refused, as %s.",
                         attachment->refuser, attachment->reason);
  for (size_t i = 0; i < attachment_count(attachment) && !status; i++) {
    const struct peer *peer = peer_at(attachment, i);
    if (peer->asked && attachment->polled >= peer->asked + TIMEOUT)
      return builder_set_note(builder, "silent",
                              "Process %d did not answer, and its samples may be missing.",
                              peer->pid);
  }
  return status;
}

void attachment_destroy(struct attachment *attachment) {
  if (!attachment) return;
  for (size_t i = 0; i < attachment_count(attachment); i++) close_peer(peer_at(attachment, i));
  if (attachment->root_watch >= 0) close(attachment->root_watch);
  buffer_free(&attachment->peers);
  free(attachment);
}
