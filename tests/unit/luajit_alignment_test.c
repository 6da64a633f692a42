/* Small LuaJIT traces, written by hand, whose instructions' and copies' origins are known. */
#include "protocol/base/containers.h"
#include "tests/unit/unit.h"
#include "vm-plugin/hosts/luajit/analysis/alignment.h"
#include "vm-plugin/hosts/luajit/analysis/origins.h"

#include <stdlib.h>

enum { NUMBER = IR_TYPE_DOUBLE, INTEGER = IR_TYPE_INT32, ADDRESS = IR_TYPE_ADDRESS64, TABLE = 11 };
enum { GUARD = IR_IS_GUARD, PHI = IR_IS_PHI };
enum { RBX = 3, RBP = 5, RDI = 7, XMM0 = 16, XMM6 = 22, XMM7, NONE = 255 };
enum { TYPE_CHECK = 4, FROM_INTEGER = NUMBER << 5 | INTEGER };
enum { K0 = IR_BIAS - 4, K1 = IR_BIAS - 5, K9 = IR_BIAS - 6, FIRST_CONSTANT = K9 };
enum { ROOM = 64 };
#define R(number) (IR_BIAS + (number))

// clang-format off
static const uint8_t MODES[256] = {
  [IR_LT ... IR_RETF] = IR_ALWAYS_GUARDS,
  [IR_ADD] = IR_COMMUTES, [IR_MUL] = IR_COMMUTES, [IR_BAND] = IR_COMMUTES,
  [IR_ALOAD ... IR_ALEN] = IR_KIND_LOAD | IR_ALWAYS_GUARDS,
  [IR_ASTORE ... IR_XSTORE] = IR_KIND_STORE,
  [IR_LOOP] = IR_KIND_STORE, [IR_USE] = IR_KIND_STORE, [IR_PHI] = IR_KIND_STORE,
};
// clang-format on

struct example {
  struct lj_ir ir[ROOM];
  struct lj_snapshot snapshots[ROOM];
  uint32_t map[ROOM], map_size;
  char code[8 * ROOM];
  struct compiled_trace trace;
};

/* Appends instructions, given in hexadecimal. */
static void code(struct example *example, const char *bytes) {
  for (char *end; *bytes; bytes = end)
    example->code[example->trace.code.size++] = (char)strtoul(bytes, &end, 16);
}

static void operation(struct example *example, unsigned name, unsigned type, unsigned left,
                      unsigned right, unsigned reg, const char *bytes) {
  if (name == IR_LOOP) example->trace.loop_offset = example->trace.code.size;
  example->ir[example->trace.ir_end++ - FIRST_CONSTANT] =
      (struct lj_ir){left, right, type, name, reg, 0};
  code(example, bytes);
}

/* `slots` has a reference for each slot from 1 on, and ends with 0. */
static void snapshot(struct example *example, uint32_t place, const uint32_t *slots) {
  struct lj_snapshot *made = &example->snapshots[example->trace.snapshot_count++];
  *made = (struct lj_snapshot){example->map_size, example->trace.ir_end,
                               .code_offset = example->trace.code.size};
  for (uint32_t i = 0; slots && slots[i]; i++, made->entry_count++)
    example->map[example->map_size++] = (i + 1) << 24 | slots[i];
  example->map[example->map_size] = place << 8;
  example->map_size += 2;
}

static void begin(struct example *example) {
  *example = (struct example){.trace = {.code.data = example->code,
                                        .ir = example->ir,
                                        .ir_start = FIRST_CONSTANT,
                                        .ir_end = FIRST_CONSTANT,
                                        .ir_modes = MODES,
                                        .snapshots = example->snapshots,
                                        .map = example->map}};
  operation(example, IR_KINT, INTEGER, 9, 0, NONE, "");
  operation(example, IR_KINT, INTEGER, 1, 0, NONE, "");
  operation(example, IR_KINT, INTEGER, 0, 0, NONE, "");
  for (unsigned type = 3; type-- > 0;) operation(example, IR_KPRI, type, 0, 0, NONE, "");
  operation(example, IR_BASE, ADDRESS, 0, 0, 2, "");
  snapshot(example, 1, NULL);
  code(example, "41 c7 86 38 f1 ff ff 01 00 00 00"); /* the head: mov [r14-0xec8], 1 */
}

/* Each run is written as its offset, and its reference or range of them. */
static void assert_runs(const struct example *example, const char *expected) {
  struct buffer runs = {0}, text = {0};
  trace_align(&example->trace, &runs);
  for (EACH_ITEM(struct aligned_run, run, runs)) {
    buffer_format(&text, "%s%u:%u", text.size ? " " : "", run->offset, run->first_ir - IR_BIAS);
    if (run->last_ir != run->first_ir) buffer_format(&text, "-%u", run->last_ir - IR_BIAS);
  }
  assert_string_equal(buffer_string(&text), expected);
  buffer_free(&runs);
  buffer_free(&text);
}

static void assert_origins(const struct example *example, const char *expected) {
  struct buffer origins = {0}, text = {0};
  trace_find_origins(&example->trace, &origins);
  for (EACH_ITEM(struct ir_origin, origin, origins))
    buffer_format(&text, "%s%u<%u", text.size ? " " : "", origin->copy - IR_BIAS,
                  origin->original - IR_BIAS);
  assert_string_equal(buffer_string(&text), expected);
  buffer_free(&origins);
  buffer_free(&text);
}

/* for i = i, 9 do b = a + a; s = s + b end. The body does without a + a. */
static void make_sum(struct example *e) {
  begin(e);
  operation(e, IR_SLOAD, INTEGER, 1, 0, RBP, "8b 2a"); /* mov ebp, [rdx] */
  /* cmp [rdx+12], 0xfff90000; jae; movsd xmm7, [rdx+8] */
  operation(e, IR_SLOAD, NUMBER | GUARD, 2, TYPE_CHECK, XMM7,
            "81 7a 0c 00 00 f9 ff  0f 83 00 f0 ff ff  f2 0f 10 7a 08");
  operation(e, IR_SLOAD, NUMBER, 3, 0, XMM0, "f2 0f 10 42 10");        /* movsd xmm0, [rdx+16] */
  operation(e, IR_ADD, NUMBER, R(3), R(3), XMM0, "f2 0f 58 c0");       /* addsd xmm0, xmm0 */
  operation(e, IR_ADD, NUMBER | PHI, R(2), R(4), XMM7, "f2 0f 58 f8"); /* addsd xmm7, xmm0 */
  operation(e, IR_ADD, INTEGER | PHI, R(1), K1, RBP, "83 c5 01");      /* add ebp, 1 */
  snapshot(e, 2, NULL);
  operation(e, IR_LE, INTEGER | GUARD, R(6), K9, NONE, "83 fd 09  0f 8f 00 f0 ff ff"); /* cmp; jg */
  snapshot(e, 1, (uint32_t[]){R(6), R(5), 0});
  operation(e, IR_LOOP, GUARD, 0, 0, NONE, "f2 0f 10 44 24 08"); /* movsd xmm0, [rsp+8] */
  /* movaps xmm6, xmm7 keeps the old sum; addsd xmm7, xmm0 */
  operation(e, IR_ADD, NUMBER | PHI, R(5), R(4), XMM7, "0f 28 f7  f2 0f 58 f8");
  operation(e, IR_ADD, INTEGER | PHI, R(6), K1, RBP, "83 c5 01");
  snapshot(e, 2, NULL);
  operation(e, IR_LE, INTEGER | GUARD, R(10), K9, NONE, "83 fd 09  7e eb"); /* cmp; jle */
  operation(e, IR_PHI, INTEGER, R(6), R(10), RBP, "");
  operation(e, IR_PHI, NUMBER, R(5), R(9), XMM7, "");
  operation(e, IR_RENAME, 0, R(5), 2, XMM6, "");
  code(e, "e9 00 f0 ff ff");
}

static const char SUM_RUNS[] = "0:0 11:1 13:2 31:3 36:4 40:5 44:6 47:7 56:8 62:9 69:10 72:11 77:15";

static void every_instruction_of_a_loop_is_placed(void **state) {
  (void)state;
  struct example example;
  make_sum(&example);
  assert_runs(&example, SUM_RUNS);
  assert_true(ir_may_have_code(&example.trace, R(7)));
  assert_false(ir_may_have_code(&example.trace, R(14)));
}

static void an_exit_may_lead_to_a_side_trace(void **state) {
  (void)state;
  struct example example;
  make_sum(&example);
  memcpy(example.code + 22, "\x10\x20\x00\x00", 4);
  memcpy(example.code + 78, "\x10\x30\x00\x00", 4);
  assert_runs(&example, SUM_RUNS);
}

static void unknown_code_keeps_the_range_of_its_snapshot(void **state) {
  (void)state;
  struct example example;
  make_sum(&example);
  example.code[67] = 0x59; /* mulsd */
  assert_runs(&example, "0:0 11:1 13:2 31:3 36:4 40:5 44:6 47:7 56:8-10 72:11 77:15");
}

static void end_without_loop(struct example *example) {
  snapshot(example, 9, NULL);
  code(example, "31 c0  e9 00 f0 ff ff"); /* xor eax, eax; jmp */
}

static void a_comparison_may_use_the_flags_before_it(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  operation(e, IR_SLOAD, INTEGER, 1, 0, RBP, "8b 2a");
  operation(e, IR_SLOAD, INTEGER, 2, 0, RBX, "8b 5a 08");
  /* The snapshot points at where a test was, before sub ebp, ebx took its place. */
  operation(e, IR_SUB, INTEGER, R(1), R(2), RBP, "");
  snapshot(e, 2, NULL);
  code(e, "2b eb");
  operation(e, IR_NE, INTEGER | GUARD, R(3), K0, NONE, "0f 84 00 f0 ff ff");
  end_without_loop(e);
  assert_runs(e, "0:0 11:1 13:2 16:3 18:4 24:5");
}

static void a_call_gets_only_its_own_constants(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  operation(e, IR_SLOAD, INTEGER, 1, 0, RDI, "8b 3a  bb 01 00 00 00"); /* and mov ebx, 1 */
  /* mov esi, 9; mov rax, target; call rax; mov ebp, eax */
  operation(e, IR_MOD, INTEGER, R(1), K9, RBP,
            "be 09 00 00 00  48 b8 00 00 00 00 00 7f 00 00  ff d0  8b e8");
  end_without_loop(e);
  assert_runs(e, "0:0 11:1 18:2 37:3");
}

static void what_either_operation_could_have_made_has_a_range(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  operation(e, IR_SLOAD, INTEGER, 1, 0, RBP, "8b 2a");
  operation(e, IR_USE, INTEGER, R(1), 0, NONE, "48 8b 5c 24 10"); /* mov rbx, [rsp+16] */
  end_without_loop(e);
  assert_runs(e, "0:0 11:1 13:1-2 18:3");
}

static void what_is_hoisted_is_no_origin(void **state) {
  (void)state;
  struct example example;
  make_sum(&example);
  assert_origins(&example, "9<5 10<6 11<7");
}

static void plain(struct example *example, unsigned name, unsigned type, unsigned left,
                  unsigned right) {
  operation(example, name, type, left, right, NONE, "");
}

/* x = t[0] + 1; y = t[1] + 1; t[1] = y; if x < y */
static void a_copy_is_known_by_the_value_that_was_stored(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  plain(e, IR_SLOAD, TABLE, 1, 0);
  plain(e, IR_AREF, ADDRESS, R(1), K0);
  plain(e, IR_ALOAD, INTEGER, R(2), 0);
  plain(e, IR_ADD, INTEGER, R(3), K1);
  plain(e, IR_AREF, ADDRESS, R(1), K1);
  plain(e, IR_ALOAD, INTEGER, R(5), 0);
  plain(e, IR_ADD, INTEGER, R(6), K1);
  plain(e, IR_ASTORE, INTEGER, R(5), R(7));
  plain(e, IR_LT, INTEGER | GUARD, R(4), R(7));
  snapshot(e, 1, NULL);
  plain(e, IR_LOOP, GUARD, 0, 0);
  plain(e, IR_ADD, INTEGER, R(7), K1);
  plain(e, IR_ASTORE, INTEGER, R(5), R(11));
  plain(e, IR_GT, INTEGER | GUARD, R(11), R(4));
  assert_origins(e, "11<7 12<8 13<9");
}

static void a_converted_slot_stems_from_its_load(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  plain(e, IR_SLOAD, NUMBER, 1, 0);
  plain(e, IR_TOBIT, INTEGER, R(1), K0);
  plain(e, IR_BAND, INTEGER, R(2), K9);
  snapshot(e, 1, (uint32_t[]){R(3), 0});
  plain(e, IR_LOOP, GUARD, 0, 0);
  plain(e, IR_CONV, NUMBER, R(3), FROM_INTEGER);
  plain(e, IR_BAND, INTEGER, R(3), K9);
  assert_origins(e, "5<1 6<3");
}

static void a_rewritten_copy_has_all_origins_that_could_make_it(void **state) {
  (void)state;
  struct example example, *e = &example;
  begin(e);
  plain(e, IR_SLOAD, INTEGER, 1, 0);
  plain(e, IR_MUL, INTEGER, R(1), K9);
  plain(e, IR_SUB, INTEGER, R(1), K1);
  snapshot(e, 1, (uint32_t[]){R(3), 0});
  plain(e, IR_LOOP, GUARD, 0, 0);
  plain(e, IR_BSHL, INTEGER, R(3), K0);
  assert_origins(e, "5<2 5<3");
}

static void assert_runs_keep_contract(const struct compiled_trace *trace) {
  struct buffer runs = {0};
  trace_align(trace, &runs);
  assert_true(runs.size && !runs.failed && ITEMS(runs, struct aligned_run)->offset == 0);
  struct aligned_run last = {0, IR_BIAS, IR_BIAS};
  for (EACH_ITEM(struct aligned_run, run, runs)) {
    if (run != ITEMS(runs, struct aligned_run)) assert_true(run->offset > last.offset);
    assert_true(run->offset < trace->code.size);
    assert_in_range(run->first_ir, last.first_ir, run->last_ir);
    assert_in_range(run->last_ir, last.last_ir, trace->ir_end);
    last = *run;
  }
  buffer_free(&runs);
}

static void assert_origins_keep_contract(const struct compiled_trace *trace) {
  struct buffer origins = {0};
  trace_find_origins(trace, &origins);
  uint32_t loop = trace_find(trace, IR_LOOP);
  struct ir_origin last = {0};
  for (EACH_ITEM(struct ir_origin, origin, origins)) {
    assert_in_range(origin->copy, loop + 1, trace->ir_end - 1);
    assert_in_range(origin->original, IR_BIAS + 1, loop - 1);
    assert_true(origin->copy > last.copy ||
                (origin->copy == last.copy && origin->original > last.original));
    last = *origin;
  }
  buffer_free(&origins);
}

static void damage(struct example *example, uint64_t *seed) {
  const struct compiled_trace *trace = &example->trace;
  struct lj_ir *ir = &example->ir[random_below(seed, trace->ir_end - trace->ir_start)];
  struct lj_snapshot *some = &example->snapshots[random_below(seed, trace->snapshot_count)];
  uint8_t byte = random_below(seed, 256);
  uint16_t reference = FIRST_CONSTANT - 2 + random_below(seed, 26);
  switch (random_below(seed, 8)) {
  case 0: example->code[random_below(seed, trace->code.size)] = (char)byte; break;
  case 1: ((uint8_t *)ir)[random_below(seed, sizeof *ir)] = byte; break;
  case 2: ir->operation = byte % IR_OPERATION_COUNT; break;
  case 3: ir->left = reference; break;
  case 4: ir->right = reference; break;
  case 5: some->code_offset = byte / 2; break;
  case 6: some->first_ir = some == example->snapshots ? IR_BIAS : some[-1].first_ir; break;
  default: example->map[random_below(seed, example->map_size)] = (byte % 4) << 24 | reference;
  }
}

static void damaged_traces_keep_the_contract(void **state) {
  (void)state;
  uint64_t seed = 0;
  for (int round = 0; round < 5000; round++) {
    struct example example;
    make_sum(&example);
    for (uint64_t i = 1 << random_below(&seed, 6); i > 0; i--) damage(&example, &seed);
    assert_runs_keep_contract(&example.trace);
    assert_origins_keep_contract(&example.trace);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_instruction_of_a_loop_is_placed),
      cmocka_unit_test(an_exit_may_lead_to_a_side_trace),
      cmocka_unit_test(unknown_code_keeps_the_range_of_its_snapshot),
      cmocka_unit_test(a_comparison_may_use_the_flags_before_it),
      cmocka_unit_test(a_call_gets_only_its_own_constants),
      cmocka_unit_test(what_either_operation_could_have_made_has_a_range),
      cmocka_unit_test(what_is_hoisted_is_no_origin),
      cmocka_unit_test(a_copy_is_known_by_the_value_that_was_stored),
      cmocka_unit_test(a_converted_slot_stems_from_its_load),
      cmocka_unit_test(a_rewritten_copy_has_all_origins_that_could_make_it),
      cmocka_unit_test(damaged_traces_keep_the_contract),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
