#include "vm-plugin/hosts/pypy/spans.h"

static void describe_once(struct spans *spans, struct python_function *function) {
  if (function->described_for != spans->code_id)
    pypy_function_describe(function, &spans->writer.records);
  function->described_for = spans->code_id;
}

void pypy_spans_add_frame(struct spans *spans, struct python_function *function,
                          struct position lines) {
  if (!function) return;
  describe_once(spans, function);
  lines.function = function->id;
  code_writer_add_frame(&spans->writer, lines);
  if (!spans->begins.function) spans->begins = lines;
}

void pypy_spans_add_step(struct spans *spans, struct python_function *function, uint32_t line,
                         struct text bytecode) {
  if (!function) return;
  describe_once(spans, function);
  code_writer_add_step(&spans->writer, (struct position){function->id, line, line}, bytecode);
}

void pypy_spans_add(struct spans *spans, uint32_t offset) {
  struct code_writer *writer = &spans->writer;
  code_writer_merge_span(writer, writer->span_count ? offset - spans->anatomy->entry : 0);
}

/* Gives the open span the stack of the span that holds `offset`. That is searched for from `*at` up
 * to `end` in the writer's spans, and `*at` is left there. */
static void copy_stack(struct code_writer *writer, uint32_t offset, size_t *at, size_t end) {
  struct cursor rest = cursor_over(writer->spans.data + *at, end - *at);
  struct code_span found = {0}, next;
  for (size_t begin = *at; code_span_read(&rest, &next) && next.fixed.offset <= offset;
       begin = end - rest.left) {
    found = next;
    *at = begin;
  }
  for (struct position frame; code_span_next_frame(&found, &frame);)
    code_writer_add_frame(writer, frame);
}

void pypy_spans_finish(struct spans *spans) {
  const struct anatomy *anatomy = spans->anatomy;
  size_t body_end = spans->writer.spans.size, at = 0;
  for (size_t i = 0; i < anatomy->slow_path_count && body_end; i++) {
    copy_stack(&spans->writer, anatomy->slow_paths[i].from - anatomy->entry, &at, body_end);
    pypy_spans_add(spans, anatomy->slow_paths[i].start);
  }
  pypy_spans_add_frame(spans, pypy_function_by_number(spans->block->root, 0), (struct position){0});
  if (anatomy->stubs < anatomy->size) pypy_spans_add(spans, anatomy->stubs);
}
