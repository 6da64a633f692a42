/* Telling a frame that a fault has stopped from one that is in a call. */
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/dotnet/visit.h"

/* `before` is the eight bytes that precede the frame's instruction. */
static bool is_taken_for_fault(uint64_t before, bool was_pushed) {
  static struct walk walk;
  uint64_t code[4] = {0, 0, before}, pc = (uintptr_t)&code[3];
  uint64_t stack[2] = {was_pushed ? pc : 0};
  walk = (struct walk){.sample.frame_count = 2, .frames[1].flags = FRAME_RETURN};
  walk.registers.value[REGISTER_PC] = pc;
  walk.registers.value[REGISTER_SP] = (uintptr_t)&stack[1];
  memory_begin(&walk.memory, NULL);
  dotnet_is_entered = true;
  dotnet_visit(&walk, false);
  assert_int_equal(walk.is_interrupted, !(walk.frames[1].flags & FRAME_RETURN));
  return walk.is_interrupted;
}

static void a_call_is_no_fault(void **state) {
  (void)state;
  assert_false(is_taken_for_fault(0x00000010e8909090, true));
  assert_false(is_taken_for_fault(0xd0ff909090909090, true));
}

static void a_fault_at_a_methods_start_is_noticed_wherever_its_header_lies(void **state) {
  (void)state;
  for (uint64_t byte = 0; byte < 256; byte++)
    assert_true(is_taken_for_fault(0x00007fa000aa8000 | byte << 24, false));
  assert_true(is_taken_for_fault(0x00007fa0e7aa8000, true));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_call_is_no_fault),
      cmocka_unit_test(a_fault_at_a_methods_start_is_noticed_wherever_its_header_lies)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
