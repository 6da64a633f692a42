#include "tests/unit/story.h"

#include "protocol/base/hash.h"

#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdlib.h>

static size_t begin_record(struct story *story, uint32_t kind, void *fixed, size_t size) {
  *(struct record *)fixed = (struct record){.kind = kind, .time = story->time};
  return record_begin(&story->records, fixed, size);
}

void story_add(struct story *story, uint32_t kind, void *fixed, size_t size, ...) {
  size_t begin = begin_record(story, kind, fixed, size);
  va_list texts;
  va_start(texts, size);
  for (const char *text; (text = va_arg(texts, const char *));)
    record_add_text(&story->records, text_of(text));
  va_end(texts);
  record_end(&story->records, begin);
}

void story_begin(struct story *story, uint32_t pid, const char *name) {
  story->time = STORY_START;
  story->sample = (struct record_sample){.weight = MILLISECOND, .tid = pid};
  story->totals = (struct totals){.rate = RATE_DEFAULT, .triggers = TRIGGER_THREAD};
  STORY_ADD(story, RECORD_PROCESS, record_process, (.pid = pid, .parent_pid = 1), name, name, NULL);
  STORY_ADD(story, RECORD_THREAD, record_thread, (.tid = pid), "main", NULL);
}

static void add_span(struct buffer *records, const struct story_span *span) {
  struct span fixed = {span->offset, .step_count = span->step.function != 0};
  while (fixed.depth < sizeof span->stack / sizeof *span->stack &&
         span->stack[fixed.depth].function)
    fixed.depth++;
  buffer_add(records, &fixed, sizeof fixed);
  buffer_add(records, span->stack, fixed.depth * sizeof *span->stack);
  if (fixed.step_count) {
    buffer_add(records, &span->step, sizeof span->step);
    record_add_text(records, text_of(span->bytecode));
  }
  record_add_text(records, text_of(span->ir));
}

void story_add_code(struct story *story, const struct story_code *code) {
  struct record_code fixed = {.id = code->id,
                              .parent = code->parent,
                              .address = code->address,
                              .begins = code->begins,
                              .category = CATEGORY_JIT,
                              .region_count = code->region_count,
                              .span_count = code->span_count};
  size_t begin = begin_record(story, RECORD_CODE, &fixed, sizeof fixed);
  record_add_text(&story->records, text_of(code->name));
  record_add_text(&story->records, code->bytes);
  for (uint32_t i = 0; i < code->region_count; i++) {
    buffer_add(&story->records, &code->regions[i], sizeof *code->regions);
    record_add_text(&story->records, text_of(NULL));
  }
  for (uint32_t i = 0; i < code->span_count; i++) add_span(&story->records, &code->spans[i]);
  record_end(&story->records, begin);
}

/* The first object is the program. It is vouched for by its checksum, as if it had no build id. */
static int describe_program(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  struct record_library *library = context;
  library->start = library->bias = object->dlpi_addr;
  for (const ElfW(Phdr) *header = object->dlpi_phdr + object->dlpi_phnum;
       header-- > object->dlpi_phdr;) {
    uint64_t address = object->dlpi_addr + header->p_vaddr;
    if (header->p_type != PT_LOAD) continue;
    if (!library->end) library->end = address + header->p_memsz;
    if (header->p_flags & PF_X)
      library->checksum = hash_bytes(
          0, (const void *)address,
          header->p_filesz < LIBRARY_CHECKSUM_SPAN ? header->p_filesz : LIBRARY_CHECKSUM_SPAN);
  }
  return 1;
}

void story_add_this_program(struct story *story) {
  struct record_library library = {0};
  char path[PATH_MAX];
  dl_iterate_phdr(describe_program, &library);
  story_add(story, RECORD_LIBRARY, &library, sizeof library, realpath("/proc/self/exe", path), "",
            "", NULL);
}

void story_add_samples(struct story *story, unsigned count, const struct frame *frames,
                       size_t frame_count) {
  story->sample.frame_count = (uint16_t)frame_count;
  for (unsigned i = 0; i < count; i++) {
    story->time += MILLISECOND;
    size_t begin = begin_record(story, RECORD_SAMPLE, &story->sample, sizeof story->sample);
    buffer_add(&story->records, frames, frame_count * sizeof *frames);
    record_end(&story->records, begin);
    story->totals.taken++;
    story->totals.elapsed += MILLISECOND;
    story->totals.cpu += story->sample.weight;
    story->totals.seen += story->sample.weight;
  }
}

void story_add_totals(struct story *story) {
  STORY_ADD(story, RECORD_TOTALS, record_totals, (.totals = story->totals), NULL);
}

vmscope_status story_supply(void *story, record_visitor *visit, void *context) {
  struct buffer *records = &((struct story *)story)->records;
  vmscope_status status = records->failed ? VMSCOPE_NO_MEMORY : VMSCOPE_OK;
  for (size_t at = 0; at < records->size && !status;) {
    const struct record *record = (const struct record *)(records->data + at);
    status = visit(context, record);
    at += record->size;
  }
  buffer_free(records);
  return status;
}
