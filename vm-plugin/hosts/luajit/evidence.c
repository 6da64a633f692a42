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
  const struct lj_string *string = (const struct lj_string *)address;
  return text_cut((struct text){(const char *)(string + 1), string->size}, STRING_SHOWN + 1);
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
  const struct lj_function *object = (const struct lj_function *)address;
  if (object->type == TYPE_STRING && is_metamethod(string_at(address)))
    add_word(out, address, string_at(address));
  if (object->type == TYPE_FUNCTION && object->builtin > BUILTIN_C)
    add_word(out, address, name_in(WORDS_BUILTIN, object->builtin));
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
    if (ir->operation == IR_KGC) add_object(out, vm_u64(NULL, (uintptr_t)(ir + 1)));
    ir += ir_constant_is_wide(ir->operation);
  }
  for (const struct lj_ir *ir = trace->ir + IR_BIAS; ir < trace->ir + trace->ir_end; ir++)
    add_name(&words, words_of_operand(ir->operation), ir->right);
}

void evidence_add(struct trace_log *log, const struct lj_trace *trace, struct text functions) {
  if (!log->steps.size || log->calls.failed || log->steps.failed) return;
  struct trace_evidence fixed = {.loop_offset = trace->loop_offset,
                                 .ir_start = trace->ir_start,
                                 .ir_end = trace->ir_end,
                                 .call_count = ITEM_COUNT(log->calls, struct inlined_call),
                                 .step_count = ITEM_COUNT(log->steps, struct step),
                                 .snapshot_count = trace->snapshot_count,
                                 .map_size = trace->map_size,
                                 .base_at =
                                     (int32_t)(layout.running_thread + SLOT - layout.dispatch),
                                 .number = trace->number,
                                 .was_followed = log->number != 0};
  memcpy(fixed.ir_modes, layout.ir_modes, sizeof fixed.ir_modes);
  struct buffer *out = &log->writer.evidence;
  code_writer_begin_evidence(&log->writer, EVIDENCE_DECODER, functions);
  buffer_add(out, &fixed, sizeof fixed);
  buffer_add(out, trace->ir + trace->ir_start,
             (trace->ir_end - trace->ir_start) * sizeof *trace->ir);
  buffer_add(out, log->calls.data, log->calls.size);
  buffer_add(out, log->steps.data, log->steps.size);
  buffer_add(out, trace->snapshots, trace->snapshot_count * sizeof *trace->snapshots);
  buffer_add(out, trace->map, trace->map_size * sizeof *trace->map);
  add_words(out, log, trace);
}
