#include "vm-plugin/hosts/pypy/routines.h"

#include "protocol/base/buffer.h"
#include "vm-plugin/kit/host.h"

enum { NEIGHBOURS_MOST = 256 };

/* How .eh_frame_hdr begins, with the encodings that linkers use. The table follows. */
struct table_header {
  uint8_t encodings[4];
  int32_t frames;
  uint32_t count;
};

void routines_find(uint64_t inside) {
  static const uint8_t usual[] = {1, 0x1b, 0x03, 0x3b};
  struct runtime_library *library = &pypy_routines.library;
  if (pypy_routines.count || !runtime_at(inside, library)) return;
  for (size_t i = 0; i < library->segment_count; i++) {
    if (library->segments[i].p_type != PT_GNU_EH_FRAME) continue;
    pypy_routines.base = library->bias + library->segments[i].p_vaddr;
    const struct table_header *header = (const struct table_header *)pypy_routines.base;
    if (memcmp(header->encodings, usual, sizeof usual) != 0 || header->count > ROUTINES_MOST)
      return;
    pypy_routines.entries = (const struct routine_entry *)(header + 1);
    pypy_routines.count = header->count;
  }
}

/* What the packages do, by how their names begin. The first that fits counts. */
static const struct purpose {
  const char *prefix, *text;
} purposes[] = {{"implement", "calling built-ins"},
                {"pypy_interpreter_", "compiling to bytecode"},
                {"pypy_interpreter", "interpreter"},
                {"pypy_module__sre", "regular expressions"},
                {"pypy_module", "built-in modules"},
                {"pypy_objspace", "built-in types"},
                {"rpython_jit", "JIT compiler"},
                {"rpython_memory", "memory management"},
                {"rpython_rlib_rsre", "regular expressions"},
                {"rpython_rlib", "support library"},
                {"rpython_rtyper", "strings, lists and dicts"}};

/* Of the nearest routine in one direction that has a label. NULL if that is not known. */
static const char *purpose_beside(size_t routine, int step) {
  const struct routine_label *labels[ROUTINE_LABELS];
  int left = NEIGHBOURS_MOST;
  do {
    routine += (size_t)step;
    if (!left-- || routine >= pypy_routines.count - 1) return NULL;
  } while (!routine_labels(routine, labels));
  for (size_t i = 0; i < sizeof purposes / sizeof *purposes; i++)
    if (text_has_prefix(routine_package(*labels), purposes[i].prefix)) return purposes[i].text;
  return NULL;
}

static void add_name(struct buffer *name, size_t routine) {
  const struct routine_label *labels[ROUTINE_LABELS];
  size_t count = routine_labels(routine, labels);
  if (count) buffer_add_string(name, labels[0]->name);
  if (count > 1) buffer_format(name, " + %zu more", count - 1);
  if (count) return;
  const char *before = purpose_beside(routine, -1), *after = purpose_beside(routine, 1);
  bool is_known = before && after && strcmp(before, after) == 0;
  buffer_format(name, "(PyPy: %s)", is_known ? before : "other code");
}

void routine_report(size_t routine, uint64_t time) {
  struct record_symbol symbol = {{.kind = RECORD_SYMBOL, .time = time},
                                 .address = routine_start(routine),
                                 .category = CATEGORY_RUNTIME};
  for (size_t i = 0; i < pypy.marker_count; i++)
    if (pypy.markers[i].start == symbol.address) return;
  struct buffer name = {0}, record = {0};
  add_name(&name, routine);
  size_t begin = record_begin(&record, &symbol, sizeof symbol);
  record_add_text(&record, buffer_text(&name));
  record_end(&record, begin);
  if (!name.failed) report_once(&record);
  buffer_free(&name);
  buffer_free(&record);
}
