#include "analysis/text/value.h"

#include "protocol/base/text.h"

#include <inttypes.h>

static bool same(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void add_integer(struct buffer *out, const char *style, int64_t value) {
  if (same(style, "count"))
    text_add_count(out, value);
  else if (same(style, "address"))
    buffer_format(out, "0x%" PRIx64, (uint64_t)value);
  else if (same(style, "offset"))
    buffer_format(out, "%" PRIx64, (uint64_t)value);
  else
    buffer_format(out, "%" PRId64, value);
}

static void add_double(struct buffer *out, const char *style, double value) {
  if (same(style, "percent") && value > 0 && value < 0.05)
    buffer_add_string(out, "<0.1%");
  else if (same(style, "percent"))
    buffer_format(out, "%.1f%%", value);
  else if (same(style, "seconds"))
    buffer_format(out, "%.3f s", value);
  else
    buffer_format(out, "%.1f", value);
}

void value_add(struct buffer *out, const char *style, vmscope_value value) {
  switch (value.type) {
  case VMSCOPE_INTEGER: add_integer(out, style, value.as.integer); break;
  case VMSCOPE_DOUBLE: add_double(out, style, value.as.real); break;
  case VMSCOPE_STRING: text_add_visible(out, (struct text){value.as.data, value.size}); break;
  case VMSCOPE_BYTES: text_add_hex(out, (struct text){value.as.data, value.size}); break;
  default: break;
  }
}
