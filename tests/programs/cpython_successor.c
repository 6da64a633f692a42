/* A library that is nearly as large as libpython, and so is put where that has just been. */
#include <time.h>

char padding[6 << 20];

__attribute__((constructor)) static void succeed(void) {
  for (clock_t until = clock() + CLOCKS_PER_SEC / 20; clock() < until;)
    for (volatile int i = 0; i < 100000; i++) continue;
}
