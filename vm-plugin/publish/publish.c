#include "vm-plugin/publish/publish.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/primitives/recording.h"
#include "protocol/stream/options.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/publish/writer.h"
#include "vm-plugin/sampler/sampler.h"
#include "vm-plugin/stack/host.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOR_FORMATS(format, bits)                                                                  \
  for (enum publish_format format = 0; (format) < PUBLISH_FORMAT_COUNT; (format)++)                \
    if ((bits) >> (format)&1)

static const struct writer *const writers[PUBLISH_FORMAT_COUNT] = {&jitdump_writer,
                                                                   &perf_map_writer, &vtune_writer};

static void run(void);

static struct own_thread thread = {.name = "vmscope-publish", .run = run};

/* Bits by format. One that is wanted has `begun` once this very process has begun it. */
static _Atomic uint32_t wanted, begun;
static _Atomic bool has_code;
static uint64_t forked_at;
static struct buffer deferred; /* records for VTune, under LOCK_OUTPUT */
static _Thread_local unsigned pauses;

struct batch {
  const struct writer *writer;
  uint64_t old_address;
  struct buffer out;
};

bool publish_is_on(void) { return wanted != 0; }

void publish_pause(bool begins) { pauses += begins ? 1 : -1U; }

bool publish_is_writing(const char *path) {
  struct stat status;
  if (!publish_is_on() || stat(path, &status) != 0) return false;
  FOR_FORMATS(format, wanted) {
    const struct published_file *file = writers[format]->file;
    if (file && file->inode == status.st_ino && file->device == status.st_dev) return true;
  }
  return false;
}

/* perf drops what it was told of a process before that was forked. */
static void add_to_batch(void *context, struct announcement *code) {
  struct batch *batch = context;
  if (code->time < forked_at) code->time = forked_at;
  code->old_address = batch->old_address;
  batch->writer->add(&batch->out, code);
}

static vmscope_status send(const struct writer *writer, const struct buffer *records,
                           uint64_t old_address) {
  struct batch batch = {writer, old_address, {0}};
  bool has_memory =
      announcements_visit(records, writer != &perf_map_writer, add_to_batch, &batch) &&
      !batch.out.failed;
  vmscope_status status = has_memory ? VMSCOPE_OK : error_no_memory();
  if (!status && batch.out.size) {
    lock(LOCK_OUTPUT);
    status = published_file_append(writer->file, &batch.out);
    unlock(LOCK_OUTPUT);
  }
  buffer_free(&batch.out);
  return status;
}

/* Code that another thread reports meanwhile may be announced twice, but is not missed. */
static vmscope_status begin(enum publish_format format) {
  const struct writer *writer = writers[format];
  if (writer->file) lock(LOCK_OUTPUT);
  vmscope_status status = begun >> format & 1 ? VMSCOPE_OK : writer->begin();
  if (!status) begun |= 1U << format;
  if (writer->file) unlock(LOCK_OUTPUT);
  if (status) return status;
  struct buffer alive = {0};
  registry_copy(0, &alive);
  status = send(writer, &alive, 0);
  buffer_free(&alive);
  return status;
}

static void note(enum publish_format format, const char *problem) {
  char key[32], text[PATH_MAX + 512] = "";
  (void)snprintf(key, sizeof key, "publish %s", publishing_name(format));
  if (problem)
    (void)snprintf(text, sizeof text, "Publishing to %s has stopped: %s.", publishing_name(format),
                   problem);
  report_note(key, text);
}

static void turn_off(uint32_t formats) {
  wanted &= ~formats;
  begun &= ~formats;
}

/* The program's errno and cancellation points are its own, and a collector may report to us. */
struct saved_state {
  int error_number, cancel_state;
};

static struct saved_state enter(void) {
  struct saved_state saved = {.error_number = errno};
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
  pauses++;
  return saved;
}

static void leave(struct saved_state saved) {
  pauses--;
  pthread_setcancelstate(saved.cancel_state, NULL);
  errno = saved.error_number;
}

static void deliver(enum publish_format format, const struct buffer *records,
                    uint64_t old_address) {
  if (!(begun >> format & 1 ? send(writers[format], records, old_address) : begin(format))) return;
  turn_off(1U << format);
  note(format, vmscope_error());
}

static void announce(const struct buffer *records, uint64_t old_address) {
  if (pauses) return;
  has_code = true;
  if (!publish_is_on() || !output_is_ours()) return;
  struct saved_state saved = enter();
  FOR_FORMATS(format, wanted) {
    if (writers[format]->file || gettid() == thread.tid || !own_threads_include(gettid())) {
      deliver(format, records, old_address);
      continue;
    }
    lock(LOCK_OUTPUT);
    buffer_add(&deferred, records->data, records->size);
    unlock(LOCK_OUTPUT);
  }
  leave(saved);
}

/* Announces what a forked child has inherited, and what had to wait for the thread. */
static void publish_catch_up(void) {
  lock(LOCK_OUTPUT);
  struct buffer records = deferred;
  deferred = (struct buffer){0};
  unlock(LOCK_OUTPUT);
  struct saved_state saved = enter();
  FOR_FORMATS(format, has_code ? wanted : 0)
  if (!(begun >> format & 1) || !writers[format]->file) deliver(format, &records, 0);
  leave(saved);
  buffer_free(&records);
}

static void publish_code(const struct buffer *records) { announce(records, 0); }

static void publish_move(uint64_t id, uint64_t old_address) {
  if (!publish_is_on()) return;
  struct buffer records = {0};
  registry_copy(id, &records);
  announce(&records, old_address);
  buffer_free(&records);
}

__attribute__((constructor(101))) static void watch_registry(void) {
  registry_on_add = publish_code;
  registry_on_move = publish_move;
}

static void in_child(void) {
  begun = 0;
  forked_at = clock_now();
}

__attribute__((constructor(101))) static void watch_forks(void) {
  pthread_atfork(NULL, NULL, in_child);
}

__attribute__((destructor(101))) static void end_writers(void) {
  FOR_FORMATS(format, output_is_ours() ? begun : 0)
  if (writers[format]->end) writers[format]->end();
}

void publish_inherit(uint32_t formats) {
  wanted = formats & ((1U << PUBLISH_FORMAT_COUNT) - 1);
  if (publish_thread_start()) report_note("publish", vmscope_error());
}

static _Atomic bool is_thread_kept;

static bool needs_thread(void) { return publish_is_on() || is_thread_kept; }

static vmscope_status turn_on(uint32_t formats) {
  uint32_t added = formats & ~wanted;
  vmscope_status status = VMSCOPE_OK;
  if (added && !thread.shares_descriptors) publish_thread_stop(false);
  wanted |= added;
  FOR_FORMATS(format, formats & ~begun) if (!status) status = begin(format);
  vmscope_status started = publish_thread_start();
  if (!status) status = started;
  turn_off(status ? added : ~formats);
  FOR_FORMATS(format, status ? 0 : added) note(format, NULL);
  if (!needs_thread()) publish_thread_stop(false);
  return status;
}

vmscope_status recording_publish(const char *list) {
  uint32_t formats;
  vmscope_status status = publishing_parse(list, &formats);
  if (status) return status;
  if (!output_may_begin())
    return error_set(VMSCOPE_SYSTEM, "this process %s, so it cannot publish",
                     sandbox_keeps_us_out() ? "has a seccomp filter that could kill it"
                                            : "was not made by fork()");
  sampler_control_begin();
  struct saved_state saved = enter();
  status = turn_on(formats);
  leave(saved);
  sampler_control_end();
  return status;
}

/* ---- The publishing thread ---- */

#define INTERVAL (50 * MILLISECOND)
enum { ROUNDS_BETWEEN_COUNTS = 20 };

static _Atomic bool is_running, is_last_round;

static void upkeep(bool is_last) {
  if (sampler_options()) return;
  if (is_last)
    lock(LOCK_UPKEEP);
  else if (!try_lock(LOCK_UPKEEP))
    return;
  FOR_HOSTS(host) if ((*host)->upkeep)(*host)->upkeep(is_last);
  output_flush();
  unlock(LOCK_UPKEEP);
}

static uint64_t interval(void) { return sampler_options() && !publish_is_on() ? SECOND : INTERVAL; }

static void run(void) {
  for (unsigned round = 1; own_thread_sleep(&thread, clock_now() + interval()); round++) {
    upkeep(false);
    publish_catch_up();
    struct process_facts facts;
    if (round % ROUNDS_BETWEEN_COUNTS == 0 && process_facts_read(0, &facts))
      own_thread_leave_if_alone(&thread, facts.threads);
  }
  if (!is_last_round) return;
  upkeep(true);
  publish_catch_up();
}

vmscope_status publish_thread_start(void) {
  if (!needs_thread() || is_running) return VMSCOPE_OK;
  /* VTune's collector uses its descriptors from whichever thread calls it. */
  thread.shares_descriptors = publish_is_on();
  vmscope_status status = own_thread_start(&thread);
  is_running = !status;
  return status;
}

void publish_thread_keep(void) {
  is_thread_kept = true;
  if (publish_thread_start()) report_note("publish", vmscope_error());
}

void publish_thread_stop(bool is_exiting) {
  if (!is_running) return;
  is_running = false;
  is_last_round = is_exiting && publish_is_on();
  own_thread_stop(&thread, is_exiting);
  if (!is_exiting) own_thread_await_gone(&thread);
}

void publish_thread_after_fork(void) {
  is_running = false;
  publish_thread_start();
}

bool publish_thread_is_running(void) { return is_running; }
