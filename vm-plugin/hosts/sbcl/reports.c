#include "vm-plugin/hosts/sbcl/reports.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/sbcl/snapshot.h"
#include "vm-plugin/kit/code.h"
#include "vm-plugin/kit/functions.h"
#include "vm-plugin/kit/host.h"

#include <stdlib.h>
#include <sys/queue.h>

#define ABANDONED_AFTER (10 * SECOND)

enum { LIVE_BYTES = 48 << 20, FIRST_PAIR = 2 };

/* ---- Code that the streams take to be alive ---- */

struct live_code {
  TAILQ_ENTRY(live_code) order;
  uint64_t id, address, checksum;
  size_t size; /* of its reports */
  uint32_t generation;
};

static TAILQ_HEAD(, live_code) oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);
static struct map live_by_id;
static size_t live_size;

static void add_update(struct buffer *records, enum record_kind kind, const struct live_code *code,
                       uint64_t time, struct text bytes) {
  struct record_code_update update = {{.kind = kind, .time = time}, code->id, code->address};
  code_add_update(records, update, bytes);
}

/* Code that is still being sampled has a snapshot in every ANNOUNCEMENT_LIFE, so it is not last. */
static void retire_oldest(struct buffer *records) {
  struct live_code *code = TAILQ_FIRST(&oldest_first);
  add_update(records, RECORD_CODE_REMOVE, code, clock_now(), text_of(""));
  snapshot_forget(code->id);
  TAILQ_REMOVE(&oldest_first, code, order);
  map_remove(&live_by_id, code->id);
  live_size -= code->size;
  free(code);
}

static struct live_code *take_live_code(uint64_t id) {
  struct live_code *code = map_get_pointer(&live_by_id, id);
  if (code) {
    TAILQ_REMOVE(&oldest_first, code, order);
    return code;
  }
  code = calloc(1, sizeof *code);
  if (code && map_put_pointer(&live_by_id, id, code)) return code;
  free(code);
  return NULL;
}

static void report(const struct component *component, struct code_writer *writer) {
  struct buffer *records = &writer->records;
  struct live_code *code = take_live_code(component->id);
  records->failed |= !code;
  if (!code) return;
  struct live_code before = *code;
  *code =
      (struct live_code){.id = component->id,
                         .address = component->address,
                         .checksum = hash_bytes(0, component->bytes.data, component->bytes.size),
                         .size = before.size,
                         .generation = stream_generation()};
  component_describe(component, before.generation != code->generation, writer);
  if (!before.id) live_size += code->size = sizeof *code + records->size;
  if (before.id && before.address != code->address)
    add_update(records, RECORD_CODE_MOVE, code, component->time, text_of(""));
  if (before.id && before.checksum != code->checksum)
    add_update(records, RECORD_CODE_CHANGE, code, component->time, component->bytes);
  while (live_size > LIVE_BYTES && !TAILQ_EMPTY(&oldest_first)) retire_oldest(records);
  TAILQ_INSERT_TAIL(&oldest_first, code, order);
}

static void report_snapshot(struct text parts) {
  static bool has_told;
  struct component component;
  struct code_writer writer = {0};
  writer.records.failed = !component_read(&component, parts);
  if (!writer.records.failed) report(&component, &writer);
  report_once(&writer.records);
  if (component.lacks_debug_info && !has_told)
    report_note("sbcl debug information",
                "Some of this SBCL's debug information is not in a form that vmscope knows. There, "
                "local functions count for the function that holds them, and there are no lines.");
  has_told |= component.lacks_debug_info;
  component_free(&component);
  code_writer_free(&writer);
}

/* ---- Putting snapshots together ---- */

struct assembly {
  uint64_t ticket, time;
  size_t last; /* where in `parts` the latest begins */
  struct buffer parts;
};

/* As many as there are threads in the middle of a snapshot. */
static struct buffer assemblies;

static struct assembly *assembly_of(const struct snapshot_part *part) {
  struct assembly *all = (struct assembly *)assemblies.data;
  for (size_t i = ITEM_COUNT(assemblies, struct assembly); i-- > 0;)
    if (all[i].ticket == part->ticket) return &all[i];
  if (part->header.kind != PART_CODE && part->header.kind != PART_STUB) return NULL;
  assemblies.failed = false;
  struct assembly *added = buffer_extend(&assemblies, sizeof *added);
  if (added) *added = (struct assembly){part->ticket, part->header.time, 0, {0}};
  return added;
}

static void drop(struct assembly *assembly) {
  buffer_free(&assembly->parts);
  assemblies.size -= sizeof *assembly;
  *assembly = *(struct assembly *)(assemblies.data + assemblies.size);
}

static void add_part(const struct record *record) {
  struct snapshot_part part;
  struct cursor tail = record_open(record, &part, sizeof part);
  struct text bytes = cursor_take(&tail, part.size);
  struct assembly *assembly = assembly_of(&part);
  if (!assembly) return;
  struct buffer *parts = &assembly->parts;
  if (record->kind != PART_MORE) {
    assembly->last = parts->size;
    buffer_add(parts, &part, sizeof part);
  } else if (parts->data && !parts->failed) {
    memcpy(&part, parts->data + assembly->last, sizeof part);
    part.size += bytes.size;
    memcpy(parts->data + assembly->last, &part, sizeof part);
  }
  buffer_add(parts, bytes.data, bytes.size);
  if (record->kind != PART_END) return;
  if (!parts->failed) report_snapshot(buffer_text(parts));
  drop(assembly);
}

void reports_catch_up(void) {
  queue_drain(&snapshot_queue, add_part);
  struct assembly *all = (struct assembly *)assemblies.data;
  for (size_t i = ITEM_COUNT(assemblies, struct assembly); i-- > 0;)
    if (all[i].time + ABANDONED_AFTER < clock_now()) drop(&all[i]);
}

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
