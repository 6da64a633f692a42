/* A library for the FFI to call, which is built without frame pointers. */
int call_back(int (*callback)(int), int depth);
double crunch(double x);

static volatile int sink;

__attribute__((noinline)) static int descend(int (*callback)(int), int depth) {
  for (int i = 0; i < 20; i++) sink += i;
  sink += depth ? descend(callback, depth - 1) : callback(depth);
  return sink;
}

int call_back(int (*callback)(int), int depth) { return descend(callback, depth) & 1; }

double crunch(double x) {
  for (int i = 0; i < 200; i++) x = x / 1.0001 + 1;
  return x;
}
