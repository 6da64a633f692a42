#include "vm-plugin/hosts/pypy/report.h"

#include "vm-plugin/hosts/pypy/operations.h"
#include "vm-plugin/hosts/pypy/outline.h"

#include <stdlib.h>

/* Returns false if the block has gone, or memory has run out. */
static bool copy_activations(const struct block *block, struct buffer *activations) {
  struct memory memory;
  struct block found;
  memory_begin(&memory, NULL);
  size_t size = block->activation_count * sizeof(struct block_activation);
  void *copy = size ? buffer_extend(activations, size) : NULL;
  if (activations->failed || !codemap_enter_waiting()) return false;
  bool is_alive = codemap_find(&memory, block->start, &found) &&
                  found.identity == block->identity &&
                  (!copy || memory_read(&memory, block->activations, copy, size));
  codemap_leave();
  return is_alive;
}

static void add_name(struct buffer *name, const struct block_report *report,
                     struct position begins) {
  static unsigned last_number;
  const struct anatomy *anatomy = report->anatomy;
  const char *kind = anatomy->is_bridge ? "bridge" : anatomy->loop ? "loop" : "entry";
  buffer_format(name, "%s %u ", kind, ++last_number);
  const struct python_function *function = pypy_function_by_id(begins.function);
  if (!report->block->root || !function) {
    buffer_add_string(name, report->compilation   ? report->compilation->driver
                            : report->block->root ? "(unnamed)"
                                                  : "(built-in)");
    return;
  }
  struct text file = function->parts[PART_FILE];
  const char *slash = memrchr(file.data, '/', file.size), *base = slash ? slash + 1 : file.data;
  buffer_add(name, function->parts[PART_NAME].data, function->parts[PART_NAME].size);
  buffer_format(name, " %.*s:%u", (int)(file.data + file.size - base), base,
                begins.line ? begins.line : function->line);
}

static void add_regions(struct code_writer *writer, const struct anatomy *anatomy) {
  uint32_t entry = anatomy->entry;
  code_writer_add_region(writer, 0, VMSCOPE_REGION_BODY,
                         anatomy->loop ? "first iteration" : "body");
  if (anatomy->loop)
    code_writer_add_region(writer, anatomy->loop - entry, VMSCOPE_REGION_LOOP, "loop");
  if (anatomy->body_end < anatomy->stubs)
    code_writer_add_region(writer, anatomy->body_end - entry, VMSCOPE_REGION_BODY, "slow paths");
  if (anatomy->stubs < anatomy->size)
    code_writer_add_region(writer, anatomy->stubs - entry, VMSCOPE_REGION_EXIT, "guard exits");
}

/* The bytes are copied first. If the block is still there after that, all that was read is its. */
static uint64_t report_if_alive(struct spans *spans, const struct block_report *report) {
  const struct anatomy *anatomy = report->anatomy;
  struct record_code code = {.header.time = report->time,
                             .id = spans->code_id,
                             .parent = report->parent,
                             .address = report->block->start + anatomy->entry,
                             .begins = report->block->root ? spans->begins : (struct position){0},
                             .category = CATEGORY_JIT};
  struct buffer name = {0}, bytes = {0};
  add_name(&name, report, spans->begins);
  buffer_add(&bytes, anatomy->bytes + anatomy->entry, anatomy->size - anatomy->entry);
  uint64_t id = !bytes.failed && codemap_has(report->block)
                    ? code_report(&spans->writer, code, buffer_text(&name), buffer_text(&bytes))
                    : 0;
  buffer_free(&name);
  buffer_free(&bytes);
  return id;
}

uint64_t pypy_report_block(const struct block_report *report) {
  struct buffer activations = {0};
  uint64_t id = 0;
  if (report->block->size <= CODE_MAX_SIZE && copy_activations(report->block, &activations)) {
    struct spans spans = {code_new_id(), report->block,
                          (const struct block_activation *)activations.data,
                          .anatomy = report->anatomy};
    if (report->compilation && report->compilation->listing)
      pypy_operations_describe(&spans, report->compilation->listing);
    else
      pypy_outline_describe(&spans);
    pypy_spans_finish(&spans);
    add_regions(&spans.writer, report->anatomy);
    id = report_if_alive(&spans, report);
    code_writer_free(&spans.writer);
  }
  buffer_free(&activations);
  return id;
}

void pypy_report_freed(const struct block *block, uint64_t time) {
  enum { TRAP = 0xcc }; /* in place of bytes that may be another block's by now */
  char *traps = block->size <= CODE_MAX_SIZE ? malloc(block->size) : NULL;
  if (!traps) return;
  struct code_writer writer = {0};
  struct record_code code = {
      .header.time = time, .address = block->start, .category = CATEGORY_JIT};
  uint64_t id =
      code_report_unpublished(&writer, code, text_of("(freed before it was read)"),
                              (struct text){memset(traps, TRAP, block->size), block->size});
  if (id) vmscope_code_remove(id);
  code_writer_free(&writer);
  free(traps);
}
