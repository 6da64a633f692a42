/* Maps a trace's machine code back to the source.
 *
 * The trace is divided at its line marks if it has them, else at its snapshots, and each part
 * becomes a span. The log says which bytecodes its IR came from; what all of those have in common
 * is the span's certain stack, with a range of lines where they differ. */
#include "protocol/base/containers.h"
#include "vm-plugin/hosts/luajit/traces.h"

/* ---- Where the machine code can be divided so that each part's IR is known ---- */

/* Where a part begins; one more division marks the trace's end. A loop's body is a copy of the code
 * before it, less what does not change; a part of it stems from IR between its `earliest` and the
 * next division's `latest`. */
struct division {
  uint32_t code_offset, first_ir;
  uint32_t earliest, latest; /* 0 before the loop */
};

enum { LONG_BRANCH = 0x0f, LONG_BRANCH_SIZE = 6, SHORT_BRANCH_SIZE = 2 };

static unsigned find_loop_snapshot(const struct lj_trace *trace) {
  for (unsigned i = 1; trace->loop_offset && i < trace->snapshot_count; i++)
    if (trace->snapshots[i].first_ir < trace->ir_end &&
        ir_is_loop(&trace->ir[trace->snapshots[i].first_ir]))
      return i;
  return trace->snapshot_count;
}

/* The body's snapshots are copies too, in order, so each stems from one with the same place: at the
 * earliest from the next such, and at the latest from the last that leaves room for those after. */
static void find_origins(const struct lj_trace *trace, unsigned loop, struct division *divisions) {
  const struct lj_snapshot *snapshots = trace->snapshots;
  unsigned count = trace->snapshot_count, early = 0, late = loop;
  divisions[loop].earliest = IR_BIAS;
  divisions[count].latest = snapshots[loop].first_ir;
  for (unsigned i = loop + 1; i < count; i++) {
    unsigned at = early + 1;
    while (at < loop && snapshot_place(trace, at) != snapshot_place(trace, i)) at++;
    if (at < loop) early = at;
    divisions[i].earliest = snapshots[early].first_ir;
  }
  for (unsigned i = count - 1; i > loop; i--) {
    unsigned at = late;
    while (at > 0 && snapshot_place(trace, at - 1) != snapshot_place(trace, i)) at--;
    if (at > 0) late = at - 1;
    divisions[i].latest = snapshots[late].first_ir;
  }
}

/* Makes one part for each snapshot, and returns their number. */
static unsigned divisions_at_snapshots(const struct lj_trace *trace, struct division *divisions) {
  unsigned count = trace->snapshot_count, loop = find_loop_snapshot(trace);
  for (unsigned i = 0; i < count; i++)
    divisions[i] = (struct division){trace->snapshots[i].code_offset,
                                     .first_ir = trace->snapshots[i].first_ir};
  divisions[count] = (struct division){trace->code_size, .first_ir = trace->ir_end};
  if (loop < count) find_origins(trace, loop, divisions);
  return count;
}

/* ---- What each part was compiled from ---- */

/* The part of the trace that is being described. */
struct trace_part {
  struct trace_log *log;
  const struct lj_trace *trace;
  const struct step *steps;
  size_t step_count;
  uint32_t first_ir, end_ir;
  /* The steps that it has code of. */
  uint32_t *chosen;
  size_t chosen_count;
};

struct operations {
  uint64_t bits[WORDS_MAX / 64];
};

static void add_operation(struct operations *set, unsigned operation) {
  set->bits[operation / 64] |= UINT64_C(1) << operation % 64;
}

static bool has_operation(const struct operations *set, unsigned operation) {
  return set->bits[operation / 64] >> operation % 64 & 1;
}

static struct operations operations_in(const struct lj_trace *trace, uint32_t from, uint32_t to) {
  struct operations set = {0};
  for (uint32_t ref = from; ref < to; ref++)
    if (ir_is_from_bytecode(&trace->ir[ref])) add_operation(&set, trace->ir[ref].operation);
  return set;
}

/* The step during which the IR operation `ref` was added. */
static size_t step_of(const struct trace_part *part, uint32_t ref) {
  size_t past = PARTITION_POINT(i, part->step_count, !i || part->steps[i].first_ir <= ref);
  return past ? past - 1 : 0;
}

/* Chooses the steps that added one of the `wanted` operations, or with NULL any at all. */
static void choose(struct trace_part *part, uint32_t from, uint32_t to,
                   const struct operations *wanted) {
  size_t step = step_of(part, from), first = step;
  part->chosen_count = 0;
  for (uint32_t ref = from; ref < to; ref++) {
    while (step + 1 < part->step_count && part->steps[step + 1].first_ir <= ref) step++;
    const struct lj_ir *ir = &part->trace->ir[ref];
    if ((wanted ? has_operation(wanted, ir->operation) : ir_is_from_bytecode(ir)) &&
        (!part->chosen_count || part->chosen[part->chosen_count - 1] != step))
      part->chosen[part->chosen_count++] = (uint32_t)step;
  }
  if (!part->chosen_count) part->chosen[part->chosen_count++] = (uint32_t)first;
}

/* What was hoisted out of the loop is not in the body. It is left out where that is certain: where
 * the body has no operation of its kind, and none that it might have been folded into. */
static void choose_in_body(struct trace_part *part, uint32_t from, uint32_t to) {
  struct operations body = operations_in(part->trace, part->first_ir, part->end_ir);
  struct operations before = operations_in(part->trace, from, to);
  bool is_copy = true;
  for (size_t i = 0; i < WORDS_MAX / 64; i++) is_copy &= !(body.bits[i] & ~before.bits[i]);
  choose(part, from, to, is_copy ? &body : NULL);
}

static int32_t common_call(const struct trace_part *part) {
  int32_t common = part->steps[part->chosen[0]].call;
  for (size_t i = 1; i < part->chosen_count; i++) {
    for (int32_t call = part->steps[part->chosen[i]].call; call != common;) {
      if (call > common)
        call = log_call(part->log, call)->caller;
      else
        common = log_call(part->log, common)->caller;
    }
  }
  return common;
}

static struct position lines_in(const struct trace_part *part, int32_t common) {
  struct position position = {log_call(part->log, common)->id, 0, 0};
  for (size_t i = 0; i < part->chosen_count; i++) {
    const struct step *step = &part->steps[part->chosen[i]];
    uint32_t line = step->line;
    for (int32_t call = step->call; call != common; call = log_call(part->log, call)->caller)
      line = log_call(part->log, call)->caller_line;
    if (line && (!position.line || line < position.line)) position.line = line;
    if (line > position.last_line) position.last_line = line;
  }
  return position;
}

static void add_stack(const struct trace_part *part) {
  struct trace_log *log = part->log;
  int32_t index = common_call(part);
  uint32_t root = part->steps[part->chosen[part->chosen_count - 1]].root;
  if (index == NO_CALL) return;
  struct position position = lines_in(part, index);
  while (index != NO_CALL && log_call(log, index)->base >= root) {
    const struct inlined_call *call = log_call(log, index);
    position.function = call->id;
    code_writer_add_frame(&log->writer, position);
    position.line = position.last_line = call->caller_line;
    index = call->caller;
  }
}

static void add_from_log(struct trace_part *part, const struct division *from) {
  if (from->earliest)
    choose_in_body(part, from->earliest, from[1].latest);
  else
    choose(part, part->first_ir, part->end_ir, NULL);
  add_stack(part);
  for (size_t i = 0; i < part->chosen_count; i++) {
    const struct step *step = &part->steps[part->chosen[i]];
    listing_add_step(part->log, log_call(part->log, step->call), step->pc, step->line);
  }
}

/* Without a log, all that is certain is the function of the trace's own frame. The functions in
 * which the snapshots at either end resume may be running in it too. */
static void add_from_snapshots(const struct trace_part *part, unsigned index) {
  struct trace_log *log = part->log;
  const struct inlined_call *ends[2] = {0};
  for (unsigned i = 0; i < 2 && index + i < part->step_count; i++)
    if (part->steps[index + i].call != NO_CALL)
      ends[i] = log_call(log, part->steps[index + i].call);
  if (ends[0] && ends[0]->base == 0 && ends[0]->function.prototype.first_line > 0) {
    const struct lj_prototype *prototype = &ends[0]->function.prototype;
    struct position whole = {ends[0]->id, (uint32_t)prototype->first_line,
                             (uint32_t)(prototype->first_line + prototype->line_count)};
    code_writer_add_frame(&log->writer, whole);
  }
  for (unsigned i = 0; i < 2; i++) {
    if (!ends[i] || ends[i]->base == 0) continue;
    uint64_t pc = part->steps[index + i].pc;
    listing_add_step(log, ends[i], pc, function_line(NULL, &ends[i]->function, pc));
  }
}

void spans_describe(struct trace_log *log, const struct lj_trace *trace) {
  struct trace_part part = {log, trace, (const struct step *)log->steps.data,
                            .step_count = log->steps.size / sizeof(struct step)};
  size_t divisions_most = trace->snapshot_count + trace->ir_end - IR_BIAS + 2;
  size_t divisions_size = divisions_most * sizeof(struct division);
  buffer_reset(&log->work);
  if (!part.step_count || log->calls.failed || log->steps.failed ||
      !buffer_reserve(&log->work, divisions_size + part.step_count * sizeof *part.chosen))
    return;
  struct division *divisions = (struct division *)log->work.data;
  part.chosen = (uint32_t *)(log->work.data + divisions_size);
  unsigned count = divisions_at_snapshots(trace, divisions);

  struct map literals = listing_find_literals(log);
  uint32_t unlisted_ir = IR_BIAS + 1;
  for (unsigned i = 0; i < count; i++) {
    const struct division *from = &divisions[i], *to = from + 1;
    if (from->code_offset >= to->code_offset) continue;
    part.first_ir = from->first_ir;
    part.end_ir = to->first_ir;
    if (log->number)
      add_from_log(&part, from);
    else
      add_from_snapshots(&part, i);
    listing_add_ir(&log->writer.ir, &literals, trace, unlisted_ir, part.end_ir);
    unlisted_ir = part.end_ir;
    /* The trace's head goes with the first part. */
    code_writer_end_span(&log->writer, log->writer.span_count ? from->code_offset : 0);
  }
  map_free(&literals);
}
