#include "analysis/symbols/demangle.h"
#include "tests/unit/unit.h"

static void check(const char *symbol, enum demangling how, const char *expected) {
  struct buffer name = {0};
  buffer_add_string(&name, ">");
  assert_int_equal(demangle(&name, symbol, how), expected[0] != '\0');
  assert_string_equal(buffer_string(&name) + 1, expected);
  buffer_free(&name);
}

static void names_are_as_written(void **state) {
  (void)state;
  check("_ZN8geometry4areaERKNS_6CircleE", DEMANGLE_NAME, "geometry::area");
  check("_ZN8geometry4areaEi.cold", DEMANGLE_SIGNATURE, "geometry::area(int) [clone .cold]");
  check("_ZN8geometry4foldIlEEdT_", DEMANGLE_SIGNATURE, "geometry::fold<long>(long)");
  check("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", DEMANGLE_SIGNATURE,
        "core::ptr::drop_in_place");
  check("_ZN4main4work28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE.llvm.123", DEMANGLE_NAME,
        "main::work::{{closure}}");
  check("_RNvNtCs1234_7mycrate3foo3bar", DEMANGLE_NAME, "mycrate::foo::bar");
  check("julia_YY.sort_byNOT.YY.23_7428.2", DEMANGLE_NAME, "#sort_by!#23");
  check("japi1_sortNOT._12.1", DEMANGLE_SIGNATURE, "japi1_sort!_12.1");
}

static void other_symbols_are_left_alone(void **state) {
  (void)state;
  const char *symbols[] = {"",       "f",        "i",          "main",        "_start",
                           "_Z",     "_ZN3foo",  "_R",         "_RNvC3foo9",  "_Run",
                           "julia_", "julia__1", "julia_init", "julia_set_2d"};
  for (size_t i = 0; i < sizeof symbols / sizeof *symbols; i++)
    check(symbols[i], DEMANGLE_SIGNATURE, "");
}

/* Each parameter is a pair of the one before, so in full the name has billions of characters. */
static void a_name_that_explodes_is_cut(void **state) {
  (void)state;
  struct buffer symbol = {0}, name = {0};
  buffer_add_string(&symbol, "_Z1f1pIiiE");
  for (const char *id = "0123456789ABCDEFGHIJKLMNOPQRSTUV"; *id; id++)
    buffer_format(&symbol, "S_IS%c_S%c_E", *id, *id);
  assert_true(demangle(&name, buffer_string(&symbol), DEMANGLE_SIGNATURE));
  assert_string_equal(buffer_string(&name) + DEMANGLED_MAX_SIZE, "...");
  buffer_free(&symbol);
  buffer_free(&name);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(names_are_as_written),
                                     cmocka_unit_test(other_symbols_are_left_alone),
                                     cmocka_unit_test(a_name_that_explodes_is_cut)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
