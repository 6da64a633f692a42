#include "vm-plugin/hosts/squeak/proxy.h"

enum { MAJOR_VERSION = 1, LEAST_MINOR_VERSION = 3 };

typedef int64_t proxy_function(int64_t, int64_t, int64_t);

static void *const *functions;
static bool is_wide;

static int64_t call(enum proxy_slot slot, int64_t first, int64_t second, int64_t third) {
  return ((proxy_function *)functions[slot])(first, second, third);
}

bool proxy_set(const void *table) {
  functions = table;
  is_wide = false;
  if (PROXY(MAJOR_VERSION) != MAJOR_VERSION || PROXY(MINOR_VERSION) < LEAST_MINOR_VERSION)
    return false;
  int64_t any_object = call(PROXY_CLASS_ARRAY, 0, 0, 0);
  is_wide = PROXY(BYTE_SIZE, any_object) == 8 * PROXY(SLOT_COUNT, any_object);
  return true;
}

int64_t proxy_call(enum proxy_slot slot, int64_t first, int64_t second, int64_t third) {
  int64_t result = call(slot, first, second, third);
  return is_wide ? result : (int32_t)result;
}

char *proxy_bytes(reference object) { return (char *)call(PROXY_FIRST_BYTE, object, 0, 0); }

double proxy_float_value(reference object) {
  return ((double (*)(int64_t))functions[PROXY_FLOAT_VALUE])(object);
}

reference proxy_float_object(double value) {
  int64_t result = ((int64_t(*)(double))functions[PROXY_FLOAT_OBJECT])(value);
  return is_wide ? result : (int32_t)result;
}
