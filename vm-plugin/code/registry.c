#include "vm-plugin/code/registry.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/base/rows.h"
#include "protocol/base/sandbox.h"
#include "protocol/primitives/recording.h"
#include "protocol/stream/code_record.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/stack/code_frames.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/queue.h>

struct code {
  TAILQ_ENTRY(code) order;
  uint64_t address, size;
  struct code_frames *frames; /* or NULL */
  /* These three point into `records`, which is kept up to date through moves and patches. */
  struct record_code *record;
  struct text name;
  char *bytes;
  size_t records_size;
  _Alignas(struct record) char records[];
};

void (*registry_on_add)(const struct buffer *records);
void (*registry_on_move)(uint64_t id, uint64_t old_address);

/* All under LOCK_OUTPUT. */
static TAILQ_HEAD(, code) oldest_first = TAILQ_HEAD_INITIALIZER(oldest_first);
static struct map by_id;
static void *by_address; /* a tsearch tree, in which no two overlap; without CODE_OVERLAYS */

uint64_t registry_new_id(void) {
  static _Atomic uint64_t last;
  return ++last;
}

static int compare_ranges(const void *first, const void *second) {
  const struct code *a = first, *b = second;
  return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address ? 1 : 0;
}

static void send_update(enum record_kind kind, const struct code *code, uint64_t time) {
  struct record_code_update update = {{sizeof update, kind, time}, code->record->id, code->address};
  output_send((const char *)&update, sizeof update);
}

/* For code that is not in `by_address`. */
static void discard(struct code *code, uint64_t time) {
  send_update(RECORD_CODE_REMOVE, code, time);
  map_remove(&by_id, code->record->id);
  TAILQ_REMOVE(&oldest_first, code, order);
  code_frames_discard(code->frames);
  free(code);
}

/* Whoever reports such code also removes what it replaces. */
static bool overlays(const struct code *code) { return code->record->flags & CODE_OVERLAYS; }

static void displace(struct code *code) {
  if (!overlays(code)) tdelete(code, &by_address, compare_ranges);
}

static void remove_code(struct code *code, uint64_t time) {
  displace(code);
  discard(code, time);
}

/* Puts the code into `by_address`, in place of what it overlaps. A late report can be older than
 * that, and then it is the one to go. */
static bool place(struct code *code) {
  while (!overlays(code)) {
    struct code **found = tsearch(code, &by_address, compare_ranges);
    if (found && *found == code) break;
    uint64_t time = code->record->header.time;
    if (!found || (*found)->record->header.time > time) {
      discard(code, found ? (*found)->record->header.time : clock_now());
      return found != NULL;
    }
    remove_code(*found, time);
  }
  if (code->frames) code_frames_place(code->frames, code->address, code->size);
  return true;
}

static struct code *code_create(const struct buffer *records) {
  struct code *code = records->failed ? NULL : malloc(sizeof *code + records->size);
  if (!code) return NULL;
  code->records_size = records->size;
  struct record *record = memcpy(code->records, records->data, records->size);
  while (record->kind != RECORD_CODE) record = (struct record *)((char *)record + record->size);
  code->record = (struct record_code *)record;
  struct code_record parsed = code_record_open(record);
  code->name = parsed.name;
  code->bytes = (char *)parsed.bytes.data;
  code->address = parsed.fixed.address;
  code->size = parsed.bytes.size;
  return code;
}

vmscope_status registry_add(const struct buffer *records) {
  return registry_add_with_frames(records, NULL);
}

vmscope_status registry_add_with_frames(const struct buffer *records, struct code_frames *frames) {
  struct code *code = code_create(records);
  lock(LOCK_OUTPUT);
  bool is_kept = code && map_put_pointer(&by_id, code->record->id, code);
  if (is_kept) {
    code->frames = frames;
    TAILQ_INSERT_TAIL(&oldest_first, code, order);
    output_send(code->records, code->records_size);
    is_kept = place(code);
  } else {
    free(code);
    code_frames_discard(frames);
    output_count_lost_record();
  }
  unlock(LOCK_OUTPUT);
  if (is_kept && registry_on_add) registry_on_add(records);
  return is_kept ? VMSCOPE_OK : error_no_memory();
}

bool registry_has(uint64_t id) {
  lock(LOCK_OUTPUT);
  bool is_alive = map_get(&by_id, id);
  unlock(LOCK_OUTPUT);
  return is_alive;
}

static vmscope_status no_such_code(uint64_t id) {
  return error_set(VMSCOPE_NOT_FOUND, "no living code has the id %" PRIu64, id);
}

static vmscope_status change(struct code *code) {
  if (!memory_is_readable(code->address, code->size))
    return error_set(VMSCOPE_INVALID, "the code at 0x%" PRIx64 " cannot be read", code->address);
  if (memcmp(code->bytes, (const void *)code->address, code->size) == 0) return VMSCOPE_OK;
  memcpy(code->bytes, (const void *)code->address, code->size);
  struct record_code_update update = {
      {.kind = RECORD_CODE_CHANGE, .time = clock_now()}, code->record->id, code->address};
  struct buffer record = {0};
  code_add_update(&record, update, (struct text){code->bytes, code->size});
  vmscope_status status = record.failed ? error_no_memory() : VMSCOPE_OK;
  if (!status) output_send(record.data, record.size);
  buffer_free(&record);
  return status;
}

vmscope_status vmscope_code_change(uint64_t id) {
  if (sandbox_keeps_us_out()) return VMSCOPE_OK;
  lock(LOCK_OUTPUT);
  struct code *code = map_get_pointer(&by_id, id);
  vmscope_status status = code ? change(code) : no_such_code(id);
  unlock(LOCK_OUTPUT);
  return status;
}

/* Takes the code out of `by_address` and reports the move. `place` must follow. */
static void begin_move(struct code *code, uint64_t address, uint64_t time) {
  displace(code);
  code_frames_removals++;
  code->record->address = code->address = address;
  code->record->header.time = time;
  send_update(RECORD_CODE_MOVE, code, time);
}

void registry_move_late(uint64_t id, uint64_t address, uint64_t time) {
  lock(LOCK_OUTPUT);
  struct code *code = map_get_pointer(&by_id, id);
  if (code) {
    begin_move(code, address, time);
    place(code);
  }
  unlock(LOCK_OUTPUT);
}

static vmscope_status move(struct code *code, uint64_t address) {
  if (!memory_is_readable(address, code->size))
    return error_set(VMSCOPE_INVALID, "there is no memory to read at 0x%" PRIx64, address);
  begin_move(code, address, clock_now());
  vmscope_status status = change(code); /* a move relocates calls */
  return place(code) ? status : error_no_memory();
}

vmscope_status vmscope_code_move(uint64_t id, const void *address) {
  if (sandbox_keeps_us_out()) return VMSCOPE_OK;
  lock(LOCK_OUTPUT);
  struct code *code = map_get_pointer(&by_id, id);
  uint64_t old_address = code ? code->address : 0;
  vmscope_status status = code ? move(code, (uintptr_t)address) : no_such_code(id);
  unlock(LOCK_OUTPUT);
  if (!status && registry_on_move) registry_on_move(id, old_address);
  return status;
}

vmscope_status registry_remove(uint64_t id, uint64_t time) {
  lock(LOCK_OUTPUT);
  struct code *code = map_get_pointer(&by_id, id);
  vmscope_status status = code ? VMSCOPE_OK : no_such_code(id);
  if (code) remove_code(code, time);
  unlock(LOCK_OUTPUT);
  return status;
}

vmscope_status vmscope_code_remove(uint64_t id) {
  return sandbox_keeps_us_out() ? VMSCOPE_OK : registry_remove(id, clock_now());
}

static void replay(record_sender *send, void *stream) {
  const struct code *code;
  TAILQ_FOREACH(code, &oldest_first, order) send(stream, code->records, code->records_size);
}

__attribute__((constructor(101))) static void register_replay(void) { output_replay_code = replay; }

void registry_copy(uint64_t id, struct buffer *records) {
  lock(LOCK_OUTPUT);
  const struct code *code = id ? map_get_pointer(&by_id, id) : TAILQ_FIRST(&oldest_first);
  for (; code; code = id ? NULL : TAILQ_NEXT(code, order))
    buffer_add(records, code->records, code->records_size);
  unlock(LOCK_OUTPUT);
}

vmscope_status recording_code(vmscope_rows **result) {
  static const struct column columns[] = {{"id", "number"},
                                          {"name", "text"},
                                          {"address", "address"},
                                          {"size", "count"},
                                          {"parent", "number"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Generated code");
  lock(LOCK_OUTPUT);
  const struct code *code;
  TAILQ_FOREACH(code, &oldest_first, order) {
    rows_add_integer(rows, (int64_t)code->record->id);
    rows_add_text(rows, code->name);
    rows_add_integer(rows, (int64_t)code->address);
    rows_add_integer(rows, (int64_t)code->size);
    if (code->record->parent)
      rows_add_integer(rows, (int64_t)code->record->parent);
    else
      rows_add_nothing(rows);
  }
  unlock(LOCK_OUTPUT);
  return rows_finish(rows, result);
}
