// Spends equal CPU times in functions of each kind that C++ names in its own way.
#include <ctime>

namespace geometry {

struct Circle {
  double radius;
  __attribute__((always_inline)) double shrink(double by) const {
    return radius / (by + 1.5) / by / by; // in the method
  }
};

template <typename Number> __attribute__((noinline)) double fold(Number seed) {
  double sum = seed;
  for (int i = 0; i < 100000; i++) sum = Circle{sum}.shrink(sum) + 1; // calls the method
  return sum;
}

__attribute__((noinline)) double area(int seed) {
  double sum = seed;
  for (int i = 0; i < 100000; i++) sum = 3 / sum + 1;
  return sum;
}

__attribute__((noinline)) double area(const Circle &circle) {
  double sum = circle.radius;
  for (int i = 0; i < 100000; i++) sum = 5 / sum + 1;
  return sum;
}

} // namespace geometry

namespace {

__attribute__((always_inline)) inline double hidden(double seed) {
  for (int i = 0; i < 100000; i++) seed = 7 / seed + 1;
  return seed;
}

} // namespace

static volatile double result = 1;
static double (*volatile called)(double) = hidden;

template <typename Work> static void spend(Work work) {
  for (std::clock_t end = std::clock() + CLOCKS_PER_SEC / 10; std::clock() < end;) result = work();
}

int main() {
  spend([] { return geometry::fold<long>(static_cast<long>(result)); });
  spend([] { return geometry::area(static_cast<int>(result)); });
  spend([] { return geometry::area(geometry::Circle{result}); });
  spend([] { return hidden(result); });
  spend([] { return called(result); });
}
