#include "vm-plugin/hosts/squeak/listing.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/squeak/names.h"
#include "vm-plugin/hosts/squeak/regions.h"
#include "vm-plugin/hosts/squeak/snapshot.h"
#include "vm-plugin/kit/host.h"

/* A snapshot, taken apart. The texts point into it. */
struct copied_entry {
  struct snapshot_subject subject;
  struct text name, function_name;
  struct compiled_method method; /* an inline cache has only its `bytes` */
  struct buffer literals;        /* of struct literal */
};

/* An inline cache works for the method that makes the send. */
static void describe(const void *context, bool with_code, struct code_writer *writer) {
  const struct copied_entry *entry = context;
  struct record_code code = {.header.time = entry->subject.time,
                             .id = entry->subject.id,
                             .address = entry->subject.address,
                             .begins.function = entry->method.function,
                             .category = CATEGORY_JIT,
                             .flags = CODE_MOVES_UNREPORTED};
  writer->records.failed |= entry->literals.failed;
  if (entry->method.function)
    record_add_function(&writer->records, (struct record_function){.id = entry->method.function},
                        entry->function_name, text_of(""));
  if (!with_code) return;
  if (entry->method.function) {
    regions_add(&entry->method, writer);
  } else {
    code.flags |= CODE_MACHINERY;
    code_writer_add_region(writer, 0, VMSCOPE_REGION_BODY, "inline cache");
  }
  code_writer_finish(writer, code, entry->name, entry->subject.bytes);
}

static void read_part(struct copied_entry *entry, const struct snapshot_part *part,
                      struct text bytes) {
  switch (part->header.kind) {
  case COG_ENTRY:
    entry->subject = (struct snapshot_subject){
        part->numbers[0], part->numbers[1] + sizeof(struct cog_header), part->header.time, {0}};
    entry->method.bytes = bytes;
    break;
  case COG_NAME: entry->name = bytes; break;
  case COG_FUNCTION:
    entry->function_name = text_cut(bytes, FUNCTION_TEXT_MAX);
    entry->method.function = function_of_name(entry->function_name);
    break;
  case COG_BYTECODES: entry->method.bytecodes.bytes = bytes; break;
  case COG_LITERAL:
    buffer_add(&entry->literals, &(struct literal){part->numbers[0], bytes},
               sizeof(struct literal));
    break;
  default: break;
  }
}

static void report_snapshot(struct text parts) {
  struct copied_entry entry = {.method = {.miss_offset = (uint32_t)*cog.miss_offset,
                                          .unchecked_entry = (uint32_t)*cog.unchecked_entry}};
  struct snapshot_part part;
  struct text bytes;
  struct cursor rest = cursor_over(parts.data, parts.size);
  while (snapshot_next_part(&rest, &part, &bytes)) read_part(&entry, &part, bytes);

  struct text whole = entry.method.bytes;
  struct cog_header header;
  struct cursor cursor = cursor_over(whole.data, whole.size);
  if (cursor_read(&cursor, &header, sizeof header)) {
    bool has_map = entry.method.function || !flags_stack_check(header.flags);
    size_t end = has_map ? regions_end_of_instructions(whole) : whole.size;
    entry.subject.bytes = cursor_take(&cursor, end - sizeof header);
    struct bytecodes *bytecodes = &entry.method.bytecodes;
    bytecodes->first = header_bytecode_offset(header.method_header) + 1;
    bytecodes->is_sista = header_is_sista(header.method_header);
    bytecodes->literals = ITEMS(entry.literals, struct literal);
    bytecodes->literal_count = ITEM_COUNT(entry.literals, struct literal);
    snapshot_report(entry.subject, describe, &entry);
  }
  buffer_free(&entry.literals);
}

/* They are dated back to before any sample. */
static void report_trampolines(void) {
  struct code_writer writer = {0};
  for (uint64_t start = cog.code_start(), end; start < zone_methods_start(); start = end) {
    uint64_t own = cog.trampoline_start(start);
    for (end = start + 1; end < zone_methods_start() && cog.trampoline_start(end) == own;) end++;
    struct record_code code = {.header.time = squeak.found_at,
                               .address = start,
                               .category = CATEGORY_JIT,
                               .flags = CODE_MACHINERY};
    code_writer_add_region(&writer, 0, VMSCOPE_REGION_BODY, "trampoline");
    code_report(&writer, code, text_of(own ? cog.trampoline_name(start) : "(unnamed trampoline)"),
                code_bytes(start, end - start));
  }
  code_writer_free(&writer);
}

/* A few failures may only be samples that came while the first methods were being made. */
static void note_layout(void) {
  enum { TOLERATED_FAILURES = 3 };
  static bool has_told;
  bool should_tell = zone_failures > TOLERATED_FAILURES;
  if (should_tell != has_told)
    report_note("cog zone", should_tell
                                ? "This Cog does not lay out its compiled methods as vmscope "
                                  "expects, so they have no names and no listings."
                                : "");
  has_told = should_tell;
}

void listing_catch_up(void) {
  static bool has_trampolines;
  if (!has_trampolines && *cog.frame_pointer) { /* Cog makes them all before its first frame */
    has_trampolines = true;
    report_trampolines();
  }
  note_layout();
  snapshots_receive(report_snapshot);
}
