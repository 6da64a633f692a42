/* Other profilers want the lines of all code at once, so for them evidence is decoded inside the
 * VM, by the analysis library. Without that library the code is published without lines. */
#include "protocol/stream/span_decoder.h"
#include "vm-plugin/control/analysis_library.h"
#include "vm-plugin/output/reports.h"
#include "vm-plugin/process/locks.h"
#include "vm-plugin/publish/writer.h"

static vmscope_status keep(void *decoded, const struct record *record) {
  buffer_add(decoded, record, record->size);
  return VMSCOPE_OK;
}

static void decode(const struct record *record, struct buffer *decoded) {
  static _Atomic bool is_missing;
  void (*function)(void);
  if (is_missing) return;
  if (analysis_library_find("analysis_decode_spans", &function) != VMSCOPE_OK) {
    is_missing = true;
    report_note("published lines", "Some code was published without its lines, since vmscope's "
                                   "analysis library could not be loaded.");
    return;
  }
  lock(LOCK_OUTPUT); /* so that no fork finds that library's allocator locked */
  ((__typeof__(analysis_decode_spans) *)function)(record, keep, decoded);
  unlock(LOCK_OUTPUT);
}

__attribute__((constructor(101))) static void serve_publishing(void) {
  announcement_decode = decode;
}
