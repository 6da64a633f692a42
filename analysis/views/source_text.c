#include "analysis/views/source_text.h"

#include "analysis/views/database.h"

/* A minified file is one huge line, which every row about it would otherwise repeat. */
enum { MAX_TRIMMED_SIZE = 200 };

static const char BYTE_ORDER_MARK[] = "\xef\xbb\xbf";

struct source_file {
  const struct text *lines;
  uint32_t count;
};

static void split(struct pool *pool, struct text content, struct source_file *file) {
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

static struct source_file file_of(struct source_texts *texts, uint32_t function) {
  struct view *view = texts->view;
  int64_t source = view->model->functions[function].source;
  struct source_file *file = source ? map_get_pointer(&texts->files, (uint64_t)source) : NULL;
  if (source && !file && (file = POOL_ARRAY(&view->pool, struct source_file, 1))) {
    struct reading reading =
        READING(view->model, "SELECT content FROM source WHERE id = ?1", source);
    if (reading_next(&reading)) split(&view->pool, cell_bytes(reading.cells[0]), file);
    reading_end(&reading);
    view->pool.failed |= !map_put_pointer(&texts->files, (uint64_t)source, file);
  }
  return file ? *file : (struct source_file){0};
}

uint32_t source_texts_count(struct source_texts *texts, uint32_t function) {
  return file_of(texts, function).count;
}

struct text source_texts_line(struct source_texts *texts, uint32_t function, uint32_t line) {
  struct source_file file = file_of(texts, function);
  if (!line || line > file.count) return (struct text){0};
  if (!texts->only) return file.lines[line - 1];
  const bool *given =
      map_get_pointer(texts->only, (uint64_t)texts->view->model->functions[function].source);
  return given && given[line] ? file.lines[line - 1] : (struct text){0};
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

const char *source_texts_trimmed(struct source_texts *texts, uint32_t function, uint32_t line) {
  struct text text = source_texts_line(texts, function, line);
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
  return pool_string(&texts->view->pool, (struct text){trimmed, size});
}

void source_texts_free(struct source_texts *texts) { map_free(&texts->files); }
