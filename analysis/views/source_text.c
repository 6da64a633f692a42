#include "analysis/views/source_text.h"

#include "analysis/views/database.h"

/* A minified file is one huge line, which every row about it would otherwise repeat. */
enum { MAX_TRIMMED_SIZE = 200 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

struct source_lines {
  const struct text *lines;
  uint32_t count;
};

static void split(struct pool *pool, struct text content, struct source_lines *file) {
  const char *at = pool_string(pool, content);
  if (pool->failed) return;
  const char *end = at + content.size;
  if (strncmp(at, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0) at += strlen(BYTE_ORDER_MARK);
  struct buffer lines = {0};
  while (at < end) {
    struct text line = {at, 0};
    while (at < end && *at != '\n' && *at != '\r') at++;
    line.size = (size_t)(at - line.data);
    if (at < end) at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
    buffer_add(&lines, &line, sizeof line);
  }
  uint32_t count = (uint32_t)(lines.size / sizeof(struct text));
  file->lines = pool_adopt(pool, &lines);
  file->count = file->lines ? count : 0;
}

static struct source_lines file_of(struct model *model, uint32_t function) {
  int64_t source = model->functions[function].source;
  struct source_lines *file =
      source ? map_get_pointer(&model->source_lines, (uint64_t)source) : NULL;
  if (source && !file && model_ok(model) &&
      (file = POOL_ARRAY(&model->pool, struct source_lines, 1))) {
    struct table_reading reading =
        READING(model, "SELECT content FROM source WHERE id = ?1", source);
    if (reading_next(&reading)) split(&model->pool, field_bytes(reading.fields[0]), file);
    reading_end(&reading);
    pool_put(&model->pool, &model->source_lines, (uint64_t)source, (uintptr_t)file);
  }
  return file ? *file : (struct source_lines){0};
}

uint32_t source_line_count(struct view *view, uint32_t function) {
  return file_of(view->model, function).count;
}

struct text source_line(struct view *view, uint32_t function, uint32_t line) {
  struct source_lines file = file_of(view->model, function);
  if (!line || line > file.count) return (struct text){0};
  if (!view->allowed_lines) return file.lines[line - 1];
  const bool *allowed =
      map_get_pointer(view->allowed_lines, (uint64_t)view->model->functions[function].source);
  return allowed && allowed[line] ? file.lines[line - 1] : (struct text){0};
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

const char *source_line_trimmed(struct view *view, uint32_t function, uint32_t line) {
  struct text text = source_line(view, function, line);
  if (!text.data) return NULL;
  for (; text.size && is_blank(*text.data); text.size--) text.data++;
  while (text.size && is_blank(text.data[text.size - 1])) text.size--;
  char trimmed[MAX_TRIMMED_SIZE + sizeof "..."];
  size_t size = text.size < MAX_TRIMMED_SIZE ? text.size : MAX_TRIMMED_SIZE;
  while (size && size < text.size && (text.data[size] & 0xc0) == 0x80)
    size--; /* whole characters */
  for (size_t i = 0; i < size; i++) trimmed[i] = (char)(text.data[i] == '\t' ? ' ' : text.data[i]);
  memcpy(trimmed + size, "...", sizeof "...");
  if (size < text.size) size += strlen("...");
  return pool_string(&view->pool, (struct text){trimmed, size});
}
