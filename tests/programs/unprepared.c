/* Programs with no vmscope inside. Each says "ready", and goes on at the end of its input. */
#include "scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

static void await_input(void) {
  char byte;
  while (read(STDIN_FILENO, &byte, 1) > 0) continue;
}

static void be_ready(void) {
  dprintf(STDOUT_FILENO, "ready\n");
  await_input();
}

SEPARATE static void old_thread(void) { work(0.2); }
SEPARATE static void new_thread(void) { work(0.2); }
SEPARATE static void old_child(void) { work(0.2); }
SEPARATE static void new_child(void) { work(0.2); }
SEPARATE static void after_exec(char **unused) { (void)unused, work(0.2); }

static void *run_old_thread(void *unused) {
  await_input();
  old_thread();
  return unused;
}

static void *run_new_thread(void *unused) {
  pthread_setname_np(pthread_self(), "newcomer");
  new_thread();
  return unused;
}

static void tree(char **arguments) {
  pid_t children[3];
  if ((children[0] = fork()) == 0) await_input(), old_child(), _exit(0);
  pthread_t old = start_thread(run_old_thread, NULL);
  pthread_setname_np(old, "veteran");
  be_ready();
  if ((children[1] = fork()) == 0) new_child(), _exit(0);
  if ((children[2] = fork()) == 0) execl(arguments[-2], "again", "after_exec", NULL), _exit(1);
  pthread_join(start_thread(run_new_thread, NULL), NULL);
  pthread_join(old, NULL);
  for (size_t i = 0; i < 3; i++) expect_clean_exit(children[i]);
}

SEPARATE static void in_handler(int signal) { (void)signal, work(0.2); }

SEPARATE static void in_kernel(void) {
  static char bytes[1 << 20];
  int zeros = open("/dev/zero", O_RDONLY);
  for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;)
    EXPECT(read(zeros, bytes, sizeof bytes) > 0);
}

SEPARATE static int deep(int levels) { // NOLINT(misc-no-recursion)
  volatile char room[1024];
  room[0] = 0;
  if (!levels) work(0.2);
  return (levels ? deep(levels - 1) : 0) + room[0];
}

static void stacks(char **unused) {
  (void)unused;
  be_ready();
  signal(SIGUSR1, in_handler);
  raise(SIGUSR1);
  in_kernel();
  EXPECT(deep(100) == 0);
}

/* Each library in turn, and then generated code in the place of the last. */
static void reuses_addresses(char **libraries) {
  /* A loop that counts down its argument, with junk in the frame pointer. */
  static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xfd, 0x48, 0xff,
                                       0xcf, 0x75, 0xf8, 0x5d, 0xc3};
  be_ready();
  char *place = NULL;
  for (; *libraries; libraries++) {
    void *library = dlopen(*libraries, RTLD_NOW);
    EXPECT(library && (!place || place == dlsym(library, "work")));
    place = dlsym(library, "work");
    for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;) ((double (*)(long))place)(10000);
    dlclose(library);
  }
  place -= (size_t)place % (size_t)getpagesize();
  EXPECT(mmap(place, sizeof loop, PROT_READ | PROT_WRITE | PROT_EXEC,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == place);
  memcpy(place, loop, sizeof loop);
  for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;) ((void (*)(long))place)(1000000);
  usleep(200000); /* generated code can be read only while its process lives */
}

static void undumpable(char **unused) {
  (void)unused;
  EXPECT(prctl(PR_SET_DUMPABLE, 0) == 0);
  be_ready();
}

PLAY(SCENARIO(tree), SCENARIO(after_exec), SCENARIO(stacks), SCENARIO(reuses_addresses),
     SCENARIO(undumpable))
