/* The names of .NET, Julia and Ruby, as those VMs write them. */
#include "protocol/code_maps/dialect.h"
#include "tests/unit/unit.h"

static struct meaning meaning_of(const char *name) {
  struct meaning meaning;
  assert_non_null(dialect_read_name(text_of(name), &meaning));
  return meaning;
}

/* `expected` is FUNCTION|FILE|LINE. */
static void check(const char *name, const char *expected) {
  struct guest_function function = meaning_of(name).function;
  struct buffer found = {0};
  buffer_add(&found, function.name.data, function.name.size);
  buffer_add_string(&found, "|");
  buffer_add(&found, function.file.data, function.file.size);
  buffer_format(&found, "|%u", function.line);
  assert_string_equal(buffer_string(&found), expected);
  buffer_free(&found);
}

static void dotnet(void **unused) {
  (void)unused;
  check("int64 [app] Demo.P::Crunch(int32)[OptimizedTier1OSR]", "Demo.P::Crunch|app|0");
  check("instance class [System.Runtime]System.String[] [System.Linq] A+B`1[System.Int32[]]::"
        "<Run>b__1_0(valuetype [X]Y,!0[])[PreJIT]",
        "A+B`1[System.Int32[]]::<Run>b__1_0|System.Linq|0");
  check("int32 [Anonymously Hosted DynamicMethods Assembly] dynamicClass::lambda_method1(int32)",
        "dynamicClass::lambda_method1|Anonymously Hosted DynamicMethods Assembly|0");
  check("stub ReportStubBlock<VSD_DispatchStub>", "||0");
  assert_true(meaning_of("stub<7> GenerateResolveStub<VSD_ResolveStub>").has_no_frame);
  assert_int_not_equal(meaning_of("void [a] T::M(int32)[QuickJitted]").function.column,
                       meaning_of("void [a] T::M(string)[QuickJitted]").function.column);
  assert_int_equal(meaning_of("void [a] T::M(int32)[QuickJitted]").function.column,
                   meaning_of("void [a] T::M(int32)[PreJIT]").function.column);
}

static void julia(void **unused) {
  (void)unused;
  check("julia_sort_by!_1039", "sort_by!||0");
  check("japi1_#7_2_55", "#7_2||0");
  check("jfptr_sort!_1040", "||0");
}

static void ruby(void **unused) {
  (void)unused;
  check("[JIT] block in each@/opt/ruby@4/a.rb:12", "block in each|/opt/ruby@4/a.rb|12");
  check("[JIT] -@@a.rb:3", "-@|a.rb|3");
  check("[JIT] -@a.rb:3", "-|a.rb|3");
  check("[JIT] Set#add", "Set#add||0");
  check("zjit::times@<internal:numeric>:257", "times|<internal:numeric>|257");
  check("zjit::ZJIT entry trampoline", "||0");
}

static void the_names_of_others_are_left_alone(void **unused) {
  (void)unused;
  const char *names[] = {"wasm[0]::function(1)", "void ns::f(int)", "::()", "stub x", "work_12"};
  struct meaning meaning;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    assert_null(dialect_read_name(text_of(names[i]), &meaning));
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(dotnet), cmocka_unit_test(julia),
                                     cmocka_unit_test(ruby),
                                     cmocka_unit_test(the_names_of_others_are_left_alone)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
