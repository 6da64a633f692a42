#include "vm-plugin/control/recordings.h"

#include <stdlib.h>
#include <unistd.h>

static struct recording first_own;
static struct recording *own = &first_own; /* and after it the spies, oldest first */

#define FOR_RECORDINGS(at) for (struct recording * (at) = own; (at); (at) = (at)->next)

struct recording *recordings_own(void) {
  return own;
}

struct recording *recordings_current(void) {
  FOR_RECORDINGS(recording) if (recording->is_kept || recording->demand.is_on) return recording;
  return own;
}

const struct options *recordings_options(void) {
  static struct options joint;
  bool is_any_on = false;
  FOR_RECORDINGS(recording) {
    const struct options *options = &recording->demand.options;
    if (!recording->demand.is_on) continue;
    if (!is_any_on) joint = *options;
    is_any_on = true;
    if (joint.rate < options->rate) joint.rate = options->rate;
    joint.mode = options->mode;
    joint.exact_lines |= options->exact_lines;
    joint.attached &= options->attached;
  }
  return is_any_on ? &joint : NULL;
}

void recordings_switch(void) {
  FOR_RECORDINGS(recording) local_switch(&recording->stream, recording->demand.is_on);
}

static struct recording **link_to(const struct recording *recording) {
  struct recording **link = &own;
  while (*link != recording) link = &(*link)->next;
  return link;
}

struct recording *recordings_add_spy(void) {
  static int64_t last_handle;
  if (!own->is_kept) local_close(&own->stream);
  struct recording *spy = calloc(1, sizeof *spy);
  if (spy) *spy = (struct recording){.spy = ++last_handle, .thread = gettid()};
  *link_to(NULL) = spy;
  return spy;
}

struct recording *recordings_find_spy(int64_t spy) {
  FOR_RECORDINGS(recording) if (spy && recording->spy == spy) return recording;
  return NULL;
}

void recordings_remove_spy(struct recording *spy) {
  *link_to(spy) = spy->next;
  struct recording *unwanted = spy;
  if (!own->is_kept && spy->stream.is_open && !recordings_options()) {
    unwanted = own;
    spy->next = own->next;
    own = spy;
  }
  local_close(&unwanted->stream);
  if (unwanted != &first_own) free(unwanted);
}

bool recordings_after_fork(pid_t old_tid) {
  bool has_changed = false;
  FOR_RECORDINGS(recording) {
    bool is_orphan = recording->spy && recording->thread != old_tid;
    if (is_orphan) recording->demand.is_on = false;
    if (is_orphan) local_close(&recording->stream);
    has_changed |= is_orphan;
    recording->thread = gettid();
  }
  return has_changed;
}
