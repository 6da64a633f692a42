#include "vm-plugin/output/reports.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/output/output.h"
#include "vm-plugin/output/shared.h"
#include "vm-plugin/process/locks.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

enum { ROOM = 6 << 20 };

struct report {
  TAILQ_ENTRY(report) order;
  uint64_t key;
  uint64_t sent; /* when */
  enum retention how;
  size_t size;
  _Alignas(struct record) char records[];
};

static struct map by_key;
static TAILQ_HEAD(, report) lists[] = {TAILQ_HEAD_INITIALIZER(lists[RETAIN_ALWAYS]),
                                       TAILQ_HEAD_INITIALIZER(lists[RETAIN_WHILE_ROOM])};
static size_t list_sizes[2];

static void forget(struct report *report) {
  map_remove(&by_key, report->key);
  TAILQ_REMOVE(&lists[report->how], report, order);
  list_sizes[report->how] -= sizeof *report + report->size;
  free(report);
}

static void keep(uint64_t key, enum retention how, const struct buffer *records) {
  struct report *report = map_get_pointer(&by_key, key);
  if (report) forget(report);
  while (list_sizes[RETAIN_WHILE_ROOM] > ROOM) forget(TAILQ_FIRST(&lists[RETAIN_WHILE_ROOM]));
  report = malloc(sizeof *report + records->size);
  if (!report || !map_put_pointer(&by_key, key, report)) {
    free(report);
    return;
  }
  *report = (struct report){.key = key, .sent = clock_now(), .how = how, .size = records->size};
  memcpy(report->records, records->data, records->size);
  TAILQ_INSERT_TAIL(&lists[how], report, order);
  list_sizes[how] += sizeof *report + report->size;
}

void report_once(const struct buffer *records) {
  lock(LOCK_OUTPUT);
  if (records->failed)
    output_count_lost_record();
  else if (records->size)
    output_send(records->data, records->size);
  unlock(LOCK_OUTPUT);
}

void report_retained(uint64_t key, enum retention how, const struct buffer *records) {
  if (!records->failed && records->size) {
    lock(LOCK_OUTPUT);
    keep(key, how, records);
    unlock(LOCK_OUTPUT);
  }
  report_once(records);
}

static void redate(struct report *report, uint64_t time) {
  for (EACH_RECORD(record, report->records, report->size)) record->time = time;
}

bool report_refresh(uint64_t key) {
  lock(LOCK_OUTPUT);
  struct report *report = map_get_pointer(&by_key, key);
  uint64_t now = clock_now();
  if (report && now - report->sent > ANNOUNCEMENT_LIFE / 2) {
    report->sent = now;
    redate(report, now);
    TAILQ_REMOVE(&lists[report->how], report, order);
    TAILQ_INSERT_TAIL(&lists[report->how], report, order);
    output_send(report->records, report->size);
  }
  unlock(LOCK_OUTPUT);
  return report != NULL;
}

void report_note_to(record_sender *send, void *stream, const char *key, const char *text) {
  struct buffer record = {0};
  record_add_pair(&record, RECORD_NOTE, key, text);
  lock(LOCK_OUTPUT);
  if (!record.failed) send(stream, record.data, record.size);
  unlock(LOCK_OUTPUT);
  buffer_free(&record);
}

static void report_pair(enum record_kind kind, const char *key, const char *value) {
  struct buffer record = {0};
  record_add_pair(&record, kind, key, value);
  report_retained(hash_bytes(kind, key, strlen(key)), RETAIN_ALWAYS, &record);
  buffer_free(&record);
}

void report_property(const char *key, const char *value) {
  report_pair(RECORD_PROPERTY, key, value);
}

void report_note(const char *key, const char *text) {
  report_pair(RECORD_NOTE, key, text);
  shared_leave_note(text);
}

void report_note_format(const char *key, const char *format, ...) {
  char text[1024];
  va_list values;
  va_start(values, format);
  (void)vsnprintf(text, sizeof text, format, values);
  va_end(values);
  report_note(key, text);
}

void reports_replay(record_sender *send, void *stream) {
  uint64_t now = clock_now();
  for (size_t how = RETAIN_ALWAYS; how <= RETAIN_WHILE_ROOM; how++) {
    struct report *report;
    TAILQ_FOREACH(report, &lists[how], order) {
      redate(report, now);
      send(stream, report->records, report->size);
    }
  }
}
