#include "recording/remote/attachment.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"
#include "recording/remote/peer.h"
#include "recording/remote/process_tree.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TIMEOUT (3 * SECOND) /* for an answer, or for a socket that is on its way */
#define ANSWER_INTERVAL MILLISECOND
#define SOCKET_INTERVAL (20 * MILLISECOND)
#define SCAN_INTERVAL (250 * MILLISECOND)
#define LONGEST_SCAN_INTERVAL (5 * SECOND)

enum {
  SCAN_SHARE = 200
}; /* scanning a large tree takes at most one part in this many of our time */

struct contact {
  struct peer peer;
  bool needs_request; /* it has yet to be sent the latest attachment_tell */
  bool agrees;
};

struct attachment {
  pid_t root;
  int root_watch; /* a pidfd, which a reused pid cannot fool; or -1 */
  bool has_root_ended;
  char base[SOCKET_BASE_SIZE];
  int arena;
  struct buffer contacts;
  uint64_t told, polled; /* when attachment_tell and attachment_poll were last called */
  uint64_t scan_due;     /* when to scan for new processes */
  pid_t expected;        /* one that is not connected, but has the thread that listens; or 0 */
  bool awaits_socket;    /* nothing is connected, but something is likely to be soon */
  pid_t refuser;         /* since they were last told: the root if it refused, else any that did */
  vmscope_status refusal;
  char reason[320];
};

static struct contact *contact_at(const struct attachment *self, size_t index) {
  return (struct contact *)self->contacts.data + index;
}

size_t attachment_count(const struct attachment *attachment) {
  return attachment->contacts.size / sizeof(struct contact);
}

static bool is_connected(const struct attachment *self, pid_t pid) {
  for (size_t i = 0; i < attachment_count(self); i++)
    if (contact_at(self, i)->peer.pid == pid) return true;
  return false;
}

bool attachment_has_root(const struct attachment *attachment) {
  return is_connected(attachment, attachment->root);
}

static vmscope_status check_process(int64_t pid) {
  struct process_facts facts;
  if (pid <= 0 || pid > INT32_MAX)
    return error_set(VMSCOPE_INVALID, "%" PRId64 " is not a process id", pid);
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
  made.root_watch = (int)syscall(SYS_pidfd_open, made.root, 0);
  **attachment = made;
  return VMSCOPE_OK;
}

/* ---- Finding processes ---- */

static bool has_root_ended(const struct attachment *self) {
  if (self->root_watch >= 0) return poll(&(struct pollfd){self->root_watch, POLLIN, 0}, 1, 0) > 0;
  return !process_is_alive(self->root);
}

static void try_to_connect(struct attachment *self, pid_t pid) {
  struct contact contact = {.needs_request = true};
  if (is_connected(self, pid)) return;
  if (!peer_connect(&contact.peer, self->base, pid)) {
    if (!attachment_count(self) && !self->expected && process_has_listener(pid))
      self->expected = pid;
  } else if (buffer_reserve(&self->contacts, sizeof contact)) {
    buffer_add(&self->contacts, &contact, sizeof contact);
  } else {
    peer_close(&contact.peer);
  }
}

static void scan_processes(struct attachment *self) {
  uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
  struct process_tree tree = {0};
  self->has_root_ended = self->has_root_ended || has_root_ended(self);
  if (!self->has_root_ended) process_tree_add(&tree, self->root);
  for (size_t i = 0; i < attachment_count(self); i++)
    process_tree_add(&tree, contact_at(self, i)->peer.pid);
  self->expected = 0;
  for (size_t i = 0; i < tree.pids.size / sizeof(pid_t); i++)
    try_to_connect(self, ((pid_t *)tree.pids.data)[i]);
  process_tree_free(&tree);

  self->awaits_socket = !attachment_count(self) && clock_now() < self->told + TIMEOUT &&
                        !self->has_root_ended && (self->expected || process_is_young(self->root));
  uint64_t delay = SCAN_SHARE * (clock_read(CLOCK_THREAD_CPUTIME_ID) - before);
  delay = delay < SCAN_INTERVAL           ? SCAN_INTERVAL
          : delay > LONGEST_SCAN_INTERVAL ? LONGEST_SCAN_INTERVAL
                                          : delay;
  self->scan_due = clock_now() + (self->awaits_socket ? SOCKET_INTERVAL : delay);
}

/* ---- Requests and answers ---- */

/* Returns false if it has gone. */
static bool exchange(struct attachment *self, struct contact *contact) {
  vmscope_status refusal = VMSCOPE_OK;
  enum peer_answer answer = peer_read(&contact->peer, &refusal);
  if (answer == PEER_GONE) return false;
  if (answer != PEER_SILENT) contact->agrees = answer == PEER_AGREES && !contact->needs_request;
  if (answer == PEER_REFUSES && self->refuser != self->root) {
    self->refuser = contact->peer.pid;
    self->refusal = refusal;
    (void)snprintf(self->reason, sizeof self->reason, "%s", vmscope_error());
  }
  if (contact->needs_request && !contact->peer.asked) {
    peer_ask(&contact->peer, self->arena);
    contact->needs_request = false;
  }
  return true;
}

static void exchange_with_all(struct attachment *self) {
  for (size_t i = attachment_count(self); i-- > 0;) {
    struct contact *contact = contact_at(self, i);
    if (exchange(self, contact)) continue;
    /* It may only have changed user, or called exec. */
    if (self->scan_due > self->polled + SOCKET_INTERVAL)
      self->scan_due = self->polled + SOCKET_INTERVAL;
    peer_close(&contact->peer);
    *contact = *contact_at(self, attachment_count(self) - 1);
    self->contacts.size -= sizeof *contact;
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
    contact_at(attachment, i)->needs_request = true;
    contact_at(attachment, i)->agrees = false;
  }
  attachment_poll(attachment);
}

static bool awaits_answer(const struct attachment *self) {
  for (size_t i = 0; i < attachment_count(self); i++) {
    uint64_t asked = contact_at(self, i)->peer.asked;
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
  if (!process_shares_our_pids(self->expected))
    return error_set(
        VMSCOPE_SYSTEM,
        "process %d is in a container; run vmscope in there, with the pid that it has there",
        self->expected);
  socket_address(self->base, facts.user, self->expected, &address);
  return error_set(VMSCOPE_SYSTEM,
                   "process %d listens, but not at %s. If it has " SOCKET_VARIABLE
                   " set, set that here too; otherwise it could not make its socket",
                   self->expected, address.sun_path);
}

vmscope_status attachment_outcome(const struct attachment *attachment) {
  bool has_agreed = false;
  for (size_t i = 0; i < attachment_count(attachment); i++)
    has_agreed |= contact_at(attachment, i)->agrees;
  if (has_agreed && attachment->refuser != attachment->root) return VMSCOPE_OK;
  if (attachment->refuser && attachment->refusal == VMSCOPE_INVALID)
    return error_set(VMSCOPE_INVALID, "%s", attachment->reason);
  if (attachment->refuser)
    return error_set(attachment->refusal, "process %d refuses: %s", attachment->refuser,
                     attachment->reason);
  if (!attachment_count(attachment)) return explain_absence(attachment);
  return error_set(VMSCOPE_SYSTEM, "process %d does not answer; is it stopped?",
                   contact_at(attachment, 0)->peer.pid);
}

vmscope_status attachment_describe(const struct attachment *attachment, struct builder *builder) {
  vmscope_status status = VMSCOPE_OK;
  if (attachment->refuser)
    status =
        builder_set_note(builder, "refused", "Not every process was sampled: %d refused, as %s.",
                         attachment->refuser, attachment->reason);
  for (size_t i = 0; i < attachment_count(attachment) && !status; i++) {
    const struct peer *peer = &contact_at(attachment, i)->peer;
    if (peer->asked && attachment->polled >= peer->asked + TIMEOUT)
      return builder_set_note(builder, "silent",
                              "Process %d did not answer, and its samples may be missing.",
                              peer->pid);
  }
  return status;
}

void attachment_destroy(struct attachment *attachment) {
  if (!attachment) return;
  for (size_t i = 0; i < attachment_count(attachment); i++)
    peer_close(&contact_at(attachment, i)->peer);
  if (attachment->root_watch >= 0) close(attachment->root_watch);
  buffer_free(&attachment->contacts);
  free(attachment);
}
