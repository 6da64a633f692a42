#include "vm-plugin/kit/snapshots.h"

#include "protocol/base/clock.h"
#include "protocol/base/containers.h"
#include "protocol/base/map.h"
#include "vm-plugin/output/reports.h"

#include <stdlib.h>
#include <sys/queue.h>

#define ABANDONED_AFTER (10 * SECOND)

enum { LIVE_BYTES = 48 << 20 };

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

static void add_reports(struct snapshot_subject subject, snapshot_describer *describe,
                        const void *context, struct code_writer *writer) {
  struct buffer *records = &writer->records;
  struct live_code *code = take_live_code(subject.id);
  records->failed |= !code;
  if (!code) return;
  struct live_code before = *code;
  *code = (struct live_code){.id = subject.id,
                             .address = subject.address,
                             .checksum = hash_bytes(0, subject.bytes.data, subject.bytes.size),
                             .size = before.size,
                             .generation = stream_generation()};
  describe(context, before.generation != code->generation, writer);
  if (!before.id) live_size += code->size = sizeof *code + records->size;
  if (before.id && before.address != code->address)
    add_update(records, RECORD_CODE_MOVE, code, subject.time, text_of(""));
  if (before.id && before.checksum != code->checksum)
    add_update(records, RECORD_CODE_CHANGE, code, subject.time, subject.bytes);
  while (live_size > LIVE_BYTES && !TAILQ_EMPTY(&oldest_first)) retire_oldest(records);
  TAILQ_INSERT_TAIL(&oldest_first, code, order);
}

void snapshot_report(struct snapshot_subject subject, snapshot_describer *describe,
                     const void *context) {
  struct code_writer writer = {0};
  add_reports(subject, describe, context, &writer);
  report_once(&writer.records);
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
static snapshot_receiver *receiver;

static struct assembly *assembly_of(const struct snapshot_part *part) {
  struct assembly *all = (struct assembly *)assemblies.data;
  for (size_t i = ITEM_COUNT(assemblies, struct assembly); i-- > 0;)
    if (all[i].ticket == part->ticket) return &all[i];
  if (part->index) return NULL;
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
  if (!parts->failed) receiver(buffer_text(parts));
  drop(assembly);
}

bool snapshot_next_part(struct cursor *parts, struct snapshot_part *part, struct text *bytes) {
  if (!parts->left || !cursor_read(parts, part, sizeof *part)) return false;
  *bytes = cursor_take(parts, part->size);
  return true;
}

void snapshots_receive(snapshot_receiver *receive) {
  receiver = receive;
  queue_drain(&snapshot_queue, add_part);
  struct assembly *all = (struct assembly *)assemblies.data;
  for (size_t i = ITEM_COUNT(assemblies, struct assembly); i-- > 0;)
    if (all[i].time + ABANDONED_AFTER < clock_now()) drop(&all[i]);
}
