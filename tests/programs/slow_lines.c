/* Two loops, each with one line that ends in a slow instruction: slow_lines divide|load SECONDS */
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ROUNDS = 100000, CELLS = 1 << 22 };

static unsigned cells[CELLS];
static volatile double sink;

__attribute__((noinline)) static double divide(double x) {
  long sum = 0;
  for (long i = 0; i < ROUNDS; i++) {
    x = 3.7 / x; /* slow divide */
    sum ^= i;
  }
  return x + (double)sum;
}

__attribute__((noinline)) static unsigned load(unsigned at) {
  long sum = 0;
  for (long i = 0; i < ROUNDS; i++) {
    at = cells[at]; /* slow load */
    sum ^= i;
  }
  sink = (double)sum;
  return at;
}

int main(int count, char **arguments) {
  if (count != 3) return EXIT_FAILURE;
  int divides = strcmp(arguments[1], "divide") == 0;
  for (unsigned i = 0; !divides && i < CELLS; i++) cells[i] = (i * 20077 + 12345) % CELLS;
  clock_t end = clock() + (clock_t)(strtod(arguments[2], NULL) * CLOCKS_PER_SEC);
  for (unsigned at = 0; clock() < end;)
    if (divides)
      sink = divide(sink + 1.3);
    else
      at = load(at);
  return EXIT_SUCCESS;
}
