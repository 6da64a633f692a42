/* Copies a finished trace and its log, as evidence.h lays them out. This runs for every trace that
 * is compiled, so it only copies. */
#include "protocol/base/containers.h"
#include "vm-plugin/hosts/luajit/traces.h"

struct word_writer {
  struct buffer *out;
  uint64_t sent[WORD_LISTS][WORDS_MAX / 64];
};

static void add_word(struct buffer *out, uint64_t key, struct text text) {
  buffer_add(out, &key, sizeof key);
  buffer_add(out, &(uint8_t){(uint8_t)text.size}, 1);
  buffer_add(out, text.data, text.size);
}

static struct text name_in(enum word_list list, unsigned index) {
  return text_cut(text_of(layout.words[list][index]), WORD_MAX_SIZE);
}

static inline void add_name(struct word_writer *words, enum word_list list, unsigned index) {
  uint64_t bit = UINT64_C(1) << index % 64;
  if (list == WORD_LISTS || index >= WORDS_MAX || words->sent[list][index / 64] & bit) return;
  words->sent[list][index / 64] |= bit;
  add_word(words->out, word_key(list, index), name_in(list, index));
}

static struct text string_at(uint64_t address) {
  return text_cut(string_text(NULL, address), STRING_SHOWN + 1);
}

static bool is_metamethod(struct text name) {
  static const char *const names[] = {
      "__index", "__newindex", "__call", "__eq",        "__lt",       "__le",    "__len",
      "__add",   "__sub",      "__mul",  "__div",       "__mod",      "__pow",   "__unm",
      "__gc",    "__concat",   "__mode", "__metatable", "__tostring", "__pairs", "__ipairs"};
  if (!text_has_prefix(name, "__")) return false;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (text_equals(name, text_of(names[i]))) return true;
  return false;
}

static void add_object(struct buffer *out, uint64_t address) {
  unsigned type = object_type(NULL, address);
  struct lj_closure closure;
  if (type == TYPE_STRING && is_metamethod(string_at(address)))
    add_word(out, address, string_at(address));
  if (type == TYPE_FUNCTION && closure_read(NULL, address, &closure) && closure.builtin > BUILTIN_C)
    add_word(out, address, name_in(WORDS_BUILTIN, closure.builtin));
}

static void add_words(struct buffer *out, const struct trace_log *log,
                      const struct lj_trace *trace) {
  struct word_writer words = {.out = out};
  for (EACH_ITEM(const struct step, step, log->steps)) {
    if (step->index != NO_BYTECODE)
      add_name(&words, WORDS_BYTECODE, bytecode_op(step->bytecode));
    else if (step->call != NO_CALL)
      add_name(&words, WORDS_BUILTIN, log_call(log, step->call)->builtin);
    if (mode_of_last(step->modes) == OPERAND_STRING)
      add_word(out, step->constant, string_at(step->constant));
  }
  for (const struct lj_ir *ir = trace->ir + trace->ir_start; ir < trace->ir + IR_BIAS; ir++) {
    if (ir->operation == IR_KGC)
      add_object(out, ir_constant_object(ir[0], ir[1], layout.is_narrow));
    ir += ir_constant_is_wide(ir->operation, layout.is_narrow);
  }
  for (const struct lj_ir *ir = trace->ir + IR_BIAS; ir < trace->ir + trace->ir_end; ir++)
    add_name(&words, words_of_operand(layout.ir_operations[ir->operation]), ir->right);
}

/* Constants have the same numbers in every build. */
static void add_ir(struct buffer *out, const struct lj_trace *trace) {
  size_t size = (trace->ir_end - trace->ir_start) * sizeof *trace->ir;
  char *copy = buffer_extend(out, size);
  if (!copy) return;
  memcpy(copy, trace->ir + trace->ir_start, size);
  for (uint32_t i = IR_BIAS; i < trace->ir_end; i++)
    copy[(i - trace->ir_start) * sizeof *trace->ir + offsetof(struct lj_ir, operation)] =
        (char)layout.ir_operations[trace->ir[i].operation];
}

void evidence_add(const struct state *state, const struct lj_trace *trace, struct text functions) {
  struct trace_log *log = state->log;
  if (!log->steps.size || log->calls.failed || log->steps.failed) return;
  struct trace_evidence fixed = {.loop_offset = trace->loop_offset,
                                 .ir_start = trace->ir_start,
                                 .ir_end = trace->ir_end,
                                 .call_count = ITEM_COUNT(log->calls, struct inlined_call),
                                 .step_count = ITEM_COUNT(log->steps, struct step),
                                 .snapshot_count = trace->snapshot_count,
                                 .map_size = trace->map_size,
                                 .base_at = state_operand(state, trace_base_offset()),
                                 .number = trace->number,
                                 .was_followed = log->number != 0,
                                 .is_narrow = layout.is_narrow};
  memcpy(fixed.ir_modes, layout.ir_modes, sizeof fixed.ir_modes);
  struct buffer *out = &log->writer.evidence;
  code_writer_begin_evidence(&log->writer, EVIDENCE_DECODER, functions);
  buffer_add(out, &fixed, sizeof fixed);
  add_ir(out, trace);
  buffer_add(out, log->calls.data, log->calls.size);
  buffer_add(out, log->steps.data, log->steps.size);
  for (unsigned i = 0; i < trace->snapshot_count; i++) {
    struct lj_snapshot snapshot = trace_snapshot(trace, i);
    buffer_add(out, &snapshot, sizeof snapshot);
  }
  buffer_add(out, trace->map, trace->map_size * sizeof *trace->map);
  add_words(out, log, trace);
}
