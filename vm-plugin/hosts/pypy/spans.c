#include "vm-plugin/hosts/pypy/spans.h"

static void use(struct spans *spans, struct python_function *function) {
  if (function->described_for != spans->code_id)
    pypy_function_describe(function, &spans->functions);
  function->described_for = spans->code_id;
}

void pypy_spans_add_frame(struct spans *spans, struct python_function *function,
                          struct position lines) {
  if (!function) return;
  use(spans, function);
  lines.function = function->id;
  buffer_add(&spans->stack, &lines, sizeof lines);
  if (!spans->begins.function) spans->begins = lines;
}

void pypy_spans_add_step(struct spans *spans, struct python_function *function, uint32_t line,
                         struct text bytecode) {
  if (!function || spans->step_count == UINT16_MAX) return;
  use(spans, function);
  buffer_add(&spans->steps, &(struct position){function->id, line, line}, sizeof(struct position));
  record_add_text(&spans->steps, bytecode);
  spans->step_count++;
}

static struct span span_at(const struct spans *spans, size_t index, const char **stack) {
  struct span span;
  const char *at = spans->bytes.data + ((const size_t *)spans->starts.data)[index];
  memcpy(&span, at, sizeof span);
  *stack = at + sizeof span;
  return span;
}

static bool has_failed(const struct spans *spans) {
  return spans->bytes.failed || spans->starts.failed || spans->stack.failed ||
         spans->steps.failed || spans->operations.failed;
}

static bool repeats_last(const struct spans *spans, struct span span) {
  if (!spans->count || span.step_count || spans->operations.size) return false;
  const char *stack;
  struct span last = span_at(spans, spans->count - 1, &stack);
  return !last.step_count && last.depth == span.depth &&
         (!span.depth || memcmp(stack, spans->stack.data, spans->stack.size) == 0);
}

void pypy_spans_add(struct spans *spans, uint32_t offset) {
  if (has_failed(spans)) return;
  struct span span = {spans->count ? offset - spans->anatomy->entry : 0,
                      (uint16_t)(spans->stack.size / sizeof(struct position)), spans->step_count};
  if (!repeats_last(spans, span)) {
    buffer_add(&spans->starts, &spans->bytes.size, sizeof(size_t));
    buffer_add(&spans->bytes, &span, sizeof span);
    buffer_add(&spans->bytes, spans->stack.data, spans->stack.size);
    buffer_add(&spans->bytes, spans->steps.data, spans->steps.size);
    record_add_text(&spans->bytes, (struct text){spans->operations.data, spans->operations.size});
    spans->count++;
  }
  spans->stack.size = spans->steps.size = spans->operations.size = spans->step_count = 0;
}

void pypy_spans_finish(struct spans *spans) {
  const struct anatomy *anatomy = spans->anatomy;
  size_t body_count = spans->count, index = 0;
  for (size_t i = 0; i < anatomy->slow_path_count && body_count && !has_failed(spans); i++) {
    const char *stack;
    uint32_t from = anatomy->slow_paths[i].from - anatomy->entry;
    while (index + 1 < body_count && span_at(spans, index + 1, &stack).offset <= from) index++;
    size_t size = span_at(spans, index, &stack).depth * sizeof(struct position);
    buffer_add(&spans->stack, stack, size);
    pypy_spans_add(spans, anatomy->slow_paths[i].start);
  }
  pypy_spans_add_frame(spans, pypy_function_by_number(spans->block->root, 0), (struct position){0});
  if (anatomy->stubs < anatomy->size) pypy_spans_add(spans, anatomy->stubs);
  if (has_failed(spans)) spans->bytes.size = spans->count = 0;
}

void pypy_spans_free(struct spans *spans) {
  struct buffer *all[] = {&spans->functions,  &spans->bytes,  &spans->stack, &spans->steps,
                          &spans->operations, &spans->starts, NULL};
  for (size_t i = 0; all[i]; i++) buffer_free(all[i]);
}
