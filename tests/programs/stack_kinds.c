/* Works under several kinds of stack in turn, each for the seconds of its argument. */
#include "scenario.h"

#include <alloca.h>
#include <signal.h>

enum { DEPTH = 300, NUMBERS = 1000 };

static double duration;
static volatile int sink;

SEPARATE static void leaf(void) { work(duration); }

SEPARATE static void deep(int levels) { // NOLINT(misc-no-recursion)
  volatile unsigned char room[128];
  room[0] = 0;
  levels ? deep(levels - 1) : leaf();
  sink = room[0];
}

SEPARATE static void with_alloca(size_t size) {
  volatile unsigned char *room = alloca(size);
  room[0] = 0;
  leaf();
  sink = room[0];
}

SEPARATE static void in_vdso(void) {
  for (double end = cpu_seconds() + duration; cpu_seconds() < end;)
    for (int i = 0; i < NUMBERS; i++) sink = wall_seconds() > 0;
}

SEPARATE static int compare(const void *left, const void *right) {
  return sink = strcmp(left, right); /* through the PLT */
}

SEPARATE static void called_back(void) {
  static char numbers[NUMBERS][8];
  for (double end = cpu_seconds() + duration; cpu_seconds() < end;) {
    for (int i = 0; i < NUMBERS; i++)
      (void)snprintf(numbers[i], sizeof *numbers, "%d", i * 7919 % 997);
    qsort(numbers, NUMBERS, sizeof *numbers, compare);
  }
}

SEPARATE static void handler(int signal) {
  leaf();
  sink = signal;
}

SEPARATE static void signalled(void) {
  EXPECT(signal(SIGUSR1, handler) != SIG_ERR && raise(SIGUSR1) == 0);
}

SEPARATE static void *in_thread(void *argument) {
  leaf();
  sink = 0;
  return argument;
}

SEPARATE static _Noreturn void never_returns(void) {
  leaf();
  exit(0);
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  duration = strtod(arguments[1], NULL);
  deep(DEPTH);
  with_alloca(strlen(arguments[0]));
  in_vdso();
  called_back();
  signalled();
  pthread_join(start_thread(in_thread, NULL), NULL);
  never_returns();
}
