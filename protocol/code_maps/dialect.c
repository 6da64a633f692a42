#include "protocol/code_maps/dialect.h"

#include "protocol/base/hash.h"

/* The linker gathers the section and defines its bounds. */
extern const struct dialect *const dialects_start[] __asm__("__start_vmscope_dialects")
    __attribute__((weak, visibility("hidden")));
extern const struct dialect *const dialects_end[] __asm__("__stop_vmscope_dialects")
    __attribute__((weak, visibility("hidden")));

const struct dialect *dialect_read_name(struct text name, struct meaning *meaning) {
  for (const struct dialect *const *at = dialects_start; at < dialects_end; at++) {
    *meaning = (struct meaning){.category = CATEGORY_JIT};
    if ((*at)->read_name(name, meaning)) return *at;
  }
  *meaning = (struct meaning){.function.name = name, .category = CATEGORY_JIT};
  return NULL;
}

struct text dialect_hide_data(struct text name, struct buffer *room) {
  enum { HASHED_SIZE = 1024, HASH_MASK = 0xffffff }; /* a long name may come cut short */
  for (const struct dialect *const *at = dialects_start; at < dialects_end; at++) {
    struct text data = (*at)->find_data ? (*at)->find_data(name) : (struct text){0};
    if (!data.size) continue;
    uint64_t hash = hash_bytes(0, data.data, data.size < HASHED_SIZE ? data.size : HASHED_SIZE);
    const char *rest = data.data + data.size;
    buffer_reset(room);
    buffer_format(room, "%.*s%06x%.*s", (int)(data.data - name.data), name.data,
                  (unsigned)(hash & HASH_MASK), (int)(name.data + name.size - rest), rest);
    return text_of(buffer_string(room));
  }
  return name;
}

void source_place_advance(struct source_place *place) {
  uint8_t byte;
  if (!cursor_read(&place->rest, &byte, 1)) return;
  if (byte == '\n') {
    place->line++;
    place->column = 1;
  } else if ((byte & 0xc0) != 0x80) {
    place->column += byte >= 0xf0 ? 2 : 1;
  }
}

bool name_take_prefix(struct text *text, const char *prefix) {
  if (!text_has_prefix(*text, prefix)) return false;
  *text = (struct text){text->data + strlen(prefix), text->size - strlen(prefix)};
  return true;
}

bool name_take_suffix(struct text *text, const char *suffix) {
  size_t size = strlen(suffix);
  if (text->size < size || memcmp(text->data + text->size - size, suffix, size) != 0) return false;
  text->size -= size;
  return true;
}

bool name_take_last_number(struct text *text, char separator, uint32_t *number) {
  enum { MOST_DIGITS = 9 };
  size_t start = text->size;
  while (start && text->data[start - 1] >= '0' && text->data[start - 1] <= '9') start--;
  if (!start || start == text->size || text->size - start > MOST_DIGITS ||
      text->data[start - 1] != separator)
    return false;
  *number = 0;
  for (size_t i = start; i < text->size; i++) *number = *number * 10 + (text->data[i] - '0');
  text->size = start - 1;
  return true;
}
