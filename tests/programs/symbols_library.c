/* A library whose time goes to one division in a static function, through an inlined one. Built
 * with -DHOT=name, so that two libraries can differ in nothing but that name. */
#ifndef HOT
#define HOT hot
#endif

double before(double x);
double work(long rounds);

double before(double x) { return x + 1; }

static inline __attribute__((always_inline)) double divide(double x) {
  for (int i = 0; i < 100; i++) x = x / 1.0001 + 1; /* the hot line */
  return x;
}

static __attribute__((noinline)) double HOT(long rounds) {
  double sum = 0;
  for (long i = 0; i < rounds; i++) {
    sum += divide((double)i); /* the inlined call */
  }
  return sum;
}

double work(long rounds) { return before(HOT(rounds)); }
