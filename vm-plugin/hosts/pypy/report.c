#include "vm-plugin/hosts/pypy/report.h"

#include "vm-plugin/code/describe.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/hosts/pypy/operations.h"
#include "vm-plugin/hosts/pypy/outline.h"
#include "vm-plugin/publish/publish.h"

#include <unistd.h>

enum { TRIES = 50, PAUSE_MICROSECONDS = 20 };

bool pypy_codemap_wait(void) {
  for (int i = 0; i < TRIES; i++) {
    if (codemap_enter()) return true;
    usleep(PAUSE_MICROSECONDS);
  }
  return false;
}

/* `activations` may be NULL. */
static bool find_again(const struct block *block, struct buffer *activations) {
  struct memory memory;
  struct block found;
  memory_begin(&memory, NULL);
  size_t size = block->activation_count * sizeof(struct activation);
  void *copy = activations && size ? buffer_extend(activations, size) : NULL;
  if ((activations && activations->failed) || !pypy_codemap_wait()) return false;
  bool is_alive = codemap_find(&memory, block->start, &found) &&
                  found.identity == block->identity &&
                  (!copy || memory_read(&memory, block->activations, copy, size));
  codemap_leave();
  return is_alive;
}

bool pypy_block_is_alive(const struct block *block) { return find_again(block, NULL); }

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

static uint32_t add_regions(struct buffer *regions, const struct anatomy *anatomy) {
  uint32_t count = 1;
  describe_region(regions, 0, VMSCOPE_REGION_BODY, anatomy->loop ? "first iteration" : "body");
  if (anatomy->loop) {
    describe_region(regions, anatomy->loop - anatomy->entry, VMSCOPE_REGION_LOOP, "loop");
    count++;
  }
  if (anatomy->body_end < anatomy->stubs) {
    describe_region(regions, anatomy->body_end - anatomy->entry, VMSCOPE_REGION_BODY, "slow paths");
    count++;
  }
  if (anatomy->stubs < anatomy->size) {
    describe_region(regions, anatomy->stubs - anatomy->entry, VMSCOPE_REGION_EXIT, "guard exits");
    count++;
  }
  return count;
}

/* Appends the RECORD_CODE to the records of its functions. */
static void add_code(struct spans *spans, const struct block_report *report) {
  const struct anatomy *anatomy = report->anatomy;
  struct buffer name = {0}, regions = {0}, *records = &spans->functions;
  add_name(&name, report, spans->begins);
  struct record_code code = {.header.time = report->time,
                             .id = spans->code_id,
                             .parent = report->parent,
                             .address = report->block->start + anatomy->entry,
                             .begins = report->block->root ? spans->begins : (struct position){0},
                             .category = CATEGORY_JIT,
                             .region_count = add_regions(&regions, anatomy),
                             .span_count = spans->count};
  size_t begin =
      describe_code(records, code, text_of(buffer_string(&name)), anatomy->size - anatomy->entry);
  buffer_add(records, regions.data, regions.size);
  buffer_add(records, spans->bytes.data, spans->bytes.size);
  record_end(records, begin);
  records->failed |= regions.failed;
  buffer_free(&name);
  buffer_free(&regions);
}

uint64_t pypy_report_block(const struct block_report *report) {
  struct buffer activations = {0};
  uint64_t id = 0;
  if (report->block->size <= CODE_MAX_SIZE && find_again(report->block, &activations)) {
    struct spans spans = {registry_new_id(), report->block,
                          (const struct activation *)activations.data, .anatomy = report->anatomy};
    if (report->compilation && report->compilation->listing)
      pypy_operations_describe(&spans, report->compilation->listing);
    else
      pypy_outline_describe(&spans);
    pypy_spans_finish(&spans);
    add_code(&spans, report);
    /* If it is still there, then what we have read is its. */
    if (pypy_block_is_alive(report->block) && !registry_add(&spans.functions)) id = spans.code_id;
    pypy_spans_free(&spans);
  }
  buffer_free(&activations);
  return id;
}

void pypy_report_freed(const struct block *block, uint64_t time) {
  if (block->size > CODE_MAX_SIZE) return;
  struct record_code code = {.header.time = time,
                             .id = registry_new_id(),
                             .address = block->start,
                             .category = CATEGORY_JIT};
  struct buffer record = {0};
  size_t begin = describe_code(&record, code, text_of("(freed before it was read)"), block->size);
  enum { TRAP = 0xcc }; /* in place of bytes that may be another block's by now */
  if (!record.failed) memset(record.data + record.size - block->size, TRAP, block->size);
  record_end(&record, begin);
  publish_pause(true);
  if (!registry_add(&record)) vmscope_code_remove(code.id);
  publish_pause(false);
  buffer_free(&record);
}
