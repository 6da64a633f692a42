#include "analysis/export/page.h"
#include "protocol/base/text.h"

#include <math.h>

static void begin_value(struct page *page) {
  encoder_drain(page->encoder);
  if (page->needs_comma) encoder_add(page->encoder, ",");
  page->needs_comma = true;
}

void page_begin_part(struct page *page) {
  page_end_part(page);
  encoder_add(page->encoder, "<script class=\"part\" type=\"application/gzip\">");
  encoder_switch(page->encoder, ENCODING_GZIP_BASE64);
  page->part++;
  page->in_part = true;
  page->needs_comma = false;
  page_open(page, NULL, "{");
}

void page_end_part(struct page *page) {
  if (!page->in_part) return;
  page_close(page, "}");
  encoder_switch(page->encoder, ENCODING_PLAIN);
  encoder_add(page->encoder, "</script>\n");
  page->in_part = false;
}

void page_open(struct page *page, const char *key, const char *bracket) {
  if (key) page_key(page, key);
  begin_value(page);
  encoder_add(page->encoder, bracket);
  page->needs_comma = false;
}

void page_close(struct page *page, const char *bracket) {
  encoder_add(page->encoder, bracket);
  page->needs_comma = true;
}

void page_key(struct page *page, const char *key) {
  page_string(page, key);
  encoder_add(page->encoder, ":");
  page->needs_comma = false;
}

void page_integer(struct page *page, int64_t number) {
  begin_value(page);
  if (number < 0) encoder_add(page->encoder, "-");
  buffer_add_decimal(&page->encoder->bytes, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

void page_null(struct page *page) {
  begin_value(page);
  encoder_add(page->encoder, "null");
}

/* Visible text has no control characters, so only two are left to escape. */
static void add_escaped(struct page *page, struct text text) {
  struct buffer *out = &page->encoder->bytes;
  buffer_reset(&page->visible);
  text_add_visible(&page->visible, text);
  out->failed |= page->visible.failed;
  for (size_t i = 0; i < page->visible.size; i++) {
    const char *at = &page->visible.data[i];
    if (*at == '"' || *at == '\\') buffer_add(out, "\\", 1);
    buffer_add(out, at, 1);
  }
}

void page_text(struct page *page, struct text text) {
  begin_value(page);
  encoder_add(page->encoder, "\"");
  for (const char *tab; text.size && (tab = memchr(text.data, '\t', text.size));) {
    size_t size = (size_t)(tab - text.data);
    add_escaped(page, (struct text){text.data, size});
    encoder_add(page->encoder, "\\t");
    text = (struct text){tab + 1, text.size - size - 1};
  }
  add_escaped(page, text);
  encoder_add(page->encoder, "\"");
}

void page_string(struct page *page, const char *string) {
  if (string)
    page_text(page, text_of(string));
  else
    page_null(page);
}

/* Without a decimal point, which would depend on the locale. */
static void add_real(struct page *page, double real) {
  bool small = fabs(real) < 1e9;
  page_integer(page, llround(small ? real * 1e9 : fmax(-1e18, fmin(real, 1e18))));
  if (small) encoder_add(page->encoder, "e-9");
}

void page_value(struct page *page, vmscope_value value) {
  if (value.type == VMSCOPE_INTEGER)
    page_integer(page, value.as.integer);
  else if (value.type == VMSCOPE_DOUBLE && isfinite(value.as.real))
    add_real(page, value.as.real);
  else if (value.type == VMSCOPE_STRING)
    page_text(page, (struct text){value.as.data, value.size});
  else
    page_null(page);
}

void page_rows(struct page *page, const vmscope_rows *rows, const char *without) {
  page_open(page, NULL, "[");
  for (size_t row = 0; rows && row < vmscope_rows_count(rows); row++) {
    page_open(page, NULL, "{");
    const char *name;
    for (size_t column = 0; (name = vmscope_rows_column_name(rows, column)); column++) {
      if (without && strcmp(name, without) == 0) continue;
      page_key(page, name);
      page_value(page, vmscope_rows_value(rows, row, column));
    }
    page_close(page, "}");
  }
  page_close(page, "]");
}
