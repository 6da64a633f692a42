#include "vm-plugin/control/listener.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"
#include "vm-plugin/control/clients.h"
#include "vm-plugin/control/control.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/own_thread.h"
#include "vm-plugin/sampler/accounts.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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
  accounts_excuse(true);
  clients_serve(watches);
  int socket =
      socket_watch->revents ? accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC) : -1;
  if (socket >= 0) clients_admit(socket);
  accounts_excuse(false);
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
    int ready = poll(watches, 1 + clients_watch(watches + 1), (int)(timeout / MILLISECOND));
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

bool listener_is_on(void) { return owner && owner == getpid(); }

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
