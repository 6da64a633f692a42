/* The ways in which a process begins, multiplies and ends while it is being sampled. */
#include "scenario.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <vmscope.h>

/* The program is not linked to the recorder, so that it can unload it. */
static void *recorder;
#define CALL(function, ...) ((__typeof__(function) *)dlsym(recorder, #function))(__VA_ARGS__)

static void load_recorder(void) {
  recorder = dlopen(getenv("RECORDER"), RTLD_NOW);
  EXPECT(recorder);
}

static int count_entries(const char *path) {
  DIR *folder = opendir(path);
  int count = 0;
  while (folder && readdir(folder)) count++;
  EXPECT(folder && closedir(folder) == 0);
  return count - 2;
}

static void *outlive_main(void *unused) {
  work(0.1);
  return unused;
}

/* The argument is how to leave. What it prints is still in its buffer then. */
static void leaves(char **arguments) {
  load_recorder();
  EXPECT(CALL(vmscope_start, "rate=10000") == VMSCOPE_OK);
  work(0.1);
  printf("done\n");
  const char *how = arguments[0];
  if (strcmp(how, "exit") == 0) exit(0);
  if (strcmp(how, "pthread_exit") == 0) start_thread(outlive_main, NULL), pthread_exit(NULL);
  fflush(stdout);
  if (strcmp(how, "_exit") == 0) _exit(0);
  if (strcmp(how, "thread_exit") == 0) syscall(SYS_exit, 0);
  if (strcmp(how, "dlclose") == 0) dlclose(recorder);
  work(0.1);
}

static void starts_and_stops(char **unused) {
  (void)unused;
  load_recorder();
  int descriptors = count_entries("/proc/self/fd");
  EXPECT(count_entries("/proc/self/task") == 1);
  for (int i = 0; i < 10000; i++) {
    EXPECT(CALL(vmscope_start, "rate=10000") == VMSCOPE_OK);
    spin(i % 100 ? 1000 : 1000000);
    EXPECT(CALL(vmscope_stop) == VMSCOPE_OK);
  }
  usleep(100000); /* a thread is joined a moment before it is gone */
  EXPECT(count_entries("/proc/self/task") == 1 && count_entries("/proc/self/fd") == descriptors);
}

static volatile sig_atomic_t urgent;
static void on_urgent(int signal) { (void)signal, urgent++; }

static void had_our_signal(char **unused) {
  (void)unused;
  signal(SIGURG, on_urgent);
  load_recorder();
  EXPECT(CALL(vmscope_start, "rate=10000") == VMSCOPE_OK);
  work(0.2);
  vmscope_value samples;
  EXPECT(CALL(vmscope_call, "samples", NULL, 0, &samples) == VMSCOPE_OK);
  EXPECT(CALL(vmscope_rows_count, samples.as.rows) > 300);
  EXPECT(raise(SIGURG) == 0 && urgent == 1);
}

/* With an argument, it handles SIGURG itself. */
static void execs(char **arguments) {
  if (arguments[0]) signal(SIGURG, on_urgent);
  usleep(30000);
  for (int i = 0; i < 300; i++) {
    pid_t child = fork();
    if (child == 0) {
      spin(i % 10 * 100000L);
      if (i % 30 == 0) work(0.025);
      for (int number = 1; i % 2 && number < NSIG; number++)
        if (number != SIGURG) signal(number, SIG_DFL);
      execle("/bin/true", "true", NULL, (char *[]){NULL});
    }
    expect_clean_exit(child);
  }
}

/* A new child resets the signal that we use, and by then none of our timers may have it. */
static void resets_our_signal(char **unused) {
  (void)unused;
  signal(SIGURG, on_urgent);
  usleep(30000);
  char ours[32], line[100];
  (void)snprintf(ours, sizeof ours, "signal: %d/", SIGSTKFLT);
  for (int i = 0; i < 200; i++) {
    pid_t child = fork();
    if (child == 0) {
      FILE *timers = fopen("/proc/self/timers", "r");
      signal(SIGSTKFLT, SIG_DFL);
      EXPECT(timers);
      while (fgets(line, sizeof line, timers)) EXPECT(!strstr(line, ours));
      _exit(0);
    }
    expect_clean_exit(child);
  }
}

static void forks_when_large(char **unused) {
  (void)unused;
  size_t size = (size_t)2 << 30;
  char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED && madvise(memory, size, MADV_NOHUGEPAGE) == 0);
  /* Pages that were only read share one frame, but fork still copies an entry for each. */
  memory[0] = 1;
  EXPECT(madvise(memory, size, MADV_POPULATE_READ) == 0);
  for (int i = 0; i < 3; i++) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    expect_clean_exit(child);
  }
}

static _Atomic bool is_done;

/* Keeps the recorder's locks busy. */
static void *report_code(void *unused) {
  static const char bytes[64];
  vmscope_code code = {sizeof code, "churn", bytes, .size = sizeof bytes};
  __typeof__(vmscope_code_add) *add = dlsym(recorder, "vmscope_code_add");
  for (; !is_done; usleep(200)) EXPECT(add(&code, NULL) == VMSCOPE_OK);
  return unused;
}

SEPARATE static void work_of_child(void) { work(0.05); }
SEPARATE static void work_of_parent(void) { work(0.2); }

static void forks_often(char **unused) {
  load_recorder();
  pthread_t reporter = start_thread(report_code, unused);
  for (int i = 0; i < 1000; i++) {
    pid_t child = fork();
    if (child == 0) {
      static const char bytes[8];
      vmscope_code code = {sizeof code, "in child", bytes, .size = sizeof bytes};
      EXPECT(CALL(vmscope_code_add, &code, NULL) == VMSCOPE_OK);
      if (i % 250 == 0) work_of_child();
      i % 2 ? exit(0) : _exit(0);
    }
    expect_clean_exit(child);
  }
  is_done = true;
  pthread_join(reporter, NULL);
  work_of_parent();
}

/* The argument is a file to write. */
static void reuses_descriptors(char **arguments) {
  work(0.15);
  close_range(0, ~0U, 0);
  for (int number = 0; number < 32; number++)
    EXPECT(open(arguments[0], O_WRONLY | O_APPEND | O_CREAT, 0600) == number);
  work(0.35);
  for (int number = 0; number < 32; number++) EXPECT(write(number, "x", 1) == 1);
  EXPECT(open("/dev/null", O_RDONLY) == 32);
}

/* A deep stack keeps the handler busy for longer. */
SEPARATE static int spin_at_depth(int depth) {
  volatile int below = depth ? spin_at_depth(depth - 1) : 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT(cert-pos47-c)
  while (!is_done) spin(1000);
  return below;
}

static void *spin_deep(void *unused) {
  spin_at_depth(400);
  return unused;
}

/* glibc does these with signals of its own. Here the program has started sampling itself. */
static void changes_user_and_cancels(char **unused) {
  (void)unused;
  load_recorder();
  EXPECT(CALL(vmscope_start, "rate=10000") == VMSCOPE_OK);
  for (int i = 0; i < 500; i++) {
    pthread_t thread = start_thread(spin_deep, NULL);
    for (int k = 0; k < 4; k++) EXPECT(usleep(100) == 0 && seteuid(geteuid()) == 0);
    EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0);
  }
  pthread_cancel(pthread_self());
  EXPECT(CALL(vmscope_stop) == VMSCOPE_OK);
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  puts("done");
}

static int hold_loader(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)object, (void)size, (void)unused;
  usleep(20000);
  return 1;
}

static void *keep_listing_libraries(void *unused) {
  for (; !is_done; usleep(1000)) dl_iterate_phdr(hold_loader, NULL);
  return unused;
}

static void forks_under_the_loader(char **unused) {
  pthread_t thread = start_thread(keep_listing_libraries, unused);
  for (int i = 0; i < 4; i++) {
    usleep(5000);
    pid_t child = fork();
    if (child == 0) {
      work_of_child();
      usleep(120000);
      if ((child = fork()) != 0) expect_clean_exit(child);
      exit(0);
    }
    expect_clean_exit(child);
  }
  is_done = true;
  pthread_join(thread, NULL);
}

PLAY(SCENARIO(leaves), SCENARIO(had_our_signal), SCENARIO(changes_user_and_cancels),
     SCENARIO(forks_under_the_loader), SCENARIO(starts_and_stops), SCENARIO(execs),
     SCENARIO(resets_our_signal), SCENARIO(forks_when_large), SCENARIO(forks_often),
     SCENARIO(reuses_descriptors))
