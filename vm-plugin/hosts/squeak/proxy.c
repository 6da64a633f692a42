#include "vm-plugin/hosts/squeak/proxy.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/runtime.h"

enum { TABLE_SEARCHED = 150 }; /* entries; the last of ours is at 119, or in Pharo at 109 */

static void *functions[PROXY_COUNT];
static bool is_wide;

static int64_t call(enum proxy_function function, int64_t first, int64_t second, int64_t third) {
  return ((int64_t(*)(int64_t, int64_t, int64_t))functions[function])(first, second, third);
}

static bool is_in_table(const void *table, const void *function) {
  struct memory memory;
  memory_begin(&memory, NULL);
  for (size_t i = 0; i < TABLE_SEARCHED; i++)
    if (memory_u64(&memory, (uintptr_t)table + i * sizeof function) == (uintptr_t)function)
      return true;
  return false;
}

const char *proxy_bind(const void *table) {
#define PROXY_SYMBOL(name, symbol) symbol,
  static const char *const symbols[] = {PROXY_FUNCTIONS(PROXY_SYMBOL)};
  for (size_t i = 0; i < PROXY_COUNT; i++) {
    functions[i] = runtime_symbol(symbols[i]);
    if (!functions[i] || !is_in_table(table, functions[i])) return symbols[i];
  }
  is_wide = false;
  int64_t any_object = call(PROXY_CLASS_ARRAY, 0, 0, 0);
  is_wide = PROXY(BYTE_SIZE, any_object) == 8 * PROXY(SLOT_COUNT, any_object);
  return NULL;
}

int64_t proxy_call(enum proxy_function function, int64_t first, int64_t second, int64_t third) {
  int64_t result = call(function, first, second, third);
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
