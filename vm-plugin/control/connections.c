/* The work is the analysis library's (protocol/primitives/connection.h). Here is the thread on
 * which it runs: that holds the descriptors, and keeps the rings empty while the guest does other
 * things. A caller leaves its request and waits without a lock, so a process that does not answer
 * holds up no other thread. */
#include "vm-plugin/control/control.h"

#include "protocol/primitives/connection.h"
#include "protocol/primitives/recording.h"
#include "vm-plugin/control/analysis_library.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/sampler.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

static void run(void);

/* Under LOCK_CONTROL, as are all calls into the library. */
static struct own_thread thread = {.name = "vmscope-connect", .run = run};
static const struct connection_calls *_Atomic calls;
static bool is_running, is_ending;
static bool is_inherited; /* the library's list is a parent's */

static vmscope_status find_calls(void) {
  void (*function)(void);
  vmscope_status status = analysis_library_find("analysis_connections", &function);
  if (!status) calls = ((__typeof__(analysis_connections) *)function)();
  return status;
}

static void run(void) {
  find_calls(); /* which readies this thread for the library */
  for (uint64_t due = 0; own_thread_sleep(&thread, due);) {
    sampler_control_begin();
    due = calls->work();
    sampler_control_end();
  }
}

/* A wake-up may come just before the thread sleeps, so whoever waits repeats it. */
static void wake_and_wait(void) {
  sampler_control_end();
  syscall(SYS_futex, &thread.must_end, FUTEX_WAKE_PRIVATE, 1);
  usleep(1000);
  sampler_control_begin();
}

static void end_thread_if_idle(void) {
  if (!is_running || is_ending || calls->count()) return;
  is_ending = true;
  sampler_control_end();
  own_thread_stop(&thread, false);
  sampler_control_begin();
  is_running = is_ending = false;
}

static vmscope_status enter(void) {
  vmscope_status status = find_calls();
  recording_viewer(true);
  sampler_control_begin();
  if (!status && is_inherited) calls->forget_all();
  is_inherited = is_inherited && status;
  return status;
}

static vmscope_status leave(vmscope_status status) {
  end_thread_if_idle();
  sampler_control_end();
  recording_viewer(false);
  return status;
}

static vmscope_status request(int64_t connection, enum request what, const char *options) {
  vmscope_status status;
  bool is_done = false;
  while (!(status = calls->ask(connection, what, options, &is_done)) && !is_done) wake_and_wait();
  for (is_done = false; !status && !is_done;) {
    wake_and_wait();
    status = calls->take_outcome(connection, &is_done);
  }
  return analysis_library_result(status);
}

static vmscope_status simple_request(int64_t connection, enum request what, const char *options) {
  vmscope_status status = enter();
  return leave(status ? status : request(connection, what, options));
}

vmscope_status recording_connect(int64_t pid, int64_t *connection) {
  vmscope_status status = enter();
  while (!status && is_ending) wake_and_wait();
  if (!status && !is_running) is_running = !(status = own_thread_start(&thread));
  if (!status) status = analysis_library_result(calls->create(pid, connection));
  return leave(status ? status : request(*connection, REQUEST_CONNECT, ""));
}

vmscope_status recording_remote_start(int64_t connection, const char *options) {
  return simple_request(connection, REQUEST_START, options);
}

vmscope_status recording_remote_stop(int64_t connection) {
  return simple_request(connection, REQUEST_STOP, "");
}

vmscope_status recording_remote_clear(int64_t connection) {
  return simple_request(connection, REQUEST_CLEAR, "");
}

vmscope_status recording_disconnect(int64_t connection) {
  return simple_request(connection, REQUEST_DISCONNECT, "");
}

vmscope_status recording_remote_status(int64_t connection, vmscope_rows **rows) {
  vmscope_status status = enter();
  if (!status) status = request(connection, REQUEST_LOOK, "");
  return leave(status ? status : analysis_library_result(calls->status(connection, rows)));
}

vmscope_status recording_remote_profile(int64_t connection, int64_t *profile) {
  vmscope_status status = enter();
  if (!status) status = request(connection, REQUEST_CATCH_UP, "");
  return leave(status ? status : analysis_library_result(calls->profile(connection, profile)));
}

void connections_after_fork(void) {
  is_inherited |= is_running;
  is_running = is_ending = false;
}
