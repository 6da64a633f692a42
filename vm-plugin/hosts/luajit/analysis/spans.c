/* The decoder of a trace's evidence: maps its machine code back to the source.
 *
 * alignment.h leads from an instruction to IR, origins.h from the IR of a loop's body to the IR
 * that was recorded, and the log from there to a step: a bytecode with its inlined calls. Each run
 * of instructions becomes a span, with what all of its possible steps have in common. */
#include "analysis/machine/instruction.h"
#include "protocol/base/containers.h"
#include "protocol/stream/span_decoder.h"
#include "vm-plugin/hosts/luajit/analysis/alignment.h"
#include "vm-plugin/hosts/luajit/analysis/listing.h"
#include "vm-plugin/hosts/luajit/analysis/origins.h"
#include "vm-plugin/hosts/luajit/analysis/stacks.h"

#include <stdlib.h>

struct decoding {
  struct recorded_trace trace;
  struct code_writer *writer;
  struct buffer origins;
  uint32_t loop;             /* the reference of LOOP, or the end of the IR */
  struct buffer chosen;      /* the indexes of the steps that the open span may stem from */
  struct buffer text;        /* of one of them */
  const struct step *listed; /* the latest whose bytecode a span has */
  uint32_t unlisted_ir;      /* the first that no span has */
};

/* ---- From IR to steps ---- */

/* The step during which the operation was added. */
static uint32_t step_of(const struct recorded_trace *trace, uint32_t ref) {
  size_t past = PARTITION_POINT(i, trace->fixed->step_count, trace->steps[i].first_ir <= ref);
  return past ? (uint32_t)past - 1 : 0;
}

static void choose_step(struct decoding *decoding, uint32_t step) {
  buffer_add(&decoding->chosen, &step, sizeof step);
}

static bool is_loops_own(unsigned operation) {
  return operation == IR_NOP || operation == IR_PHI || operation == IR_RENAME ||
         operation == IR_CONV;
}

/* The trace's tail, and what the loop itself adds, belong to the bytecode that ended the trace. Any
 * other operation of the body whose origin was not found may be from any step. */
static void choose_operation(struct decoding *decoding, uint32_t ref) {
  const struct ir_origin *origins = ITEMS(decoding->origins, struct ir_origin);
  size_t count = ITEM_COUNT(decoding->origins, struct ir_origin);
  size_t first = PARTITION_POINT(i, count, origins[i].copy < ref), end = first;
  for (; end < count && origins[end].copy == ref; end++)
    choose_step(decoding, step_of(&decoding->trace, origins[end].original));
  if (end > first) return;
  if (ref > decoding->loop && !is_loops_own(trace_ir(&decoding->trace.compiled, ref)->operation))
    for (uint32_t i = step_of(&decoding->trace, IR_BIAS); i < decoding->trace.fixed->step_count;
         i++)
      choose_step(decoding, i);
  else
    choose_step(decoding, step_of(&decoding->trace, ref));
}

static void choose_run(struct decoding *decoding, const struct aligned_run *run) {
  for (uint32_t ref = run->first_ir; ref <= run->last_ir; ref++)
    if (ref == run->first_ir || ref == run->last_ir ||
        trace_ir(&decoding->trace.compiled, ref)->operation != IR_NOP)
      choose_operation(decoding, ref);
}

/* ---- Writing spans ---- */

DEFINE_ORDER(compare_indexes, uint32_t, COMPARE(*a, *b));

static void list_step(struct decoding *decoding, const struct step *step) {
  if (step->call == NO_CALL) return;
  buffer_reset(&decoding->text);
  listing_add_step(&decoding->text, &decoding->trace, step);
  code_writer_add_step(decoding->writer, stacks_position_of(&decoding->trace, step),
                       buffer_text(&decoding->text));
  decoding->listed = step;
}

/* Gives the open span the stack and the bytecode of the chosen steps. */
static void add_chosen(struct decoding *decoding, struct stack_limits limits) {
  uint32_t *chosen = ITEMS(decoding->chosen, uint32_t);
  size_t all = ITEM_COUNT(decoding->chosen, uint32_t), count = 0;
  if (!all || decoding->chosen.failed) return;
  qsort(chosen, all, sizeof *chosen, compare_indexes);
  for (size_t i = 0; i < all; i++)
    if (!count || chosen[count - 1] != chosen[i]) chosen[count++] = chosen[i];
  stacks_add_common(decoding->writer, &decoding->trace, chosen, count, limits);
  for (size_t i = 0; i < count; i++) {
    const struct step *step = &decoding->trace.steps[chosen[i]];
    if (count > 1 || step != decoding->listed) list_step(decoding, step);
  }
  buffer_reset(&decoding->chosen);
}

/* Of a trace that was not followed, all that is certain is the function of its own frame. The
 * functions in which the snapshots at either end resume may be running in it too. */
static void add_from_snapshots(struct decoding *decoding, const struct aligned_run *run) {
  const struct recorded_trace *trace = &decoding->trace;
  uint32_t first = step_of(trace, run->first_ir), last = step_of(trace, run->last_ir) + 1;
  for (uint32_t i = first; i <= last && i < trace->fixed->step_count; i++) {
    if (trace->steps[i].call == NO_CALL) continue;
    const struct inlined_call *call = &trace->calls[trace->steps[i].call];
    if (call->base)
      list_step(decoding, &trace->steps[i]);
    else if (i == first && !call->is_builtin)
      code_writer_add_frame(decoding->writer, stacks_anywhere_in(call));
  }
}

static bool has_call(const struct compiled_trace *trace, uint32_t at, uint32_t end) {
  for (struct instruction instruction; at < end; at += instruction.size) {
    instruction = instruction_decode(trace->code.data + at, end - at, trace->address + at);
    if (instruction.flow == FLOW_CALL) return true;
  }
  return false;
}

/* Adds the span of the run's instructions from `start` to `end`. */
static void add_run(struct decoding *decoding, const struct aligned_run *run, uint32_t start,
                    uint32_t end) {
  if (decoding->trace.fixed->was_followed) {
    choose_run(decoding, run);
    add_chosen(decoding,
               (struct stack_limits){.has_call = has_call(&decoding->trace.compiled, start, end)});
  } else {
    add_from_snapshots(decoding, run);
  }
  uint32_t ir_end = (uint32_t)minimum(run->last_ir + 1, decoding->trace.compiled.ir_end);
  listing_add_ir(&decoding->writer->ir, &decoding->trace, decoding->unlisted_ir, ir_end);
  if (ir_end > decoding->unlisted_ir) decoding->unlisted_ir = ir_end;
  code_writer_end_span(decoding->writer, start);
}

/* ---- Instructions that have another stack than the rest of their run ---- */

enum { STORE = 0x89, LOAD = 0x8b, COMPARE = 0x3b, JUMP_IF_BELOW = 0x72 };

/* The size of the instruction that `code` begins with, if it has this opcode, a register and a
 * field of the VM's state; else 0. The field is [r14 + *at], or without GC64, [*at]. */
static uint32_t state_access_size(const struct decoding *decoding, struct text code, uint8_t opcode,
                                  int32_t *at) {
  enum { SIZE = 7, HIGH_REGISTER = 0x44 };
  bool is_narrow = decoding->trace.compiled.is_narrow;
  uint32_t prefix = is_narrow && code.size && *code.data == HIGH_REGISTER;
  if (code.size < prefix + SIZE) return 0;
  const uint8_t *bytes = (const uint8_t *)code.data + prefix;
  memcpy(at, bytes + 3, sizeof *at);
  bool fits = is_narrow
                  ? bytes[0] == opcode && (bytes[1] & 0xc7) == 0x04 && bytes[2] == 0x25
                  : (bytes[0] & 0xfb) == 0x49 && bytes[1] == opcode && (bytes[2] & 0xc7) == 0x86;
  return fits ? prefix + SIZE : 0;
}

/* The size of the code that compares the heap's size with its limit, and skips a step of the
 * collector if it is below. 0 if `code` does not begin with that. */
static uint32_t collector_check_size(const struct decoding *decoding, struct text code) {
  int32_t size_at, limit_at;
  int64_t field_size = decoding->trace.compiled.is_narrow ? sizeof(uint32_t) : sizeof(uint64_t);
  uint32_t load = state_access_size(decoding, code, LOAD, &size_at), jump_at = 2 * load;
  if (!load || code.size < jump_at + 2 ||
      state_access_size(decoding, (struct text){code.data + load, code.size - load}, COMPARE,
                        &limit_at) != load ||
      size_at + field_size != limit_at || code.data[jump_at] != JUMP_IF_BELOW)
    return 0;
  uint32_t size = jump_at + 2 + (uint8_t)code.data[jump_at + 1];
  return size <= code.size ? size : 0;
}

static bool is_base_store(const struct decoding *decoding, struct text code) {
  int32_t at;
  return state_access_size(decoding, code, STORE, &at) && at == decoding->trace.fixed->base_at;
}

static bool allocates(unsigned operation) {
  return (operation >= IR_SNEW && operation <= IR_CNEWI) || operation == IR_BUFSTR ||
         operation == IR_TOSTR || operation == IR_CALLA;
}

/* One check serves all allocations of the loop's body, or of the code before it. It goes to the
 * first that follows, where the interpreter would have run the collector. Returns false if there is
 * none before the trace returns from its frame: until that guard, the caller may be any. */
static bool choose_allocation(struct decoding *decoding, const struct aligned_run *run) {
  const struct compiled_trace *compiled = &decoding->trace.compiled;
  bool is_in_body = run->first_ir > IR_BIAS && run->last_ir >= decoding->loop;
  uint32_t end = is_in_body ? compiled->ir_end : decoding->loop;
  for (uint32_t ref = is_in_body ? decoding->loop : run->first_ir; ref < end; ref++) {
    unsigned operation = trace_ir(compiled, ref)->operation;
    if (operation == IR_RETF) break;
    if (!allocates(operation) || !ir_may_have_code(compiled, ref)) continue;
    choose_operation(decoding, ref);
    return true;
  }
  return false;
}

/* Once a trace has stored another base, the stack walk starts from that frame. A trace does so when
 * it returns from its own frame, and before it jumps to a trace from inside an inlined call. */
static void add_after_base_store(struct decoding *decoding, const struct aligned_run *run) {
  const struct recorded_trace *trace = &decoding->trace;
  const struct compiled_trace *compiled = &trace->compiled;
  if (!trace->fixed->was_followed || run->first_ir != run->last_ir) return;
  uint32_t step = step_of(trace, run->first_ir), root = 0;
  if (run->first_ir == compiled->ir_end) {
    uint32_t slots = trace_snapshot_place(compiled, compiled->snapshot_count - 1) & 0xff;
    root = trace->steps[step].root + slots * (uint32_t)sizeof(uint64_t);
  } else if (++step == trace->fixed->step_count) {
    return;
  }
  choose_step(decoding, step);
  add_chosen(decoding, (struct stack_limits){.root = root});
}

static void add_spans(struct decoding *decoding, const struct aligned_run *run, uint32_t end) {
  const struct recorded_trace *trace = &decoding->trace;
  uint32_t start = run->offset; /* of what has no span yet */
  for (uint32_t at = start; at < end; at++) {
    struct text rest = {trace->compiled.code.data + at, end - at};
    uint32_t check_size = trace->fixed->was_followed ? collector_check_size(decoding, rest) : 0;
    if (!check_size && !is_base_store(decoding, rest)) continue;
    if (at > start) add_run(decoding, run, start, at);
    if (!check_size) {
      add_after_base_store(decoding, run);
      code_writer_end_span(decoding->writer, at);
      return;
    }
    start = at;
    if (!choose_allocation(decoding, run)) continue;
    add_chosen(decoding, (struct stack_limits){.has_call = true});
    code_writer_end_span(decoding->writer, at);
    start += check_size;
    at = start - 1;
  }
  if (start < end) add_run(decoding, run, start, end);
}

static void decode(const struct code_record *code, const struct code_evidence *evidence,
                   struct code_writer *writer) {
  struct decoding decoding = {.writer = writer, .unlisted_ir = IR_BIAS + 1};
  const struct compiled_trace *compiled = &decoding.trace.compiled;
  struct buffer aligned = {0};
  if (recorded_trace_open(&decoding.trace, code, evidence->bytes)) {
    decoding.loop = trace_find(compiled, IR_LOOP);
    trace_align(compiled, &aligned);
    trace_find_origins(compiled, &decoding.origins);
  }
  const struct aligned_run *runs = ITEMS(aligned, struct aligned_run);
  size_t count =
      aligned.failed || decoding.origins.failed ? 0 : ITEM_COUNT(aligned, struct aligned_run);
  for (size_t i = 0; i < count; i++)
    add_spans(&decoding, &runs[i], i + 1 < count ? runs[i + 1].offset : (uint32_t)code->bytes.size);
  buffer_free(&aligned);
  buffer_free(&decoding.origins);
  buffer_free(&decoding.chosen);
  buffer_free(&decoding.text);
  recorded_trace_close(&decoding.trace);
}

static const struct span_decoder decoder = {EVIDENCE_DECODER, decode};
SPAN_DECODER(decoder);
