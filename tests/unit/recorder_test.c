/* The recorder through its public functions: arguments, the registry against a simple model, and a
 * sweep of allocation failures, which make/test.mk routes here. */
#include "protocol/vmscope.h"
#include "tests/unit/unit.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

static _Atomic long allocations_left = -1; /* before one fails */

// NOLINTBEGIN(bugprone-macro-parentheses)
#define WRAP(name, parameters, arguments)                                                          \
  void *__real_##name parameters;                                                                  \
  void *__wrap_##name parameters;                                                                  \
  void *__wrap_##name parameters {                                                                 \
    return allocations_left-- == 0 ? NULL : __real_##name arguments;                               \
  }
// NOLINTEND(bugprone-macro-parentheses)
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))

#define INTEGER(value)                                                                             \
  {                                                                                                \
    VMSCOPE_INTEGER, 0, { .integer = (value) }                                                     \
  }
#define DOUBLE(value)                                                                              \
  {                                                                                                \
    VMSCOPE_DOUBLE, 0, { .real = (value) }                                                         \
  }
#define STRING(text)                                                                               \
  {                                                                                                \
    VMSCOPE_STRING, sizeof(text) - 1, { .data = (text) }                                           \
  }

static char memory[4096];

static void wrong_calls_name_their_cause(void **unused) {
  (void)unused;
  static const struct {
    const char *name;
    size_t count;
    vmscope_value arguments[3];
    const char *message;
  } calls[] = {{"begin", 0, {{0}}, "no primitive 'begin'"},
               {"stop", 1, {INTEGER(1)}, "takes 0 arguments, not 1"},
               {"start", 1, {INTEGER(1)}, "(options) must be of type string, not integer"},
               {"start", 1, {STRING("rate=0")}, "from 1 to 10000, not '0'"},
               {"start", 1, {STRING("rate=10001")}, "from 1 to 10000"},
               {"start", 1, {STRING("rate=1.5")}, "whole number"},
               {"start", 1, {STRING("speed=1")}, "unknown option 'speed'"},
               {"start", 1, {STRING("mode=fast")}, "cpu or wall"},
               {"start", 1, {STRING("budget=nan")}, "budget must be a number"},
               {"start", 1, {STRING("rate=1\0")}, "zero byte"},
               {"code_remove", 1, {DOUBLE(1.5)}, "must be of type integer"},
               {"code_remove", 1, {DOUBLE(1e9)}, "no living code"},
               {"code_add", 3, {STRING("wild"), INTEGER(0x7000000), INTEGER(16)}, "cannot be read"},
               {"code_add", 3, {STRING("huge"), INTEGER(0x7000000), INTEGER(-1)}, "must have 1 to"},
               {"viewer", 1, {INTEGER(2)}, "1 or 0"}};
  for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
    assert_int_not_equal(vmscope_call(calls[i].name, calls[i].arguments, calls[i].count, NULL), 0);
    if (!strstr(vmscope_error(), calls[i].message)) fail_msg("%s", vmscope_error());
  }
}

static vmscope_rows *rows_of(const char *primitive) {
  vmscope_value result;
  assert_int_equal(vmscope_call(primitive, NULL, 0, &result), VMSCOPE_OK);
  return result.as.rows;
}

/* The model is the id that owns each byte. */
static void disown(uint64_t *owners, uint64_t id) {
  for (size_t i = 0; id && i < sizeof memory; i++)
    if (owners[i] == id) owners[i] = 0;
}

static void own(uint64_t *owners, uint64_t id, size_t offset, size_t size) {
  disown(owners, id);
  for (size_t i = offset; i < offset + size; i++) {
    disown(owners, owners[i]);
  }
  for (size_t i = offset; i < offset + size; i++) owners[i] = id;
}

static void assert_registry_is(const uint64_t *owners) {
  static uint64_t found[sizeof memory];
  memset(found, 0, sizeof found);
  vmscope_rows *rows = rows_of("code");
  for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
    int64_t offset = vmscope_rows_value(rows, row, 2).as.integer - (intptr_t)memory;
    for (int64_t i = 0; i < vmscope_rows_value(rows, row, 3).as.integer; i++) {
      assert_int_equal(found[offset + i], 0);
      found[offset + i] = (uint64_t)vmscope_rows_value(rows, row, 0).as.integer;
    }
  }
  vmscope_rows_free(rows);
  assert_memory_equal(found, owners, sizeof found);
}

static void the_registry_agrees_with_a_model(void **unused) {
  (void)unused;
  static uint64_t owners[sizeof memory];
  uint64_t seed = 11;
  for (int step = 0; step < 3000; step++) {
    uint64_t id = owners[random_below(&seed, sizeof memory)];
    size_t size = 0, offset = random_below(&seed, sizeof memory - 100);
    for (size_t i = 0; id && i < sizeof memory; i++) size += owners[i] == id;
    if (!id) {
      vmscope_code code = {sizeof code, "code", memory + offset,
                           .size = 1 + random_below(&seed, 100)};
      assert_int_equal(vmscope_code_add(&code, &id), VMSCOPE_OK);
      own(owners, id, offset, code.size);
    } else if (random_below(&seed, 2)) {
      assert_int_equal(vmscope_code_move(id, memory + offset), VMSCOPE_OK);
      own(owners, id, offset, size);
    } else {
      assert_int_equal(vmscope_code_remove(id), VMSCOPE_OK);
      assert_int_equal(vmscope_code_change(id), VMSCOPE_NOT_FOUND);
      disown(owners, id);
    }
    assert_registry_is(owners);
  }
}

static int64_t status_field(const char *name) {
  vmscope_rows *rows = rows_of("status");
  size_t column = 0;
  while (strcmp(vmscope_rows_column_name(rows, column), name) != 0) column++;
  int64_t value = vmscope_rows_value(rows, 0, column).as.integer;
  vmscope_rows_free(rows);
  return value;
}

__attribute__((noinline)) static void work_until_taken(int64_t count) {
  while (status_field("taken") < count)
    for (volatile int i = 0; i < 1000000; i++) {
    }
}

static void stop_pauses_and_clear_discards(void **unused) {
  (void)unused;
  assert_int_equal(vmscope_start("rate=10000&fresh"), VMSCOPE_OK);
  work_until_taken(100);
  assert_int_equal(vmscope_stop(), VMSCOPE_OK);
  int64_t first = status_field("taken");
  assert_int_equal(status_field("running"), 0);
  assert_int_equal(vmscope_start("rate=10000"), VMSCOPE_OK);
  assert_true(status_field("taken") >= first);
  work_until_taken(first + 100);
  assert_int_equal(vmscope_stop(), VMSCOPE_OK);

  vmscope_rows *rows = rows_of("samples");
  assert_int_equal(vmscope_rows_count(rows), status_field("taken"));
  size_t in_loop = 0;
  for (size_t row = 0; row < vmscope_rows_count(rows); row++)
    in_loop +=
        llabs(vmscope_rows_value(rows, row, 0).as.integer - (intptr_t)work_until_taken) < 1024;
  assert_true(in_loop > vmscope_rows_count(rows) / 2);
  vmscope_rows_free(rows);
  assert_int_equal(vmscope_clear(), VMSCOPE_OK);
  assert_int_equal(status_field("taken"), 0);
}

static vmscope_status record_something(void) {
  uint64_t id;
  vmscope_value result = {0};
  vmscope_code code = {sizeof code, "code", memory, sizeof memory, .file = "file"};
  vmscope_status status = vmscope_start("fresh");
  if (!status) status = vmscope_code_add(&code, &id);
  memory[0]++;
  if (!status) status = vmscope_code_change(id);
  if (!status) status = vmscope_call("samples", NULL, 0, &result);
  if (!status) vmscope_rows_free(result.as.rows);
  if (!status) status = vmscope_code_remove(id);
  vmscope_stop();
  return status;
}

static void every_allocation_may_fail(void **unused) {
  (void)unused;
  long failures = 0;
  for (long fault = 0;; fault++) {
    allocations_left = fault;
    vmscope_status status = record_something();
    bool has_struck = atomic_exchange(&allocations_left, -1) < 0;
    if (status) assert_int_equal(status, VMSCOPE_NO_MEMORY);
    failures += status != VMSCOPE_OK;
    assert_int_equal(record_something(), VMSCOPE_OK);
    if (!has_struck) break;
  }
  assert_true(failures > 3);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(wrong_calls_name_their_cause),
                                     cmocka_unit_test(the_registry_agrees_with_a_model),
                                     cmocka_unit_test(stop_pauses_and_clear_discards),
                                     cmocka_unit_test(every_allocation_may_fail)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
