#include "vm-plugin/output/output.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/sandbox.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/identity.h"
#include "vm-plugin/process/locks.h"

#include <sys/mman.h>
#include <unistd.h>

void (*output_list_libraries)(void);
void (*output_replay_code)(record_sender *send, void *stream);

/* All under LOCK_OUTPUT. */
static _Atomic bool is_deferred[SINK_COUNT]; /* to be opened by output_open_deferred */
static bool has_claimed[SINK_LOCAL];         /* or has tried to: it is turned away only once */
static bool has_reported;
static _Atomic pid_t owner;
/* In a page that the kernel zeroes in any child with memory of its own. */
static bool *_Atomic is_unforked;

/* The first process of a new pid namespace can have the pid of its parent. */
bool output_is_ours(void) {
  if (sandbox_keeps_us_out()) return false;
  return !owner || (owner == getpid() && (!is_unforked || *is_unforked));
}

bool output_may_begin(void) {
  if (output_is_ours()) sandbox_learn(NULL);
  return output_is_ours();
}

bool output_is_in_parents_memory(void) { return is_unforked && *is_unforked && owner != getpid(); }

/* Other threads ask without a lock, so they see the page only once it is written. */
static void take_ownership(void) {
  owner = getpid();
  bool *page = is_unforked;
  if (!page) {
    page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED || madvise(page, 1, MADV_WIPEONFORK) != 0) return;
  }
  if (!*page) *page = true;
  is_unforked = page;
}

bool output_has_reader(void) {
  return !sinks[SINK_LOCAL].is_muted || (!sinks[SINK_SHARED].is_muted && shared_arena()) ||
         (!sinks[SINK_ATTACHED].is_muted && shared_arena_of(SINK_ATTACHED));
}

/* Tells a new stream, which has its RECORD_PROCESS, all that is alive. Libraries come first, since
 * reports refer to them. Most processes end without a report or a sample, and are spared the list.
 */
static void begin_stream(enum sink_kind kind, record_sender *send, void *stream) {
  take_ownership();
  sinks[kind].is_open = true;
  output_epoch++;
  if (has_reported && output_list_libraries) output_list_libraries();
  reports_replay(send, stream);
  if (output_replay_code) output_replay_code(send, stream);
}

static void open_shared(enum sink_kind kind) {
  is_deferred[kind] = false;
  has_claimed[kind] = true;
  struct outer_pids outer;
  if (!shared_claim(kind, &outer)) return;
  struct buffer record = {0};
  process_describe(&record, outer);
  if (!record.failed) sink_send(&sinks[kind], record.data, record.size);
  buffer_free(&record);
  begin_stream(kind, sink_send, &sinks[kind]);
}

static bool open_local(struct local_stream *stream, uint64_t window) {
  bool has_begun = local_begin(stream, window);
  if (has_begun) begin_stream(SINK_LOCAL, local_send, stream);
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
  sink->is_open = is_deferred[SINK_ATTACHED] = has_claimed[SINK_ATTACHED] = false;
  sink_drop_backlog(sink);
  shared_release_client();
  unlock(LOCK_OUTPUT);
}

vmscope_status output_open_local(struct local_stream *stream, uint64_t window) {
  lock(LOCK_OUTPUT);
  bool has_begun = open_local(stream, window);
  unlock(LOCK_OUTPUT);
  return has_begun ? VMSCOPE_OK : error_no_memory();
}

void output_clear_run(void) {
  struct record clear = {sizeof clear, RECORD_CLEAR, clock_now()};
  lock(LOCK_OUTPUT);
  if (sinks[SINK_SHARED].is_open) sink_send(&sinks[SINK_SHARED], (char *)&clear, sizeof clear);
  unlock(LOCK_OUTPUT);
}

void output_after_fork(bool was_ours) {
  take_ownership();
  FOR_OPEN_SINKS(sink) {
    is_deferred[sink - sinks] = true;
    sink->is_open = false;
    sink_drop_backlog(sink);
  }
  has_claimed[SINK_SHARED] = has_claimed[SINK_ATTACHED] = false;
  shared_after_fork(was_ours);
  local_after_fork();
}

void output_open_deferred(void) {
  if (!is_deferred[SINK_SHARED] && !is_deferred[SINK_ATTACHED] && !is_deferred[SINK_LOCAL]) return;
  lock(LOCK_OUTPUT);
  if (is_deferred[SINK_SHARED]) open_shared(SINK_SHARED);
  if (is_deferred[SINK_ATTACHED]) open_shared(SINK_ATTACHED);
  is_deferred[SINK_LOCAL] = false;
  for (struct local_stream *stream = NULL; (stream = local_next(stream));)
    if (!stream->history) open_local(stream, stream->window);
  unlock(LOCK_OUTPUT);
}

void output_count_streamless(uint64_t cpu) {
  for (enum sink_kind kind = 0; kind < SINK_LOCAL; kind++) {
    struct arena *arena = is_deferred[kind] && !sinks[kind].is_muted ? shared_arena_of(kind) : NULL;
    if (arena) arena->streamless_cpu += cpu;
  }
}

void output_send(const char *records, size_t size) {
  if (sandbox_keeps_us_out() || (is_unforked ? !*is_unforked : !output_is_ours())) return;
  if (!has_reported && output_list_libraries) output_list_libraries();
  has_reported = true;
  FOR_OPEN_SINKS(sink) sink_send(sink, records, size);
  /* While sampling is stopped there is no sampler thread to do this. */
  if (sinks[SINK_LOCAL].backlog.size) local_try_drain(true);
}

void output_count_lost_record(void) { FOR_OPEN_SINKS(sink) sink->totals->lost_records++; }

bool output_flush(void) {
  if (!try_lock(LOCK_OUTPUT)) return false;
  bool is_clear = true;
  FOR_OPEN_SINKS(sink) is_clear &= sink_flush(sink);
  unlock(LOCK_OUTPUT);
  local_try_drain(false);
  return is_clear;
}

void output_give_up(void) {
  if (!try_lock(LOCK_OUTPUT)) return;
  FOR_OPEN_SINKS(sink) if (sink != &sinks[SINK_LOCAL]) sink_lose_backlog(sink);
  unlock(LOCK_OUTPUT);
}

void output_prepare(void) {
  if (!try_lock(LOCK_OUTPUT)) return;
  FOR_SAMPLED_SINKS(sink) sink_prepare(sink);
  unlock(LOCK_OUTPUT);
}
