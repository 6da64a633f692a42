#include "vm-plugin/hosts/luajit/divisions.h"

#include "vm-plugin/hosts/luajit/listing.h"
#include "vm-plugin/hosts/luajit/trace_log.h"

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

unsigned divisions_at_snapshots(const struct lj_trace *trace, struct division *divisions) {
  unsigned count = trace->snapshot_count, loop = find_loop_snapshot(trace);
  for (unsigned i = 0; i < count; i++)
    divisions[i] = (struct division){trace->snapshots[i].code_offset,
                                     .first_ir = trace->snapshots[i].first_ir};
  divisions[count] = (struct division){trace->code_size, .first_ir = trace->ir_end};
  if (loop < count) find_origins(trace, loop, divisions);
  return count;
}

/* A mark is `test byte [r14 + hooks], profiling` and a branch. Returns the offset after the next
 * one from `from` on, or 0. */
static uint32_t after_mark(const struct lj_trace *trace, uint32_t from) {
  uint8_t test[8] = {0x41, 0xf6, 0x86, [7] = HOOK_PROFILING};
  memcpy(test + 3, &(uint32_t){GLOBAL_HOOKS_AT - layout.dispatch}, sizeof(uint32_t));
  const uint8_t *code = (const uint8_t *)trace->code;
  if (from + sizeof test + SHORT_BRANCH_SIZE > trace->code_size) return 0;
  const uint8_t *found =
      memmem(code + from, trace->code_size - SHORT_BRANCH_SIZE - from, test, sizeof test);
  if (!found) return 0;
  uint32_t branch = (uint32_t)(found - code) + sizeof test;
  uint32_t end = branch + (code[branch] == LONG_BRANCH ? LONG_BRANCH_SIZE : SHORT_BRANCH_SIZE);
  return end <= trace->code_size ? end : 0;
}

/* The snapshot after a mark is dropped if no guard follows, but the mark itself always stays, and
 * the loop's body has a copy of each. */
unsigned divisions_at_marks(const struct lj_trace *trace, struct division *divisions) {
  unsigned count = 1, loop = 0;
  divisions[0] = (struct division){.first_ir = IR_BIAS + 1};
  for (uint32_t ref = IR_BIAS + 1; ref < trace->ir_end; ref++) {
    bool is_loop = ir_is_loop(&trace->ir[ref]);
    if (!is_loop && !ir_is_line_mark(&trace->ir[ref])) continue;
    uint32_t from = divisions[count - 1].code_offset;
    uint32_t offset = is_loop ? trace->loop_offset : after_mark(trace, from);
    if (!offset || offset < from) return 0;
    if (is_loop) loop = count;
    divisions[count++] = (struct division){offset, .first_ir = is_loop ? ref : ref + 1};
  }
  divisions[count] = (struct division){trace->code_size, .first_ir = trace->ir_end};
  bool has_marks = count > (loop ? 2 : 1);
  if (!has_marks || (loop && count != 2 * loop) ||
      after_mark(trace, divisions[count - 1].code_offset))
    return 0;
  for (unsigned i = loop; loop && i <= count; i++)
    divisions[i].earliest = divisions[i].latest = divisions[i - loop].first_ir;
  return count;
}
