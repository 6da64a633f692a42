#include "protocol/primitives/connection.h"

#include "analysis/profile/builder.h"
#include "analysis/profile/profile.h"
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/stream/options.h"
#include "protocol/stream/status.h"
#include "recording/collector/collector.h"
#include "recording/remote/attachment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define ALL_TIME (UINT64_C(1) << 62)

enum stage { STAGE_IDLE, STAGE_ASKED, STAGE_WAITING, STAGE_DONE };

struct connection {
  struct connection *next;
  int64_t handle, pid;
  struct attachment *attachment; /* NULL before it is made and after it has ended */
  struct collector *collector;   /* NULL before the first start, and after a failure */
  uint64_t window;
  bool is_sampling;
  char options[ARENA_OPTIONS_SIZE]; /* of the last start that was accepted */

  enum stage stage;
  enum request request;
  char request_options[ARENA_OPTIONS_SIZE];
  vmscope_status outcome; /* a failure between requests waits here for the next */
  char message[512];
};

static struct connection *connections;
static int64_t last_handle;

static vmscope_status find(int64_t handle, struct connection **found) {
  for (*found = connections; *found; *found = (*found)->next)
    if ((*found)->handle == handle) return VMSCOPE_OK;
  return error_set(
      VMSCOPE_NOT_FOUND,
      "no connection has the handle %" PRId64 "; was it closed, or made before a fork?", handle);
}

/* ---- On the connections' thread ---- */

static void tell(struct connection *self) {
  attachment_tell(self->attachment,
                  self->collector ? collector_arena_descriptor(self->collector) : -1);
}

static void drop_collector(struct connection *self) {
  collector_destroy(self->collector);
  self->collector = NULL;
}

/* The processes leave an arena that is finished, and begin afresh in the new one. */
static vmscope_status renew_collector(struct connection *self, const char *options,
                                      uint64_t window) {
  struct collector_options wanted = {options, !self->is_sampling, ARENA_RING_SPACE, window};
  struct collector *collector;
  vmscope_status status = collector_create(NULL, &wanted, &collector);
  if (status) return status;
  drop_collector(self);
  self->collector = collector;
  self->window = window;
  return VMSCOPE_OK;
}

static vmscope_status start(struct connection *self) {
  struct options options = OPTIONS_DEFAULT;
  vmscope_status status = options_apply(&options, self->request_options, true);
  if (status) return status;
  uint64_t window = options.last > 0 ? (uint64_t)(options.last * (double)SECOND) : ALL_TIME;
  if (!self->collector || options.fresh || window != self->window)
    status = renew_collector(self, self->request_options, window);
  if (!status) status = collector_set_options(self->collector, self->request_options, false);
  if (status) return status;
  memcpy(self->options, self->request_options, sizeof self->options);
  self->is_sampling = true;
  return VMSCOPE_OK;
}

static vmscope_status stop(struct connection *self) {
  self->is_sampling = false;
  return self->collector ? collector_set_options(self->collector, self->options, true) : VMSCOPE_OK;
}

static vmscope_status begin_request(struct connection *self) {
  vmscope_status status = VMSCOPE_OK;
  switch (self->request) {
  case REQUEST_CONNECT: status = attachment_create(self->pid, &self->attachment); break;
  case REQUEST_START: status = start(self); break;
  case REQUEST_STOP:
  case REQUEST_DISCONNECT: status = stop(self); break;
  case REQUEST_CLEAR:
    if (self->collector) status = renew_collector(self, self->options, self->window);
    break;
  case REQUEST_LOOK: return VMSCOPE_OK;
  case REQUEST_CATCH_UP: break;
  }
  if (!status) tell(self);
  return status;
}

static void keep_outcome(struct connection *self, vmscope_status status) {
  if (!status || self->outcome) return;
  self->outcome = status;
  (void)snprintf(self->message, sizeof self->message, "%s", vmscope_error());
}

static bool is_last_request(const struct connection *self) {
  return self->request == REQUEST_DISCONNECT || (self->request == REQUEST_CONNECT && self->outcome);
}

static void collect(struct connection *self) {
  vmscope_status status = self->collector ? collector_poll(self->collector) : VMSCOPE_OK;
  if (!status) return;
  keep_outcome(self, status);
  self->is_sampling = false;
  drop_collector(self);
  tell(self);
}

/* The samples outlive the processes, so only a request that needs those fails without them. */
static void end_request(struct connection *self, bool has_begun) {
  bool needs_processes = self->request == REQUEST_CONNECT || self->request == REQUEST_START;
  vmscope_status status =
      has_begun && needs_processes ? attachment_outcome(self->attachment) : VMSCOPE_OK;
  keep_outcome(self, status);
  if (status) stop(self);
  collect(self);
  if (is_last_request(self)) {
    drop_collector(self);
    attachment_destroy(self->attachment);
    self->attachment = NULL;
  }
  self->stage = STAGE_DONE;
}

static uint64_t work_on(struct connection *self) {
  if (self->stage == STAGE_ASKED) {
    self->stage = STAGE_WAITING;
    vmscope_status status = begin_request(self);
    keep_outcome(self, status);
    if (status || self->request == REQUEST_LOOK) end_request(self, false);
  }
  if (!self->attachment) return UINT64_MAX;
  if (clock_now() >= attachment_due(self->attachment)) attachment_poll(self->attachment);
  if (self->stage == STAGE_WAITING && !attachment_is_waiting(self->attachment))
    end_request(self, true);
  if (!self->attachment) return UINT64_MAX;
  if (self->collector && clock_now() >= collector_due(self->collector)) collect(self);
  uint64_t due = attachment_due(self->attachment);
  return self->collector ? MIN(due, collector_due(self->collector)) : due;
}

static uint64_t work(void) {
  uint64_t earliest = UINT64_MAX;
  for (struct connection *connection = connections; connection; connection = connection->next) {
    uint64_t due = work_on(connection);
    if (due < earliest) earliest = due;
  }
  return earliest;
}

/* ---- On any thread ---- */

static vmscope_status create(int64_t pid, int64_t *handle) {
  struct connection *connection = malloc(sizeof *connection);
  if (!connection) return error_no_memory();
  *connection = (struct connection){.next = connections, .handle = ++last_handle, .pid = pid};
  connections = connection;
  *handle = connection->handle;
  return VMSCOPE_OK;
}

static vmscope_status ask(int64_t handle, enum request what, const char *options, bool *is_taken) {
  struct connection *self;
  vmscope_status status = find(handle, &self);
  if (status || self->stage != STAGE_IDLE) return status;
  if (strlen(options) >= sizeof self->request_options)
    return error_set(VMSCOPE_INVALID, "the options are longer than %d bytes", ARENA_OPTIONS_SIZE);
  (void)snprintf(self->request_options, sizeof self->request_options, "%s", options);
  self->request = what;
  self->stage = STAGE_ASKED;
  *is_taken = true;
  return VMSCOPE_OK;
}

static vmscope_status take_outcome(int64_t handle, bool *is_done) {
  struct connection *self;
  vmscope_status status = find(handle, &self);
  if (status || self->stage != STAGE_DONE) return status;
  *is_done = true;
  if (self->outcome) status = error_set(self->outcome, "%s", self->message);
  self->outcome = VMSCOPE_OK;
  self->stage = STAGE_IDLE;
  if (self->attachment) return status;
  struct connection **link = &connections;
  while (*link != self) link = &(*link)->next;
  *link = self->next;
  free(self);
  return status;
}

static vmscope_status give_status(int64_t handle, vmscope_rows **rows) {
  struct connection *self;
  vmscope_status status = find(handle, &self);
  if (status) return status;
  struct totals totals = self->collector ? collector_totals(self->collector) : (struct totals){0};
  size_t processes = attachment_count(self->attachment);
  size_t members = self->collector ? collector_process_count(self->collector) : 0;
  return status_rows(self->is_sampling && members, &totals, "processes",
                     (int64_t)(processes > members ? processes : members), rows);
}

static vmscope_status give_profile(int64_t handle, int64_t *profile) {
  struct connection *self;
  struct builder *builder = NULL;
  vmscope_status status = find(handle, &self);
  if (status) return status;
  char name[32];
  (void)snprintf(name, sizeof name, "process %" PRId64, self->pid);
  status = builder_create_in_memory(&builder);
  if (!status && self->collector) status = collector_copy(self->collector, builder);
  if (!status) status = attachment_describe(self->attachment, builder);
  if (!status) status = profile_adopt(builder, name, profile);
  builder_destroy(builder);
  return status;
}

static size_t count(void) {
  size_t counted = 0;
  for (const struct connection *at = connections; at; at = at->next) counted++;
  return counted;
}

static void forget_all(void) { connections = NULL; }

const struct connection_calls *analysis_connections(void) {
  static const struct connection_calls calls = {
      create, ask, take_outcome, work, give_status, give_profile, count, forget_all};
  return &calls;
}
