#include "recording/supervisor/child.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/installation.h"
#include "protocol/base/process_facts.h"
#include "protocol/code_maps/temporary_file.h"
#include "protocol/launch/launch.h"
#include "protocol/stream/arena.h"
#include "protocol/stream/options.h"
#include "recording/supervisor/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

/* ---- The environment ---- */

#define IJIT_COLLECTOR "lib/vmscope/ijit.so"

enum { LINK_SIZE = 64 };

static void name_link(const struct child *child, char link[LINK_SIZE]) {
  (void)snprintf(link, LINK_SIZE, "%s/prefix", child->alias);
}

/* Replaces `prefix` by the path of a link to it. Workers that change user must get through too. */
static vmscope_status make_alias(struct child *child, struct buffer *prefix) {
  char link[LINK_SIZE], folder[] = "/tmp/vmscope-XXXXXX";
  if (mkdtemp(folder)) memcpy(child->alias, folder, sizeof folder);
  name_link(child, link);
  if (!*child->alias || chmod(folder, 0711) != 0 || symlink(buffer_string(prefix), link) != 0)
    return error_set(VMSCOPE_SYSTEM,
                     "LD_PRELOAD cannot name %s, and no link to it can be made in /tmp: %s",
                     buffer_string(prefix), strerror(errno));
  buffer_reset(prefix);
  buffer_format(prefix, "%s/", link);
  return VMSCOPE_OK;
}

/* Leaves out what an outer `vmscope run` added: a process has room for one recorder. */
static void add_inherited(struct buffer *value) {
  const char *inherited = getenv("LD_PRELOAD");
  char *copy = strdup(inherited ? inherited : ""), *rest = copy;
  if (!copy) value->failed = true;
  for (const char *entry; (entry = strsep(&rest, LAUNCH_SEPARATORS));)
    if (*entry && !launch_is_our_library(text_of(entry))) buffer_format(value, "%s:", entry);
  free(copy);
}

static int is_library(const struct dirent *entry) {
  return fnmatch("*.so", entry->d_name, FNM_PERIOD) == 0;
}

static void add_hosts(struct buffer *value, const char *prefix) {
  struct buffer folder = {0};
  struct dirent **entries = NULL;
  buffer_format(&folder, "%s" LAUNCH_HOSTS, prefix);
  int count = scandir(buffer_string(&folder), &entries, is_library, alphasort);
  for (int i = 0; i < count; i++) {
    buffer_format(value, ":%s/%s", folder.data, entries[i]->d_name);
    free(entries[i]);
  }
  free(entries);
  buffer_free(&folder);
}

/* Names the collector for Intel's JIT profiling API. One that the user or VTune has named stays. */
static void name_collector(const char *prefix) {
  struct buffer path = {0};
  const char *named = getenv(VTUNE_VARIABLE);
  buffer_format(&path, "%s" IJIT_COLLECTOR, prefix);
  if (!path.failed && (!named || !*named)) setenv(VTUNE_VARIABLE, buffer_string(&path), true);
  buffer_free(&path);
}

/* Replaces every value that the variable has. */
static vmscope_status set_variable(const char *name, const char *value) {
  return unsetenv(name) || setenv(name, value, true) ? error_no_memory() : VMSCOPE_OK;
}

/* Adds our libraries after the user's. */
static vmscope_status set_preload(struct child *child) {
  struct buffer prefix = {0}, value = {0};
  vmscope_status status = installation_find(LAUNCH_RECORDER, &prefix);
  if (!status) {
    prefix.size -= strlen(LAUNCH_RECORDER);
    name_collector(buffer_string(&prefix));
    /* The loader also expands $LIB and its like. */
    if (strpbrk(buffer_string(&prefix), LAUNCH_SEPARATORS "$")) status = make_alias(child, &prefix);
  }
  if (!status) {
    add_inherited(&value);
    buffer_format(&value, "%s" LAUNCH_RECORDER, buffer_string(&prefix));
    add_hosts(&value, buffer_string(&prefix));
    const char *text = buffer_string(&value);
    status = value.failed || prefix.failed ? error_no_memory() : set_variable("LD_PRELOAD", text);
  }
  buffer_free(&prefix);
  buffer_free(&value);
  return status;
}

/* 0 stands for a process whose pid is not known. */
static bool is_alive(pid_t pid) { return pid <= 0 || kill(pid, 0) == 0 || errno != ESRCH; }

/* A process that lives on removes its own files when it exits. */
static void remove_temporary_files(int descriptor, bool still_used) {
  char path[LINK_SIZE];
  struct buffer bytes = {0};
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
  buffer_add_file(&bytes, path);
  temporary_files_remove(buffer_text(&bytes), still_used ? is_alive : NULL);
  buffer_free(&bytes);
  close(descriptor);
}

static void remove_alias(const struct child *child) {
  char link[LINK_SIZE];
  name_link(child, link);
  unlink(link);
  rmdir(child->alias);
}

/* ---- The witness ---- */

/* The command shares our process group, so it already has a signal that was sent to the whole group
 * (Ctrl-C, `kill 0`, a supervisor ending a job), and must be passed only one that was sent to us
 * alone. The kernel does not say which kind a signal is. The witness is an idle child in the group:
 * what it has been sent too, the group was sent. */

/* A supervisor that signals each process of a job in turn may reach us first. */
#define SIGNAL_WAIT (10 * MILLISECOND)

/* Whoever signals vmscope by name must miss the witness, or the command would not be told. */
static void take_own_name(char *last_word) {
  static const char name[] = "signal-witness";
  size_t room = (size_t)(last_word - program_invocation_name) + strlen(last_word);
  prctl(PR_SET_NAME, name);
  memset(program_invocation_name, 0, room);
  memcpy(program_invocation_name, name, room < sizeof name ? room : sizeof name);
}

static _Noreturn void answer_questions(int socket) {
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (int signal; recv(STDIN_FILENO, &signal, sizeof signal, 0) == sizeof signal;) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    bool saw = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = SIGNAL_WAIT}) == signal;
    send(STDIN_FILENO, &saw, sizeof saw, MSG_NOSIGNAL);
  }
  _exit(0);
}

/* The signals to be asked about must be blocked. `last_word` is the last of main's arguments. */
static void start_witness(struct child *child, char *last_word) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) return;
  pid_t pid = _Fork(); /* without the fork handlers of an outer vmscope */
  if (pid == 0) {
    take_own_name(last_word);
    answer_questions(sockets[1]);
  }
  close(sockets[1]);
  child->witness = pid > 0 ? pid : 0;
  child->witness_socket = sockets[0];
  if (pid < 0) close(sockets[0]);
}

/* Whether it was sent `signal` since it was last asked. May take a few milliseconds. */
static bool has_witness_seen(const struct child *child, int signal) {
  bool saw = false;
  if (!child->witness) return false;
  kill(child->witness,
       SIGCONT); /* it may have been stopped with the group, and we continued alone */
  return send(child->witness_socket, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         recv(child->witness_socket, &saw, sizeof saw, 0) > 0 && saw;
}

static void stop_witness(struct child *child) {
  if (!child->witness) return;
  close(child->witness_socket);
  if (waitpid(child->witness, NULL, WNOHANG) == 0) {
    kill(child->witness, SIGKILL);
    waitpid(child->witness, NULL, 0);
  }
  child->witness = 0;
}

/* ---- The command ---- */

static void add_to_set(void *set, pid_t pid) { map_put(set, (uint64_t)pid, true); }
static void add_to_count(void *count, pid_t pid) { *(size_t *)count += pid > 0; }

vmscope_status child_prepare(struct child *child) {
  static const int watched[] = {SIGINT,  SIGTERM, SIGHUP,   SIGQUIT, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, 0};
  *child = (struct child){.status = W_EXITCODE(EXIT_CANNOT_RUN, 0)};
  signals_block(watched, &child->watched, &child->original_mask);
  /* If this were ignored, the exit status would be thrown away. */
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->original_child_action);
  process_each_child(0, 0, add_to_set, &child->inherited);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  child->file_list = memfd_create(TEMPORARY_FILES_NAME, MFD_CLOEXEC);
  return set_preload(child);
}

/* Returns 0 once the command runs, or else the errno that kept it from it. */
static int spawn(const struct launch *launch, char *const *environment) {
  struct child *child = launch->context;
  int report[2], error = 0;
  if (pipe2(report, O_CLOEXEC) != 0) return errno;
  pid_t pid = fork();
  if (pid == 0) {
    sigaction(SIGCHLD, &child->original_child_action, NULL);
    sigprocmask(SIG_SETMASK, &child->original_mask, NULL);
    execvpe(launch->path, launch->arguments, environment);
    error = errno;
    _exit(write(report[1], &error, sizeof error) < 0 ? EXIT_FAILURE : EXIT_CANNOT_RUN);
  }
  if (pid < 0) error = errno;
  close(report[1]);
  if (pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &error, sizeof error)) > 0)
    waitpid(pid, NULL, 0);
  close(report[0]);
  if (!error) child->pid = pid;
  return error;
}

/* Whoever holds the other end of a pipe should see it close when the command closes it. All that we
 * opened ourselves is close-on-exec, and nothing that we inherited can be. */
static void close_inherited_descriptors(void) {
  int null = open("/dev/null", O_RDWR | O_CLOEXEC);
  if (null >= 0) {
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    close(null);
  }
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));) {
    int descriptor = (int)strtol(entry->d_name, NULL, 10);
    if (descriptor > STDERR_FILENO && fcntl(descriptor, F_GETFD) == 0) close(descriptor);
  }
  closedir(folder);
}

vmscope_status child_start(struct child *child, char **words, const char *arena_path,
                           struct arena *shared) {
  int error = set_variable(ARENA_VARIABLE, arena_path) ? ENOMEM : 0;
  struct launch launch = {words[0], true, words, environ, spawn, .context = child};
  if (!error) error = launch_program(&launch, shared);
  if (error == ENOENT) child->status = W_EXITCODE(EXIT_NOT_FOUND, 0);
  if (error)
    return error_set(VMSCOPE_SYSTEM, "cannot run '%s': %s", words[0],
                     error == ENOENT && !strchr(words[0], '/') ? "command not found"
                                                               : strerror(error));
  child->has_descendants = true;
  while (words[1]) words++;
  start_witness(child, *words);
  close_inherited_descriptors();
  return VMSCOPE_OK;
}

static void reap(struct child *child) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
    map_remove(&child->inherited, (uint64_t)pid);
    if (pid == child->witness) stop_witness(child);
    if (pid != child->pid) continue;
    child->pid = 0;
    child->status = status;
    stop_witness(child);
  }
  size_t inherited = child->inherited.count, children = 0;
  if (pid == 0 && inherited) process_each_child(0, 0, add_to_count, &children);
  child->has_descendants = pid == 0 && (!inherited || children > inherited);
}

void child_wait(struct child *child, int descriptor, uint64_t deadline) {
  int signal = signals_wait(&child->watched, descriptor, deadline);
  if (signal == SIGCHLD) reap(child);
  if (signal == SIGCHLD || !signal) return;
  bool means_reload = signal == SIGHUP && child->pid; /* as it does to a running server */
  if (!means_reload && signal_means_end(signal, child->ignores_keyboard))
    child->asked_to_end = true;
  if (!child->pid) return;
  bool has_received = has_witness_seen(child, signal) && getpgid(child->pid) == getpgrp();
  if (!has_received) kill(child->pid, signal);
}

int child_end_alike(struct child *child) {
  map_free(&child->inherited);
  if (child->file_list >= 0) remove_temporary_files(child->file_list, child->has_descendants);
  if (*child->alias && !child->has_descendants) remove_alias(child);
  if (!WIFSIGNALED(child->status)) return WEXITSTATUS(child->status);
  int signal = WTERMSIG(child->status);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  prctl(PR_SET_DUMPABLE, 0); /* a core of ours could replace the command's */
  sigaction(signal, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  (void)raise(signal);
  return EXIT_SIGNAL_BASE + signal; /* the first process of a container survives that */
}
