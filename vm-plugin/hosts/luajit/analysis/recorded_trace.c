#include "vm-plugin/hosts/luajit/analysis/recorded_trace.h"

#include "protocol/base/privacy.h"

/* ---- Words and literals ---- */

struct text recorded_word(const struct recorded_trace *trace, uint64_t key) {
  const char *word = map_get_pointer(&trace->words, key);
  return word ? (struct text){word + 1, (uint8_t)*word} : (struct text){0};
}

/* Without the sign, since the compiler turns a subtraction into an addition. */
static uint64_t key_of_number(double number) {
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  return bits & INT64_MAX;
}

bool recorded_is_literal(const struct recorded_trace *trace, double number) {
  bool is_integer = number > INT32_MIN && number < INT32_MAX && (int32_t)number == number;
  return (is_integer && number_is_too_small_to_hide((int32_t)number)) ||
         map_get(&trace->literals, key_of_number(number));
}

static bool read_words(struct recorded_trace *trace, struct cursor *cursor) {
  for (uint64_t key; cursor->left && cursor_read(cursor, &key, sizeof key);) {
    const char *word = cursor->at;
    cursor_take(cursor, cursor_u8(cursor));
    if (!map_put_pointer(&trace->words, key, word)) return false;
  }
  return !cursor->failed;
}

/* A literal that finds no room is only not shown. */
static void find_literals(struct recorded_trace *trace) {
  for (uint32_t i = 0; i < trace->fixed->step_count; i++) {
    const struct step *step = &trace->steps[i];
    if (mode_of_last(step->modes) == OPERAND_SIGNED)
      map_put(&trace->literals, key_of_number((int16_t)bytecode_d(step->bytecode)), true);
    if (mode_of_last(step->modes) == OPERAND_NUMBER)
      map_put(&trace->literals, step->constant & INT64_MAX, true);
  }
}

/* ---- Guards that come one step late ---- */

/* Whether the operation tests the result of the step `before` it, rather than belong to `step`. */
static bool is_late_guard(const struct recorded_trace *trace, const struct step *before,
                          const struct step *step, const struct lj_ir *ir) {
  if (before->index != NO_BYTECODE || before->call == NO_CALL || ir->operation > IR_NE)
    return false;
  struct text name =
      recorded_word(trace, word_key(WORDS_BUILTIN, trace->calls[before->call].builtin));
  if (!text_has_prefix(name, "ffi.")) return false;
  if (text_equals(name, text_of("ffi.meta.__eq")) || text_equals(name, text_of("ffi.meta.__lt")) ||
      text_equals(name, text_of("ffi.meta.__le")))
    return true;
  const struct lj_ir *right = trace_ir(&trace->compiled, ir->right);
  return ir->operation >= IR_EQ && bytecode_op(step->bytecode) > OP_ISNEP &&
         right->operation == IR_KINT && !right->left && !right->right;
}

/* The recorder cannot tell whether a comparison of C data or a C `bool` is true until the
 * interpreter has run it, so it adds the guard at the start of the next step. */
static void return_late_guards(struct recorded_trace *trace) {
  struct step *steps = trace->steps;
  for (uint32_t i = 1; i < trace->fixed->step_count; i++) {
    uint32_t end = i + 1 < trace->fixed->step_count ? steps[i + 1].first_ir : trace->fixed->ir_end;
    if (steps[i].first_ir < end && steps[i].first_ir < UINT16_MAX &&
        is_late_guard(trace, &steps[i - 1], &steps[i],
                      trace_ir(&trace->compiled, steps[i].first_ir)))
      steps[i].first_ir++;
  }
}

/* ---- Checking ---- */

static bool has_sound_snapshots(const struct recorded_trace *trace) {
  const struct trace_evidence *fixed = trace->fixed;
  uint32_t least = IR_BIAS;
  for (uint32_t i = 0; i < fixed->snapshot_count; i++) {
    const struct lj_snapshot *snapshot = &trace->compiled.snapshots[i];
    uint64_t place_size = fixed->is_narrow ? 1 : 2;
    uint64_t end = snapshot->map_index + place_size + snapshot->entry_count;
    if (snapshot->first_ir < least || snapshot->first_ir > fixed->ir_end || end > fixed->map_size)
      return false;
    least = snapshot->first_ir;
  }
  return fixed->snapshot_count > 0;
}

static bool has_sound_log(const struct recorded_trace *trace) {
  const struct trace_evidence *fixed = trace->fixed;
  for (int64_t i = 0; i < fixed->call_count; i++)
    if (trace->calls[i].caller < NO_CALL || trace->calls[i].caller >= i) return false;
  for (uint32_t i = 0; i < fixed->step_count; i++) {
    const struct step *step = &trace->steps[i];
    if (step->call < NO_CALL || step->call >= (int64_t)fixed->call_count ||
        (i && step->first_ir < step[-1].first_ir))
      return false;
  }
  return fixed->step_count > 0;
}

#define TAKE(cursor, type, count) ((type *)cursor_take(cursor, (count) * sizeof(type)).data)

bool recorded_trace_open(struct recorded_trace *trace, const struct code_record *code,
                         struct text evidence) {
  *trace = (struct recorded_trace){0};
  buffer_add(&trace->copy, evidence.data, evidence.size);
  if (trace->copy.size < sizeof *trace->fixed) return false;
  struct cursor cursor = cursor_over(trace->copy.data, trace->copy.size);
  const struct trace_evidence *fixed = trace->fixed = TAKE(&cursor, struct trace_evidence, 1);
  if (fixed->ir_start > IR_BIAS || fixed->ir_end <= IR_BIAS || fixed->ir_end > UINT16_MAX + 1 ||
      fixed->loop_offset >= code->bytes.size)
    return false;
  memcpy(trace->ir_modes, fixed->ir_modes, sizeof fixed->ir_modes);
  struct compiled_trace *compiled = &trace->compiled;
  *compiled = (struct compiled_trace){.code = code->bytes,
                                      .address = code->fixed.address,
                                      .loop_offset = fixed->loop_offset,
                                      .number = fixed->number,
                                      .is_narrow = fixed->is_narrow,
                                      .ir_start = fixed->ir_start,
                                      .ir_end = fixed->ir_end,
                                      .ir_modes = trace->ir_modes,
                                      .snapshot_count = fixed->snapshot_count};
  compiled->ir = TAKE(&cursor, struct lj_ir, fixed->ir_end - fixed->ir_start);
  trace->calls = TAKE(&cursor, struct inlined_call, fixed->call_count);
  trace->steps = TAKE(&cursor, struct step, fixed->step_count);
  compiled->snapshots = TAKE(&cursor, struct lj_snapshot, fixed->snapshot_count);
  compiled->map = TAKE(&cursor, uint32_t, fixed->map_size);
  if (!read_words(trace, &cursor) || !has_sound_snapshots(trace) || !has_sound_log(trace))
    return false;
  find_literals(trace);
  if (fixed->was_followed) return_late_guards(trace);
  return true;
}

void recorded_trace_close(struct recorded_trace *trace) {
  map_free(&trace->words);
  map_free(&trace->literals);
  buffer_free(&trace->copy);
}
