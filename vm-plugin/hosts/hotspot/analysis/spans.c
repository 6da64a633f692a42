/* The decoder of a compiled method's evidence: each run of instructions becomes a span. */
#include "analysis/machine/instruction.h"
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

/* ---- Reading the runs ---- */

struct scope {
  struct position position;
  uint32_t caller; /* 1 + its index; or 0 */
};

struct run {
  uint32_t offset, end;
  uint32_t scope;           /* 1 + the index of the innermost */
  uint64_t index, bytecode; /* `index` is 0, or one more than the bytecode's */
};

struct method {
  const struct code_record *code;
  struct buffer scopes, runs;
};

struct reader {
  struct cursor cursor;
  struct text functions;
  uint64_t offset, depth;
  uint32_t stack[1 + INLINED_MOST]; /* 0, and then the latest run's scopes, outermost first */
};

/* Returns false if the next run is not sound. */
static bool read_run(struct reader *reader, struct method *method) {
  struct cursor *cursor = &reader->cursor;
  size_t size = method->code->bytes.size;
  uint64_t step = cursor_varint(cursor), kept = cursor_varint(cursor);
  uint64_t added = cursor_varint(cursor);
  if (step >= size - reader->offset || kept > reader->depth || added > INLINED_MOST - kept)
    return false;
  reader->offset += step;
  for (reader->depth = kept; reader->depth < kept + added; reader->depth++) {
    struct scope scope = {.caller = reader->stack[reader->depth]};
    uint64_t function = cursor_varint(cursor);
    if (function >= reader->functions.size / sizeof scope.position.function) return false;
    memcpy(&scope.position.function, reader->functions.data + function * sizeof function,
           sizeof function);
    scope.position.line = scope.position.last_line = (uint32_t)cursor_varint(cursor);
    buffer_add(&method->scopes, &scope, sizeof scope);
    reader->stack[reader->depth + 1] = (uint32_t)ITEM_COUNT(method->scopes, struct scope);
  }
  struct run run = {(uint32_t)reader->offset, (uint32_t)size, reader->stack[reader->depth],
                    cursor_varint(cursor), 0};
  if (run.index) run.bytecode = cursor_varint(cursor);
  if (cursor->failed || !run.scope || method->scopes.failed) return false;
  size_t count = ITEM_COUNT(method->runs, struct run);
  if (count) ITEMS(method->runs, struct run)[count - 1].end = run.offset;
  buffer_add(&method->runs, &run, sizeof run);
  return !method->runs.failed;
}

/* ---- Hops ----
 *
 * The compiler says where the instructions of a bytecode end, and nothing of the copies and jumps
 * that it adds to join its blocks. Those count for the bytecode that runs next. After a jump, that
 * is not the next in memory, which may even be of another inlined method. */

enum { HOP_MOST_INSTRUCTIONS = 64, HOPS_FOLLOWED = 4 };

/* Copies and then a jump within the method. */
struct hop {
  uint32_t end, target; /* `end` is 0 if there is none */
};

/* A jump that ends its run is the bytecode's own. */
static struct hop hop_at(const struct method *method, const struct run *run, uint32_t offset) {
  struct text bytes = method->code->bytes;
  for (int i = 0; i < HOP_MOST_INSTRUCTIONS && offset < run->end; i++) {
    struct instruction next = instruction_decode(bytes.data + offset, run->end - offset, offset);
    offset += next.size;
    if (next.flow == FLOW_JUMP && offset < run->end && next.target && next.target < bytes.size)
      return (struct hop){offset, (uint32_t)next.target};
    if (!next.is_copy && !next.is_padding) break;
  }
  return (struct hop){0};
}

static const struct run *run_after(const struct method *method, struct hop hop) {
  const struct run *runs = ITEMS(method->runs, struct run), *run = runs;
  for (int i = 0; i < HOPS_FOLLOWED && hop.end; i++) {
    size_t after =
        PARTITION_POINT(at, ITEM_COUNT(method->runs, struct run), runs[at].offset <= hop.target);
    run = &runs[minus(after, 1)];
    hop = hop_at(method, run, hop.target);
  }
  return run;
}

/* ---- Spans ---- */

static void add_span(const struct method *method, const struct run *run, uint32_t offset,
                     struct buffer *text, struct code_writer *writer) {
  const struct scope *scopes = ITEMS(method->scopes, struct scope);
  for (uint32_t at = run->scope; at; at = scopes[at - 1].caller)
    code_writer_add_frame(writer, scopes[at - 1].position);
  if (run->index) {
    buffer_reset(text);
    buffer_add_decimal(text, run->index - 1);
    buffer_add_string(text, ": ");
    buffer_add_string(text, bytecode_name(run->bytecode));
    code_writer_add_step(writer, scopes[run->scope - 1].position, buffer_text(text));
  }
  code_writer_end_span(writer, offset);
}

static void decode(const struct code_record *code, const struct code_evidence *evidence,
                   struct code_writer *writer) {
  struct method method = {.code = code};
  struct reader reader = {.cursor = cursor_over(evidence->bytes.data, evidence->bytes.size),
                          .functions = evidence->functions};
  while (reader.cursor.left && read_run(&reader, &method)) continue;
  struct buffer text = {0};
  for (EACH_ITEM(struct run, run, method.runs)) {
    uint32_t offset = run->offset;
    for (struct hop hop; (hop = hop_at(&method, run, offset)).end; offset = hop.end)
      add_span(&method, run_after(&method, hop), offset, &text, writer);
    if (offset < run->end) add_span(&method, run, offset, &text, writer);
  }
  buffer_free(&text);
  buffer_free(&method.runs);
  buffer_free(&method.scopes);
}

static const struct span_decoder decoder = {HOTSPOT_DECODER, decode};
SPAN_DECODER(decoder);
