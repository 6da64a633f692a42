#include "recording/supervisor/child.h"

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/launch/launch.h"
#include "recording/supervisor/signals.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* As a shell has them. */
enum { EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127, EXIT_SIGNAL_BASE = 128 };

static void add_to_set(void *set, pid_t pid) { map_put(set, (uint64_t)pid, true); }
static void add_to_count(void *count, pid_t pid) { *(size_t *)count += pid > 0; }

void child_prepare(struct child *child) {
  static const int watched[] = {SIGINT,  SIGTERM, SIGHUP,   SIGQUIT, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, 0};
  *child = (struct child){.status = W_EXITCODE(EXIT_CANNOT_RUN, 0)};
  signals_block(watched, &child->watched, &child->original_mask);
  /* If this were ignored, the exit status would be thrown away. */
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->original_child_action);
  process_each_child(0, 0, add_to_set, &child->inherited);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Returns only on failure, with errno set. */
static void become_command(const struct child *child, char *const *words,
                           char *const *environment) {
  sigaction(SIGCHLD, &child->original_child_action, NULL);
  sigprocmask(SIG_SETMASK, &child->original_mask, NULL);
  execvpe(words[0], words, environment);
}

/* Returns 0 once the command runs, or else the errno that kept it from it. */
static int spawn(const struct launch *launch, char *const *environment) {
  struct child *child = launch->context;
  int report[2], error = 0;
  if (pipe2(report, O_CLOEXEC) != 0) return errno;
  pid_t pid = fork();
  if (pid == 0) {
    become_command(child, launch->arguments, environment);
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

static bool is_among(const char *entry, const char *const *variables) {
  size_t size = strcspn(entry, "=");
  for (; *variables; variables += 2)
    if (strlen(*variables) == size && memcmp(*variables, entry, size) == 0) return true;
  return false;
}

/* Our own environment stays as it is, since the loader of any other child would read it too. */
static int spawn_with(struct child *child, char **words, const char *const *variables,
                      struct launches *launches) {
  struct buffer added = {0}, entries = {0};
  for (char **entry = environ; *entry; entry++)
    if (!is_among(*entry, variables)) buffer_add(&entries, (const void *)entry, sizeof *entry);
  for (; *variables; variables += 2)
    buffer_format(&added, "%s=%s%c", variables[0], variables[1], 0);
  for (size_t at = 0; !added.failed && at < added.size; at += strlen(added.data + at) + 1)
    buffer_add(&entries, (const char *[]){added.data + at}, sizeof *environ);
  buffer_add(&entries, (const char *[]){NULL}, sizeof *environ);
  struct launch launch = {words[0], true, words, (char **)entries.data, spawn, child};
  int error = added.failed || entries.failed ? ENOMEM : launch_program(&launch, launches);
  buffer_free(&added);
  buffer_free(&entries);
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

vmscope_status child_start(struct child *child, char **words, const char *const *variables,
                           struct launches *launches) {
  int error = spawn_with(child, words, variables, launches);
  if (error == ENOENT) child->status = W_EXITCODE(EXIT_NOT_FOUND, 0);
  if (error)
    return error_set(VMSCOPE_SYSTEM, "cannot run '%s': %s", words[0],
                     error == ENOENT && !strchr(words[0], '/') ? "command not found"
                                                               : strerror(error));
  child->has_descendants = true;
  while (words[1]) words++;
  witness_start(&child->witness, *words);
  close_inherited_descriptors();
  return VMSCOPE_OK;
}

static void reap(struct child *child) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
    map_remove(&child->inherited, (uint64_t)pid);
    if (pid == child->witness.pid) witness_stop(&child->witness);
    if (pid != child->pid) continue;
    child->pid = 0;
    child->status = status;
    witness_stop(&child->witness);
  }
  size_t inherited = child->inherited.count, children = 0;
  if (pid == 0 && inherited) process_each_child(0, 0, add_to_count, &children);
  child->has_descendants = pid == 0 && (!inherited || children > inherited);
}

/* To a running server SIGHUP means "reload", and under nohup it means nothing. */
static bool means_end(const struct child *child, int signal) {
  if (signal == SIGHUP) return !child->pid && !signal_is_ignored(SIGHUP);
  if (signal == SIGINT || signal == SIGQUIT) return !child->ignores_keyboard;
  return signal == SIGTERM;
}

void child_wait(struct child *child, int descriptor, uint64_t deadline) {
  int signal = signals_wait(&child->watched, descriptor, deadline);
  if (signal == SIGCHLD) reap(child);
  if (signal == SIGCHLD || !signal) return;
  if (means_end(child, signal)) child->asked_to_end = true;
  if (!child->pid) return;
  bool has_received = witness_saw(&child->witness, signal) && getpgid(child->pid) == getpgrp();
  if (!has_received) kill(child->pid, signal);
}

int child_end_alike(struct child *child) {
  map_free(&child->inherited);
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
