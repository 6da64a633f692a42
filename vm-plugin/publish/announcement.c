#include "vm-plugin/publish/announcement.h"

#include "protocol/base/map.h"
#include "protocol/stream/code_record.h"

struct line_reader {
  struct map functions; /* by id, the latest RECORD_FUNCTION */
  struct buffer lines;
};

static struct text file_of(const struct line_reader *reader, uint64_t function) {
  const struct record *record = map_get_pointer(&reader->functions, function);
  if (!record) return text_of("");
  struct record_function fixed;
  struct cursor tail = record_open(record, &fixed, sizeof fixed);
  cursor_text(&tail);
  return cursor_text(&tail);
}

static void add_line(struct line_reader *reader, struct announced_line line) {
  if (reader->lines.size) {
    const struct announced_line *last =
        (const struct announced_line *)(reader->lines.data + reader->lines.size) - 1;
    if (!line.file.size) line.file = last->file;
    if (line.line == last->line && line.own_file_line == last->own_file_line &&
        text_equals(line.file, last->file))
      return;
  }
  if (line.file.size) buffer_add(&reader->lines, &line, sizeof line);
}

static void read_span(struct line_reader *reader, struct code_span *span,
                      struct announcement *code) {
  struct announced_line line = {.offset = span->fixed.offset};
  for (struct position position; code_span_next_frame(span, &position);) {
    struct text file = file_of(reader, position.function);
    if (!file.size || !position.line) continue;
    if (!code->file.size) code->file = file;
    if (!line.line) line = (struct announced_line){line.offset, position.line, file, 0};
    if (!line.own_file_line && text_equals(file, code->file)) line.own_file_line = position.line;
  }
  if (line.offset < code->bytes.size) add_line(reader, line);
}

static struct announcement read_code(struct line_reader *reader, const struct record *record) {
  struct code_record parsed = code_record_open(record);
  struct announcement code = {.id = parsed.fixed.id,
                              .time = record->time,
                              .address = parsed.fixed.address,
                              .name = parsed.name,
                              .bytes = parsed.bytes,
                              .file = file_of(reader, parsed.fixed.begins.function)};
  reader->lines.size = 0;
  for (struct code_span span; code_record_next_span(&parsed, &span);)
    read_span(reader, &span, &code);
  code.lines = (const struct announced_line *)reader->lines.data;
  code.line_count = reader->lines.size / sizeof *code.lines;
  return code;
}

bool announcements_visit(const struct buffer *records, announcement_visitor *visit, void *context) {
  struct line_reader reader = {0};
  bool has_memory = !records->failed;
  for (size_t at = 0; has_memory && at < records->size;) {
    const struct record *record = (const struct record *)(records->data + at);
    at += record->size;
    if (record->kind == RECORD_FUNCTION)
      has_memory =
          map_put_pointer(&reader.functions, ((const struct record_function *)record)->id, record);
    if (record->kind != RECORD_CODE) continue;
    struct announcement code = read_code(&reader, record);
    has_memory = !reader.lines.failed;
    if (has_memory) visit(context, &code);
  }
  map_free(&reader.functions);
  buffer_free(&reader.lines);
  return has_memory;
}

void announcement_add_text(struct buffer *out, struct text text, char end) {
  char *copy = text.size ? buffer_extend(out, text.size) : NULL;
  for (size_t i = 0; copy && i < text.size; i++) {
    unsigned char byte = (unsigned char)text.data[i];
    copy[i] = (char)(byte < ' ' || byte == 0x7f ? '?' : byte);
  }
  buffer_add(out, &end, 1);
}
