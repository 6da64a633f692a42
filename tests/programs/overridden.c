/* Programs that handle signals, start threads and load libraries in ways that must not meet ours.
 */
#include "scenario.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/signalfd.h>

static atomic_int calls;
static struct sigaction found;

static void count_call(int signal) { (void)signal, calls++; }

static void pass_on(int signal, siginfo_t *information, void *context) {
  if (found.sa_flags & SA_SIGINFO) found.sa_sigaction(signal, information, context);
}

/* Not through the name that `vmscope run` overrides, so that it does find our handler. */
int hidden_sigaction(int, const struct sigaction *, struct sigaction *) __asm__("__sigaction");

static void chains_handlers(char **unused) {
  (void)unused;
  struct sigaction shown;
  EXPECT(hidden_sigaction(SIGURG, NULL, &found) == 0);
  sigaction(SIGURG, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &shown);
  EXPECT(shown.sa_handler == SIG_DFL);
  while (cpu_seconds() < 0.5) raise(SIGURG);
}

static pthread_barrier_t meeting;

static void *work_blocked_across_the_change(void *changes) {
  sigset_t all, before;
  sigfillset(&all);
  work(0.05);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  work(0.005);
  pthread_barrier_wait(&meeting);
  for (int number = 1; changes && number < SIGSYS; number++)
    signal(number, changes == (void *)1 ? SIG_DFL : count_call);
  pthread_barrier_wait(&meeting);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  return NULL;
}

/* Two threads have one of our signals pending when its action changes. */
static void changes_actions_while_blocked(char **arguments) {
  bool resets = strcmp(arguments[0], "resets") == 0;
  if (resets) signal(SIGURG, count_call);
  pthread_barrier_init(&meeting, NULL, 2);
  pthread_t other = start_thread(work_blocked_across_the_change, NULL);
  work_blocked_across_the_change(resets ? (void *)1 : (void *)2);
  pthread_join(other, NULL);
  EXPECT(calls == 0);
}

static void *call_overridden_functions(void *unused) {
  sigset_t none;
  sigemptyset(&none);
  EXPECT(system("true") == 0 && signalfd(-1, &none, 0) >= 0); // NOLINT(cert-env33-c)
  return unused;
}

/* As a library, this file waits for a thread while the loader holds its lock. */
__attribute__((constructor)) static void on_load(void) {
  if (getenv("IS_LIBRARY")) pthread_join(start_thread(call_overridden_functions, NULL), NULL);
}

static void loads_a_library(char **arguments) {
  EXPECT(!dlopen("no such library", RTLD_NOW));
  call_overridden_functions(NULL);
  EXPECT(dlerror());
  setenv("IS_LIBRARY", "1", true);
  EXPECT(dlopen(arguments[0], RTLD_NOW));
}

static pid_t wanted_id;
static atomic_int latest_id;

static void *work_and_wait(void *unused) {
  wanted_id = gettid();
  work(0.05);
  pthread_barrier_wait(&meeting);
  return unused;
}

SEPARATE static void *heir(void *unused) {
  latest_id = gettid();
  if (latest_id != wanted_id) return unused;
  usleep(300000);
  work(0.3);
  return unused;
}

/* Root may choose the next id. Another process can take it first, so this is tried until it works.
 */
static void reuses_a_thread_id(char **unused) {
  pthread_barrier_init(&meeting, NULL, 2);
  do {
    pthread_t old = start_thread(work_and_wait, unused);
    usleep(200000);
    pthread_barrier_wait(&meeting);
    pthread_join(old, NULL);
    usleep(1000);
    FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
    EXPECT(last && fprintf(last, "%d", wanted_id - 1) > 0 && fclose(last) == 0);
    pthread_join(start_thread(heir, unused), NULL);
  } while (latest_id != wanted_id);
}

static void *keep_changing_user(void *unused) {
  while (!calls) {
    EXPECT(seteuid(geteuid()) == 0);
    usleep(200);
  }
  return unused;
}

SEPARATE static void work_of_child(void) { work(0.03); }

static void forks_beside_a_change_of_user(char **unused) {
  pthread_t changer = start_thread(keep_changing_user, unused);
  for (int i = 0; i < 20; i++) {
    usleep(1000);
    pid_t child = fork();
    if (!child) {
      work_of_child();
      _exit(0);
    }
    expect_clean_exit(child);
  }
  calls = 1;
  pthread_join(changer, NULL);
}

PLAY(SCENARIO(chains_handlers), SCENARIO(changes_actions_while_blocked), SCENARIO(loads_a_library),
     SCENARIO(reuses_a_thread_id), SCENARIO(forks_beside_a_change_of_user))
