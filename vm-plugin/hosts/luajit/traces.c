#include "vm-plugin/hosts/luajit/traces.h"

#include "protocol/base/clock.h"
#include "vm-plugin/hosts/luajit/spans.h"
#include "vm-plugin/kit/host.h"

#include <stdio.h>

enum { TRACE_COUNT_AT = 12, JUMP = 0xe9, JUMP_SIZE = 5 };
enum { STUB_SIZE = 4, STUB_TAIL_MAX = 40 };

/* A leaky bucket: each dropped trace moves `paid_at` later, and the passing of time catches up with
 * it. So 200 drops a second are allowed, and 2,000 at once. */
#define DEBT_PER_TRACE (5 * MILLISECOND)
#define DEBT_ALLOWED (10 * SECOND)
#define DEBT_MOST (11 * SECOND)

static _Atomic uint64_t paid_at;

static void count_dropped(unsigned traces) {
  uint64_t now = clock_now(), from = paid_at;
  uint64_t debt = (from > now ? from - now : 0) + traces * DEBT_PER_TRACE;
  paid_at = now + (debt < DEBT_MOST ? debt : DEBT_MOST);
}

bool traces_must_be_brief(uint64_t now) {
  static _Atomic bool has_note;
  const struct options *options = host_options();
  if (paid_at <= now + DEBT_ALLOWED || (options && options->exact_lines)) return false;
  if (!has_note && !atomic_exchange(&has_note, true))
    report_note(
        "luajit churn",
        "LuaJIT was dropping hundreds of traces a second (see the timeline; its maxtrace or "
        "maxmcode may be too small). Traces compiled meanwhile have no lines or inlined "
        "functions, unless recorded with --exact-lines.");
  return true;
}

const struct lj_trace *trace_find(const struct state *state, unsigned number) {
  uint64_t table = state->global + layout.traces;
  if (number == 0 || number >= vm_u32(NULL, table + TRACE_COUNT_AT)) return NULL;
  uint64_t trace = vm_u64(NULL, vm_u64(NULL, table) + (uint64_t)number * SLOT);
  return trace == state->global + layout.current_trace ? NULL : (const struct lj_trace *)trace;
}

/* NULL when out of memory. */
static uint64_t *id_of(struct state *state, unsigned number) {
  struct buffer *ids = &state->trace_ids;
  size_t size = (number + 1) * sizeof(uint64_t);
  ids->failed = false;
  if (size > ids->size && !buffer_extend(ids, size - ids->size)) return NULL;
  return (uint64_t *)ids->data + number;
}

/* The target of the jump that ends at `end`, or 0 if it is something else. */
static uint64_t jump_target(uint64_t end) {
  if (*(const uint8_t *)(end - JUMP_SIZE) != JUMP) return 0;
  return end + (uint64_t)(int64_t)(int32_t)vm_u32(NULL, end - sizeof(int32_t));
}

/* The head takes over the parent's registers and ends by storing the trace's number. */
static uint32_t head_size(const struct lj_trace *trace) {
  uint8_t store[11] = {0x41, 0xc7, 0x86}; /* mov dword [r14 + offset], number */
  uint32_t operands[2] = {GLOBAL_VM_STATE_AT - layout.dispatch, trace->number};
  memcpy(store + 3, operands, sizeof operands);
  const char *found = memmem((const void *)trace->code, trace->code_size, store, sizeof store);
  return found ? (uint32_t)((uintptr_t)found + sizeof store - trace->code) : 0;
}

static void add_regions(struct code_writer *writer, const struct lj_trace *trace) {
  uint32_t body = trace->loop_offset ? trace->loop_offset : head_size(trace);
  /* A trace that does not loop ends by storing the Lua stack and jumping on. */
  uint32_t exit = trace->snapshots[trace->snapshot_count - 1].code_offset;
  if (trace->loop_offset) {
    uint64_t target = jump_target(trace->code + trace->code_size);
    bool leaves = target && target - trace->code >= trace->code_size;
    exit = trace->code_size - (leaves ? JUMP_SIZE : 0);
  }
  if (exit < body) exit = body;
  if (body) code_writer_add_region(writer, 0, VMSCOPE_REGION_PROLOG, "trace head");
  if (exit > body && trace->loop_offset)
    code_writer_add_region(writer, body, VMSCOPE_REGION_LOOP, "loop body");
  if (exit > body && !trace->loop_offset)
    code_writer_add_region(writer, body, VMSCOPE_REGION_BODY, "body");
  if (exit < trace->code_size) code_writer_add_region(writer, exit, VMSCOPE_REGION_EXIT, "exit");
}

static void add_function(struct trace_log *log, const struct vm_function *function, uint64_t id) {
  struct function_summary summary = function_summarize(NULL, function, &log->scratch);
  summary.fixed.id = id;
  record_add_function(&log->writer.records, summary.fixed, summary.name, summary.file);
}

/* The functions are reported with the code, so that a stream that begins later has them too. */
static void add_functions(struct trace_log *log) {
  int32_t count = (int32_t)(log->calls.size / sizeof(struct inlined_call));
  for (int32_t i = 0; i < count; i++) {
    int32_t first = 0;
    while (log_call(log, first)->id != log_call(log, i)->id) first++;
    if (first == i) add_function(log, &log_call(log, i)->function, log_call(log, i)->id);
  }
}

static struct text name_trace(struct trace_log *log, const struct lj_trace *trace,
                              const struct vm_function *start, uint32_t line, char *name,
                              size_t size) {
  struct function_summary summary = function_summarize(NULL, start, &log->scratch);
  struct text chunk = summary.chunk_name;
  struct text file = start->prototype.first_line < 0 ? chunk : summary.file;
  const char *slash = chunk.size && *chunk.data == '@' ? memrchr(file.data, '/', file.size) : NULL;
  if (slash) file = (struct text){slash + 1, (size_t)(file.data + file.size - slash - 1)};
  if (line)
    (void)snprintf(name, size, "trace %u %.*s:%u", trace->number, (int)file.size, file.data, line);
  else
    (void)snprintf(name, size, "trace %u %.*s", trace->number, (int)file.size, file.data);
  return text_of(name);
}

/* The first IR operation names the trace whose exit this one continues. A trace that goes on after
 * a call that could not be compiled has no such parent, and the trace before the call instead. */
static unsigned parent_of(const struct lj_trace *trace, bool *is_patched) {
  const struct lj_ir *base = &trace->ir[IR_BIAS];
  unsigned op = bytecode_op(trace->start_bytecode);
  *is_patched = base->left != 0;
  return base->left ? base->left : op >= OP_CALLM && op <= OP_ITERC ? base->right : 0;
}

void trace_report(struct state *state, const struct lj_trace *trace) {
  struct trace_log *log = state->log;
  struct vm_function start;
  uint64_t *id = id_of(state, trace->number);
  if (!id || !trace->snapshot_count || !function_read(NULL, trace->start_prototype, &start)) return;
  if (*id) { /* the collector frees a trace without an event */
    vmscope_code_remove(*id);
    count_dropped(1);
  }
  if (log->number != trace->number && !state->is_brief) log_from_snapshots(log, trace);

  bool is_patched;
  unsigned parent = parent_of(trace, &is_patched);
  uint32_t line = function_line(NULL, &start, trace->start_pc);
  struct record_code code = {
      .address = trace->code,
      .begins = {function_id(NULL, &start, log->now, &log->scratch), line, line},
      .category = CATEGORY_JIT};
  if (parent < state->trace_ids.size / sizeof *id && parent != trace->number)
    code.parent = ((uint64_t *)state->trace_ids.data)[parent];

  if (!log->calls.size || log_call(log, 0)->id != code.begins.function)
    add_function(log, &start, code.begins.function);
  add_functions(log);
  add_regions(&log->writer, trace);
  spans_describe(log, trace);
  char name[FUNCTION_TEXT_MAX + 32];
  *id = code_report(&log->writer, code, name_trace(log, trace, &start, line, name, sizeof name),
                    code_bytes(trace->code, trace->code_size));
  if (is_patched && code.parent) vmscope_code_change(code.parent);
  log->number = 0;
}

void trace_report_stubs(struct state *state, unsigned group, uint64_t address) {
  /* The stubs share a tail, which differs between releases but ends by jumping to the VM. */
  uint32_t least = STUBS_PER_GROUP * STUB_SIZE, size = least;
  if (!memory_is_readable(address, least + STUB_TAIL_MAX)) return;
  for (uint32_t end = least + STUB_TAIL_MAX; end >= least + JUMP_SIZE; end--)
    if (jump_target(address + end) - layout.interpreter_start <
        layout.interpreter_end - layout.interpreter_start)
      size = end;
  char name[32];
  (void)snprintf(name, sizeof name, "exit_stubs_%u", group * STUBS_PER_GROUP);
  struct code_writer *writer = &state->log->writer;
  code_writer_add_region(writer, 0, VMSCOPE_REGION_EXIT, "exits");
  struct record_code code = {.address = address, .category = CATEGORY_JIT};
  state->stub_ids[group] = code_report(writer, code, text_of(name), code_bytes(address, size));
}

static unsigned remove_all(uint64_t *ids, size_t count) {
  unsigned removed = 0;
  for (size_t i = 0; i < count; i++) {
    removed += ids[i] && vmscope_code_remove(ids[i]) == VMSCOPE_OK;
    ids[i] = 0;
  }
  return removed;
}

void traces_remove(struct state *state) {
  struct buffer *ids = &state->trace_ids;
  count_dropped(remove_all((uint64_t *)ids->data, ids->size / sizeof(uint64_t)));
  remove_all(state->stub_ids, STUB_GROUPS);
}
