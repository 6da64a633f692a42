/* Loops with one line each that ends in a slow instruction: slow_lines divide|load|fault SECONDS */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { ROUNDS = 100000, CELLS = 1 << 22, PAGE = 4096, PAGES = 256 };

static unsigned cells[CELLS];
static volatile double sink;

__attribute__((noinline)) static double divide(double x) {
  long sum = 0;
  for (long i = 0; i < ROUNDS; i++) {
    x = 3.7 / (3.7 / x); /* slow divide */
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

__attribute__((noinline)) static void fault(void) {
  size_t size = (size_t)PAGES * PAGE;
  volatile char *pages =
      mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) abort();
  for (size_t i = 0; i < size; i += PAGE) {
    sink = 0;
    pages[i] = 1; /* slow fault */
  }
  munmap((void *)pages, size);
}

int main(int count, char **arguments) {
  if (count != 3) return EXIT_FAILURE;
  int loads = strcmp(arguments[1], "load") == 0;
  for (unsigned i = 0; loads && i < CELLS; i++) cells[i] = (i * 20077 + 12345) % CELLS;
  clock_t end = clock() + (clock_t)(strtod(arguments[2], NULL) * CLOCKS_PER_SEC);
  for (unsigned at = 0; clock() < end;)
    if (loads)
      at = load(at);
    else if (strcmp(arguments[1], "divide") == 0)
      sink = divide(sink + 1.3);
    else
      fault();
  return EXIT_SUCCESS;
}
