#include "vm-plugin/hosts/sbcl/reports.h"

#include "protocol/base/hash.h"
#include "vm-plugin/hosts/sbcl/snapshot.h"
#include "vm-plugin/kit/host.h"

enum { FIRST_PAIR = 2 };

/* ---- Snapshots ---- */

static void describe(const void *component, bool with_code, struct code_writer *writer) {
  component_describe(component, with_code, writer);
}

static void report_snapshot(struct text parts) {
  static bool has_told;
  struct component component;
  if (component_read(&component, parts))
    snapshot_report(
        (struct snapshot_subject){component.id, component.address, component.time, component.bytes},
        describe, &component);
  else
    report_once(&(struct buffer){.failed = true}); /* which counts it as lost */
  if (component.lacks_debug_info && !has_told)
    report_note("sbcl debug information",
                "Some of this SBCL's debug information is not in a form that vmscope knows. There, "
                "local functions count for the function that holds them, and there are no lines.");
  has_told |= component.lacks_debug_info;
  component_free(&component);
}

void reports_catch_up(void) { snapshots_receive(report_snapshot); }

/* ---- Assembler routines ---- */

static void report_routine(struct text name, uint64_t address, size_t size, uint64_t time) {
  struct code_writer writer = {0};
  uint64_t function = hash_bytes(CATEGORY_RUNTIME, name.data, name.size);
  record_add_function(&writer.records, (struct record_function){.id = function}, name, text_of(""));
  struct record_code code = {.header.time = time,
                             .address = address,
                             .begins.function = function,
                             .category = CATEGORY_RUNTIME};
  code_report(&writer, code, name, code_bytes(address, size));
  code_writer_free(&writer);
}

/* The table maps a name to (FIRST LAST . INDEX), the offsets of its first and last byte. */
void reports_add_routines(struct memory *memory, uint64_t time) {
  uint64_t object = *sbcl.routines_start;
  uint64_t text = object + (uint32_t)heap_word(memory, object + WORD);
  struct vector pairs = heap_vector(memory, heap_routine_table(memory));
  for (uint64_t i = FIRST_PAIR; i + 1 < pairs.length; i += 2) {
    lisp_object first, last, rest;
    if (!heap_cons(memory, heap_element(memory, pairs, i + 1), &first, &rest) ||
        !heap_cons(memory, rest, &last, &rest) || !heap_is_fixnum(first | last) || last < first ||
        heap_fixnum(last) >= *sbcl.routines_end - text)
      continue;
    char name[NAME_MOST_BYTES];
    struct fixed_writer writer = fixed_writer_over(name, sizeof name);
    heap_print(memory, heap_element(memory, pairs, i), PRINT_PLAIN, &writer);
    report_routine(fixed_written(&writer), text + heap_fixnum(first), heap_fixnum(last - first) + 1,
                   time);
  }
}
