/* The decoder of a compiled method's evidence: each run of instructions becomes a span. */
#include "protocol/base/containers.h"
#include "protocol/stream/span_decoder.h"
#include "vm-plugin/hosts/hotspot/evidence.h"

// clang-format off
static const char bytecode_names[][sizeof "invokeinterface"] = {
    "nop", "aconst_null", "iconst_m1", "iconst_0", "iconst_1", "iconst_2", "iconst_3", "iconst_4",
    "iconst_5", "lconst_0", "lconst_1", "fconst_0", "fconst_1", "fconst_2", "dconst_0", "dconst_1",
    "bipush", "sipush", "ldc", "ldc_w", "ldc2_w", "iload", "lload", "fload", "dload", "aload",
    "iload_0", "iload_1", "iload_2", "iload_3", "lload_0", "lload_1", "lload_2", "lload_3",
    "fload_0", "fload_1", "fload_2", "fload_3", "dload_0", "dload_1", "dload_2", "dload_3",
    "aload_0", "aload_1", "aload_2", "aload_3", "iaload", "laload", "faload", "daload", "aaload",
    "baload", "caload", "saload", "istore", "lstore", "fstore", "dstore", "astore", "istore_0",
    "istore_1", "istore_2", "istore_3", "lstore_0", "lstore_1", "lstore_2", "lstore_3", "fstore_0",
    "fstore_1", "fstore_2", "fstore_3", "dstore_0", "dstore_1", "dstore_2", "dstore_3", "astore_0",
    "astore_1", "astore_2", "astore_3", "iastore", "lastore", "fastore", "dastore", "aastore",
    "bastore", "castore", "sastore", "pop", "pop2", "dup", "dup_x1", "dup_x2", "dup2", "dup2_x1",
    "dup2_x2", "swap", "iadd", "ladd", "fadd", "dadd", "isub", "lsub", "fsub", "dsub", "imul",
    "lmul", "fmul", "dmul", "idiv", "ldiv", "fdiv", "ddiv", "irem", "lrem", "frem", "drem", "ineg",
    "lneg", "fneg", "dneg", "ishl", "lshl", "ishr", "lshr", "iushr", "lushr", "iand", "land", "ior",
    "lor", "ixor", "lxor", "iinc", "i2l", "i2f", "i2d", "l2i", "l2f", "l2d", "f2i", "f2l", "f2d",
    "d2i", "d2l", "d2f", "i2b", "i2c", "i2s", "lcmp", "fcmpl", "fcmpg", "dcmpl", "dcmpg", "ifeq",
    "ifne", "iflt", "ifge", "ifgt", "ifle", "if_icmpeq", "if_icmpne", "if_icmplt", "if_icmpge",
    "if_icmpgt", "if_icmple", "if_acmpeq", "if_acmpne", "goto", "jsr", "ret", "tableswitch",
    "lookupswitch", "ireturn", "lreturn", "freturn", "dreturn", "areturn", "return", "getstatic",
    "putstatic", "getfield", "putfield", "invokevirtual", "invokespecial", "invokestatic",
    "invokeinterface", "invokedynamic", "new", "newarray", "anewarray", "arraylength", "athrow",
    "checkcast", "instanceof", "monitorenter", "monitorexit", "wide", "multianewarray", "ifnull",
    "ifnonnull", "goto_w", "jsr_w"};
// clang-format on

static const char *bytecode_name(uint64_t number) {
  return number < sizeof bytecode_names / sizeof *bytecode_names ? bytecode_names[number] : "?";
}

struct run {
  uint64_t offset, depth;
  uint64_t index, bytecode;            /* `index` is 0, or one more than the bytecode's */
  struct position stack[INLINED_MOST]; /* outermost first */
};

/* Turns a run into the next. Returns false if that is not sound. */
static bool read_run(struct cursor *runs, struct text functions, size_t code_size,
                     struct run *run) {
  uint64_t step = cursor_varint(runs), kept = cursor_varint(runs), added = cursor_varint(runs);
  if (step > code_size - run->offset || kept > run->depth || added > INLINED_MOST - kept)
    return false;
  run->offset += step;
  for (run->depth = kept; run->depth < kept + added; run->depth++) {
    struct position *position = &run->stack[run->depth];
    uint64_t function = cursor_varint(runs);
    if (function >= functions.size / sizeof position->function) return false;
    memcpy(&position->function, functions.data + function * sizeof function, sizeof function);
    position->line = position->last_line = (uint32_t)cursor_varint(runs);
  }
  run->index = cursor_varint(runs);
  if (run->index) run->bytecode = cursor_varint(runs);
  return !runs->failed && run->depth > 0;
}

static void add_span(const struct run *run, struct buffer *text, struct code_writer *writer) {
  for (size_t i = run->depth; i-- > 0;) code_writer_add_frame(writer, run->stack[i]);
  if (run->index) {
    buffer_reset(text);
    buffer_add_decimal(text, run->index - 1);
    buffer_add_string(text, ": ");
    buffer_add_string(text, bytecode_name(run->bytecode));
    code_writer_add_step(writer, run->stack[run->depth - 1], buffer_text(text));
  }
  code_writer_end_span(writer, (uint32_t)run->offset);
}

static void decode(const struct code_record *code, const struct code_evidence *evidence,
                   struct code_writer *writer) {
  struct cursor runs = cursor_over(evidence->bytes.data, evidence->bytes.size);
  struct run run = {0};
  struct buffer text = {0};
  while (runs.left && read_run(&runs, evidence->functions, code->bytes.size, &run) &&
         run.offset < code->bytes.size)
    add_span(&run, &text, writer);
  buffer_free(&text);
}

static const struct span_decoder decoder = {HOTSPOT_DECODER, decode};
SPAN_DECODER(decoder);
