#include "protocol/base/text.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <wchar.h>

enum { NOT_UTF8 = -1, TAB_STOP = 4 };

struct character {
  int32_t code; /* NOT_UTF8 for a byte that is not part of a character */
  struct text bytes;
};

/* Takes the first character off `text`, which is not empty. Unlike mbrtowc this depends on no
 * locale, and refuses what JSON does: surrogates, and anything past U+10FFFF. */
static struct character take(struct text *text) {
  static const int32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const unsigned char *bytes = (const unsigned char *)text->data;
  size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : bytes[0] >= 0xc0 ? 2 : 1;
  int32_t code = size == 1 ? bytes[0] : bytes[0] & (0xff >> size);
  bool valid = size <= text->size && (size > 1 || code < 0x80);
  for (size_t i = 1; valid && i < size; i++) {
    valid = (bytes[i] & 0xc0) == 0x80;
    code = code << 6 | (bytes[i] & 0x3f);
  }
  valid = valid && code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  struct character character = {valid ? code : NOT_UTF8, {text->data, valid ? size : 1}};
  text->data += character.bytes.size;
  text->size -= character.bytes.size;
  return character;
}

/* Controls, line separators, and the marks that reorder text. */
static bool is_visible(int32_t code) {
  return code >= ' ' && !(code >= 0x7f && code <= 0x9f) && code != 0x61c && code != 0x200e &&
         code != 0x200f && !(code >= 0x2028 && code <= 0x202e) &&
         !(code >= 0x2066 && code <= 0x2069);
}

static size_t width_of(int32_t code) {
  static locale_t utf8;
  if (code < 0x300) return 1;
  if (!utf8) utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t before = uselocale(utf8);
  int width = wcwidth(code);
  uselocale(before);
  return width < 0 ? 1 : (size_t)width;
}

static void add_escaped(struct buffer *out, struct text text, int32_t highest) {
  size_t tab_origin = out->size;
  while (text.size) {
    struct character next = take(&text);
    if (is_visible(next.code) && next.code <= highest)
      buffer_add(out, next.bytes.data, next.bytes.size);
    else if (next.code == '\t')
      buffer_format(out, "%*s", (int)(TAB_STOP - (out->size - tab_origin) % TAB_STOP), "");
    else if (next.code == '\n')
      buffer_add_string(out, "\\n");
    else if (next.bytes.size == 1)
      buffer_format(out, "\\x%02x", (unsigned char)next.bytes.data[0]);
    else
      buffer_format(out, next.code > 0xffff ? "\\U%08x" : "\\u%04x", (unsigned)next.code);
  }
}

void text_add_visible(struct buffer *out, struct text text) { add_escaped(out, text, INT32_MAX); }

void text_add_ascii(struct buffer *out, struct text text) { add_escaped(out, text, '~'); }

void text_add_valid(struct buffer *out, struct text text) {
  while (text.size) {
    struct character next = take(&text);
    if (next.code == NOT_UTF8) next.bytes = text_of("\uFFFD");
    buffer_add(out, next.bytes.data, next.bytes.size);
  }
}

static bool is_all_visible(struct text text) {
  while (text.size)
    if (!is_visible(take(&text).code)) return false;
  return true;
}

void text_add_quoted(struct buffer *out, const char *word) {
  static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
                              "_-+=.,/:@%";
  if (*word && !word[strspn(word, plain)]) {
    buffer_add_string(out, word);
    return;
  }
  struct text text = text_of(word);
  bool needs_escapes = !is_all_visible(text);
  buffer_add_string(out, needs_escapes ? "$'" : "'");
  while (text.size) {
    struct character next = take(&text);
    if (needs_escapes && (!is_visible(next.code) || next.code == '\'' || next.code == '\\')) {
      for (size_t i = 0; i < next.bytes.size; i++)
        buffer_format(out, "\\%03o", (unsigned char)next.bytes.data[i]);
    } else if (next.code == '\'') {
      buffer_add_string(out, "'\\''");
    } else {
      buffer_add(out, next.bytes.data, next.bytes.size);
    }
  }
  buffer_add_string(out, "'");
}

void text_add_count(struct buffer *out, int64_t count) {
  char digits[24];
  int size = snprintf(digits, sizeof digits, "%" PRId64, count);
  for (int i = 0; i < size; i++) {
    buffer_add(out, &digits[i], 1);
    if (digits[i] != '-' && i + 1 < size && (size - i - 1) % 3 == 0) buffer_add_string(out, ",");
  }
}

void text_add_hex(struct buffer *out, struct text bytes) {
  for (size_t i = 0; i < bytes.size; i++) buffer_format(out, "%02x", (unsigned char)bytes.data[i]);
}

size_t text_width(struct text text) {
  size_t width = 0;
  while (text.size) width += width_of(take(&text).code);
  return width;
}

struct text text_head(struct text text, size_t width) {
  struct text head = {text.data, 0};
  while (text.size) {
    struct character next = take(&text);
    if (width_of(next.code) > width) break;
    width -= width_of(next.code);
    head.size += next.bytes.size;
  }
  return head;
}

struct text text_tail(struct text text, size_t width) {
  for (size_t left = text_width(text); left > width;) left -= width_of(take(&text).code);
  return text;
}
