#include "vm-plugin/kit/code.h"

#include "protocol/base/clock.h"
#include "vm-plugin/code/registry.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/publish/publish.h"

#include <stdatomic.h>

uint64_t code_new_id(void) { return registry_new_id(); }
bool code_is_alive(uint64_t id) { return registry_has(id); }

uint64_t code_report(struct code_writer *writer, struct record_code fixed, struct text name,
                     struct text bytes) {
  if (!fixed.id) fixed.id = registry_new_id();
  if (!fixed.header.time) fixed.header.time = clock_now();
  code_writer_finish(writer, fixed, name, bytes);
  vmscope_status status = registry_add(&writer->records);
  code_writer_reset(writer);
  return status ? 0 : fixed.id;
}

uint64_t code_report_unpublished(struct code_writer *writer, struct record_code fixed,
                                 struct text name, struct text bytes) {
  publish_pause(true);
  uint64_t id = code_report(writer, fixed, name, bytes);
  publish_pause(false);
  return id;
}

void code_report_event(struct code_writer *writer, struct record_event event, const char *reason) {
  event.header = (struct record){.kind = RECORD_EVENT, .time = clock_now()};
  size_t begin = record_begin(&writer->records, &event, sizeof event);
  record_add_text(&writer->records, text_of(reason));
  record_end(&writer->records, begin);
  report_once(&writer->records);
  code_writer_reset(writer);
}

void code_report_coarse(void) {
  static _Atomic bool was_reported;
  if (!atomic_exchange(&was_reported, true)) report_property("coarse_code", "yes");
}
