/* A program that publishes a few bytes of code through the C interface. It prints its pid first. */
#include "scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <vmscope.h>

/* Line 10: mov eax, 0. Line 20: dec rdi; jnz back. Line 30: ret. */
static const unsigned char loop[] = {0xb8, 0, 0, 0, 0, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
static const vmscope_line lines[] = {{0, 10}, {5, 20}, {10, 30}};

static vmscope_status publish(const char *formats) {
  vmscope_value argument = {VMSCOPE_STRING, strlen(formats), {.data = formats}}, result;
  return vmscope_call("publish", &argument, 1, &result);
}

static void *copy_loop(void) {
  void *page = mmap(NULL, sizeof loop, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(page != MAP_FAILED);
  return memcpy(page, loop, sizeof loop);
}

static uint64_t add(const char *name, const void *address) {
  uint64_t id;
  vmscope_code code = {sizeof code, name, address,        sizeof loop,
                       "guest.src", 10,   .lines = lines, .line_count = 3};
  errno = EDOM;
  EXPECT(vmscope_code_add(&code, &id) == VMSCOPE_OK && errno == EDOM);
  return id;
}

static void spend(const void *code, double seconds) {
  for (double end = cpu_seconds() + seconds; cpu_seconds() < end;) ((void (*)(long))code)(1000000);
}

static void add_and_spend(const char *name, double seconds) {
  void *code = copy_loop();
  add(name, code);
  spend(code, seconds);
}

/* Five names get a tenth of a second each. */
static void life(char **arguments) {
  void *code = copy_loop(), *elsewhere = copy_loop();
  add("earlier", code);
  EXPECT(publish("jitdump") == VMSCOPE_OK);
  spend(code, 0.1);
  uint64_t id = add("moved", code);
  spend(code, 0.05);
  EXPECT(vmscope_code_move(id, elsewhere) == VMSCOPE_OK);
  spend(elsewhere, 0.05);
  add("inherited", code);
  pid_t child = fork();
  if (child == 0) {
    spend(code, 0.1);
    add_and_spend("forked", 0.1);
    exit(0);
  }
  expect_clean_exit(child);
  execl("/proc/self/exe", arguments[-2], "named", "jitdump", "after exec", NULL);
  EXPECT(false);
}

/* Publishes, unless the first argument is empty, and runs code of each name that follows. */
static void named(char **arguments) {
  if (*arguments[0] && publish(arguments[0]) != VMSCOPE_OK) puts(vmscope_error());
  while (*++arguments) add_and_spend(*arguments, 0.1);
}

static size_t count_threads(void) {
  struct stat folder;
  EXPECT(stat("/proc/self/task", &folder) == 0);
  return folder.st_nlink - 2;
}

static void on_and_off(char **unused) {
  (void)unused;
  EXPECT(publish("perfmap") == VMSCOPE_OK && publish("perfmap") == VMSCOPE_OK);
  add("while on", copy_loop());
  EXPECT(publish("") == VMSCOPE_OK && count_threads() == 1);
  add("while off", copy_loop());
}

static void inherits(char **unused) {
  (void)unused;
  void *code = copy_loop();
  add("inherited", code);
  pid_t child = fork();
  if (child == 0) {
    spend(code, 0.3);
    _exit(0);
  }
  printf("%d\n", child);
  expect_clean_exit(child);
}

static void closes_descriptors(char **arguments) {
  add("before", copy_loop());
  closefrom(3);
  for (int i = 3; i < 20; i++) EXPECT(open(arguments[0], O_WRONLY | O_CREAT, 0600) == i);
  add("after", copy_loop());
}

static void limits_files(char **unused) {
  (void)unused;
  EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000}) == 0);
  for (int i = 0; i < 100; i++) add("one of many", copy_loop());
}

/* The kernel refuses this to a process with a second thread. */
static void needs_one_thread(char **unused) {
  (void)unused;
  add("before", copy_loop());
  EXPECT(unshare(CLONE_THREAD) == 0 && count_threads() == 2);
  add("after", copy_loop());
}

static void *add_many(void *unused) {
  for (int i = 0; i < 500; i++) add("one of many", copy_loop());
  return unused;
}

static void threads(char **unused) {
  pthread_t others[4];
  for (size_t i = 0; i < 4; i++) others[i] = start_thread(add_many, unused);
  for (size_t i = 0; i < 4; i++) pthread_join(others[i], NULL);
  pthread_exit(NULL);
}

__attribute__((constructor)) static void tell_pid(void) {
  dprintf(STDOUT_FILENO, "%d\n", getpid());
}

PLAY(SCENARIO(life), SCENARIO(named), SCENARIO(on_and_off), SCENARIO(inherits),
     SCENARIO(closes_descriptors), SCENARIO(limits_files), SCENARIO(needs_one_thread),
     SCENARIO(threads))
