#include "vm-plugin/output/output.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "vm-plugin/output/local.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"

#include <sys/mman.h>
#include <unistd.h>

void (*output_list_libraries)(void);
void (*output_replay_code)(struct sink *sink);

/* All under LOCK_OUTPUT. */
static _Atomic bool is_put_off[SINK_COUNT]; /* to be opened by output_resume */
static bool has_claimed[SINK_LOCAL];        /* or has tried to: it is turned away only once */
static _Atomic bool has_history;
static bool has_reported;
static uint64_t local_window;
static _Atomic pid_t owner;
static bool *is_unforked; /* in a page that the kernel zeroes in any child with memory of its own */

bool output_is_ours(void) { return !owner || owner == getpid(); }

static void take_ownership(void) {
  owner = getpid();
  if (!is_unforked) {
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED && madvise(page, 1, MADV_WIPEONFORK) == 0) is_unforked = page;
  }
  if (is_unforked) *is_unforked = true;
}

bool output_has_reader(void) {
  return (!sinks[SINK_LOCAL].is_muted && has_history) ||
         (!sinks[SINK_SHARED].is_muted && shared_arena()) ||
         (!sinks[SINK_ATTACHED].is_muted && shared_arena_of(SINK_ATTACHED));
}

static void drain_if_free(void) {
  if (!try_lock(LOCK_HISTORY)) return;
  do local_drain();
  while (!sink_flush(&sinks[SINK_LOCAL]));
  unlock(LOCK_HISTORY);
}

/* Tells a new stream all that is alive. Libraries come first, since reports refer to them.
 * Most processes end without a report or a sample, and are spared the list. */
static void begin_stream(struct sink *sink) {
  take_ownership();
  struct buffer record = {0};
  process_describe(&record);
  if (!record.failed) sink_send(sink, record.data, record.size);
  buffer_free(&record);
  sink->is_open = true;
  output_epoch++;
  if (has_reported && output_list_libraries) output_list_libraries();
  reports_replay(sink);
  if (output_replay_code) output_replay_code(sink);
}

static void open_shared(enum sink_kind kind) {
  is_put_off[kind] = false;
  has_claimed[kind] = true;
  if (shared_claim(kind)) begin_stream(&sinks[kind]);
}

static bool open_local(void) {
  struct sink *sink = &sinks[SINK_LOCAL];
  bool was_open = atomic_exchange(&sink->is_open, false);
  is_put_off[SINK_LOCAL] = false;
  lock(LOCK_HISTORY);
  bool has_begun = local_begin(sink, local_window);
  unlock(LOCK_HISTORY);
  if (has_begun)
    begin_stream(sink);
  else
    sink->is_open = was_open;
  return has_begun;
}

void output_open_shared(enum sink_kind kind) {
  lock(LOCK_OUTPUT);
  if (!has_claimed[kind]) open_shared(kind);
  unlock(LOCK_OUTPUT);
}

void output_close_attached(void) {
  struct sink *sink = &sinks[SINK_ATTACHED];
  lock(LOCK_OUTPUT);
  sink->is_open = is_put_off[SINK_ATTACHED] = has_claimed[SINK_ATTACHED] = false;
  sink_drop_backlog(sink);
  shared_release_client();
  unlock(LOCK_OUTPUT);
}

vmscope_status output_open_local(uint64_t window, bool afresh) {
  lock(LOCK_OUTPUT);
  bool is_open = sinks[SINK_LOCAL].is_open && window == local_window && !afresh;
  local_window = window;
  has_history = true;
  is_open = is_open || open_local();
  unlock(LOCK_OUTPUT);
  return is_open ? VMSCOPE_OK : error_no_memory();
}

vmscope_status output_clear(bool includes_run) {
  struct record clear = {sizeof clear, RECORD_CLEAR, clock_now()};
  lock(LOCK_OUTPUT);
  if (includes_run && sinks[SINK_SHARED].is_open)
    sink_send(&sinks[SINK_SHARED], (char *)&clear, sizeof clear);
  bool is_cleared = !sinks[SINK_LOCAL].is_open || open_local();
  unlock(LOCK_OUTPUT);
  return is_cleared ? VMSCOPE_OK : error_no_memory();
}

void output_after_fork(void) {
  take_ownership();
  FOR_OPEN_SINKS(sink) {
    is_put_off[sink - sinks] = true;
    sink->is_open = false;
    sink_drop_backlog(sink);
  }
  has_claimed[SINK_SHARED] = has_claimed[SINK_ATTACHED] = false;
  shared_after_fork();
  local_leave(&sinks[SINK_LOCAL]);
}

void output_resume(void) {
  if (!is_put_off[SINK_SHARED] && !is_put_off[SINK_ATTACHED] && !is_put_off[SINK_LOCAL]) return;
  lock(LOCK_OUTPUT);
  if (is_put_off[SINK_SHARED]) open_shared(SINK_SHARED);
  if (is_put_off[SINK_ATTACHED]) open_shared(SINK_ATTACHED);
  if (is_put_off[SINK_LOCAL]) open_local();
  unlock(LOCK_OUTPUT);
}

void output_send(const char *records, size_t size) {
  if (is_unforked ? !*is_unforked : !output_is_ours()) return;
  if (!has_reported && output_list_libraries) output_list_libraries();
  has_reported = true;
  FOR_OPEN_SINKS(sink) sink_send(sink, records, size);
  /* While sampling is stopped there is no sampler thread to do this. */
  if (sinks[SINK_LOCAL].backlog.size) drain_if_free();
}

void output_count_lost_record(void) { FOR_OPEN_SINKS(sink) sink->totals->lost_records++; }

bool output_flush(void) {
  if (!try_lock(LOCK_OUTPUT)) return false;
  bool is_clear = true;
  FOR_OPEN_SINKS(sink) is_clear &= sink_flush(sink);
  unlock(LOCK_OUTPUT);
  if (try_lock(LOCK_HISTORY)) {
    local_drain();
    unlock(LOCK_HISTORY);
  }
  return is_clear;
}

void output_prepare(void) {
  if (!try_lock(LOCK_OUTPUT)) return;
  FOR_SAMPLED_SINKS(sink) sink_prepare(sink);
  unlock(LOCK_OUTPUT);
}

vmscope_status output_supply_history(void *unused, record_visitor *visit, void *context) {
  lock(LOCK_OUTPUT);
  lock(LOCK_HISTORY);
  do local_drain();
  while (!sink_flush(&sinks[SINK_LOCAL]));
  unlock(LOCK_OUTPUT);
  vmscope_status status = local_supply(unused, visit, context);
  unlock(LOCK_HISTORY);
  return status;
}
