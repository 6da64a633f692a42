/* Spies in several threads, through the primitives. */
#include "scenario.h"

#include <vmscope.h>

enum { THREADS = 32, DEPTH = 400, LOST_COLUMN = 5 };

static pthread_barrier_t barrier;
static _Atomic int is_done;

static vmscope_value begin(const char *options) {
  vmscope_value spy, argument = {VMSCOPE_STRING, strlen(options), {.data = options}};
  EXPECT(vmscope_call("spy_begin", &argument, 1, &spy) == VMSCOPE_OK);
  return spy;
}

static void end(vmscope_value spy) { EXPECT(vmscope_call("spy_end", &spy, 1, NULL) == VMSCOPE_OK); }

static void *end_with_the_others(void *unused) {
  vmscope_value spy = begin("");
  pthread_barrier_wait(&barrier);
  end(spy);
  return unused;
}

static void first_ends_at_once(char **arguments) {
  (void)arguments;
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS);
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(end_with_the_others, NULL);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

SEPARATE static int descend(int depth) { // NOLINT(misc-no-recursion)
  while (!depth && !is_done) work(0.01);
  volatile int below = depth ? descend(depth - 1) : 0;
  return below + 1;
}

static void *work_deep_down(void *unused) {
  descend(DEPTH);
  return unused;
}

/* Building the inner profile takes longer than these samples need to fill the ring. Prints how
 * many were lost meanwhile. */
static void end_beside_deep_stacks(char **arguments) {
  (void)arguments;
  vmscope_value outer = begin("rate=10000"), inner = begin(""), before, after;
  pthread_t thread = start_thread(work_deep_down, NULL);
  sleep(3);
  EXPECT(vmscope_call("status", NULL, 0, &before) == VMSCOPE_OK);
  end(inner);
  EXPECT(vmscope_call("status", NULL, 0, &after) == VMSCOPE_OK);
  is_done = 1;
  pthread_join(thread, NULL);
  end(outer);
  EXPECT(strcmp(vmscope_rows_column_name(after.as.rows, LOST_COLUMN), "lost") == 0);
  printf("%lld\n", (long long)(vmscope_rows_value(after.as.rows, 0, LOST_COLUMN).as.integer -
                               vmscope_rows_value(before.as.rows, 0, LOST_COLUMN).as.integer));
}

static void *expect_a_timer_at_once(void *unused) {
  vmscope_value spy = begin("");
  FILE *timers = fopen("/proc/self/timers", "r");
  EXPECT(timers);
  char ours[32], line[100] = "";
  (void)snprintf(ours, sizeof ours, "/tid.%d\n", gettid());
  while (!strstr(line, ours)) EXPECT(fgets(line, sizeof line, timers));
  (void)fclose(timers);
  end(spy);
  return unused;
}

/* The sampler thread looks for new threads ever less often while it finds none. */
static void begins_in_a_new_thread(char **arguments) {
  (void)arguments;
  vmscope_value outer = begin("");
  usleep(400000);
  pthread_join(start_thread(expect_a_timer_at_once, NULL), NULL);
  end(outer);
}

PLAY(SCENARIO(first_ends_at_once), SCENARIO(end_beside_deep_stacks),
     SCENARIO(begins_in_a_new_thread))
