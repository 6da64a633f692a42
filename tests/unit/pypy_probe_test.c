/* Finding the fields of PyPy's code objects, among words that only look like them. */
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/pypy/layout.h"

enum { STRING_TYPE = 0x48, PADDING = 3, FIELD = 14, WORDS = 64 };

struct string {
  struct pypy_string header;
  char bytes[8];
};

static const struct string wanted = {{STRING_TYPE, .length = 6}, "wanted"},
                           other = {{STRING_TYPE, .length = 5}, "other"},
                           moved = {{(uint32_t)-42, .length = 6}, "wanted"};

static uint32_t offset_with_padding(const struct string *first, const struct string *second) {
  uint64_t objects[3][WORDS] = {
      {[PADDING] = (uintptr_t)first, [FIELD] = (uintptr_t)&wanted},
      {[PADDING] = (uintptr_t)second, [FIELD] = (uintptr_t)&other},
      {[PADDING] = 0x6f637473696c3c00, [FIELD] = (uintptr_t)&other},
  };
  const uint64_t codes[WITNESSES] = {(uintptr_t)objects[0], (uintptr_t)objects[1],
                                     (uintptr_t)objects[2]};
  struct memory memory;
  memory_begin(&memory, NULL);
  return pypy_offset_of_text(&memory, codes, text_of("wanted"));
}

static void a_stale_pointer_in_the_padding_is_not_taken_for_the_field(void **state) {
  (void)state;
  assert_int_equal(offset_with_padding(NULL, NULL), FIELD * WORD);
  assert_int_equal(offset_with_padding(&wanted, NULL), FIELD * WORD);
  assert_int_equal(offset_with_padding(&wanted, &other), FIELD * WORD);
  assert_int_equal(offset_with_padding(&moved, &moved), FIELD * WORD);
  assert_int_equal(pypy.string_type, STRING_TYPE);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_stale_pointer_in_the_padding_is_not_taken_for_the_field),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
