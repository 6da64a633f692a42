#include "vm-plugin/publish/writer.h"

#include "protocol/base/error.h"
#include "protocol/base/map.h"
#include "protocol/code_maps/writer_process.h"
#include "protocol/stream/code_record.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

void (*announcement_decode)(const struct record *record, struct buffer *decoded);

struct line_reader {
  struct map functions; /* by id, the latest RECORD_FUNCTION */
  struct buffer lines, decoded;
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

static const struct record *with_spans(struct line_reader *reader, const struct record *record) {
  buffer_reset(&reader->decoded);
  if (code_record_open(record).fixed.flags & CODE_HAS_EVIDENCE && announcement_decode)
    announcement_decode(record, &reader->decoded);
  return reader->decoded.size ? (const struct record *)reader->decoded.data : record;
}

bool announcements_visit(const struct buffer *records, bool wants_lines,
                         announcement_visitor *visit, void *context) {
  struct line_reader reader = {0};
  bool has_memory = !records->failed;
  for (EACH_RECORD(record, records->data, records->size)) {
    if (!has_memory) break;
    if (record->kind == RECORD_FUNCTION)
      has_memory =
          map_put_pointer(&reader.functions, ((const struct record_function *)record)->id, record);
    if (record->kind != RECORD_CODE) continue;
    struct announcement code =
        read_code(&reader, wants_lines ? with_spans(&reader, record) : record);
    has_memory = !reader.lines.failed;
    if (has_memory) visit(context, &code);
  }
  map_free(&reader.functions);
  buffer_free(&reader.lines);
  buffer_free(&reader.decoded);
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

enum { FLAGS = O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };

static vmscope_status refuse(const struct published_file *file, const char *reason) {
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: %s", file->path, reason);
}

static bool is_left_over(const struct stat *status) {
  if (!status->st_size) return false;
  struct writer_process process;
  writer_process_open(&process, 0);
  return file_time(status->st_mtim) + FILE_TIME_LAG < process.born;
}

static const char *take_over(int descriptor, struct stat *status) {
  if (fstat(descriptor, status) != 0) return strerror(errno);
  if (!S_ISREG(status->st_mode)) return "it is not a regular file";
  if (status->st_uid != geteuid()) return "it belongs to another user";
  if (status->st_nlink != 1) return "it is a link";
  if (!is_left_over(status)) return NULL;
  status->st_size = 0;
  return ftruncate(descriptor, 0) == 0 && fchmod(descriptor, 0600) == 0 ? NULL : strerror(errno);
}

vmscope_status published_file_begin(struct published_file *file, int *descriptor, uint64_t *size) {
  *descriptor = open(file->path, FLAGS | O_CREAT, 0600);
  if (*descriptor < 0) return refuse(file, errno == ELOOP ? "it is a link" : strerror(errno));
  struct stat status;
  const char *problem = take_over(*descriptor, &status);
  if (problem) {
    close(*descriptor);
    return refuse(file, problem);
  }
  file->device = status.st_dev;
  file->inode = status.st_ino;
  *size = (uint64_t)status.st_size;
  return VMSCOPE_OK;
}

static const char *append(const struct published_file *file, int descriptor,
                          const struct buffer *bytes) {
  struct stat status;
  struct rlimit limit;
  if (fstat(descriptor, &status) != 0) return strerror(errno);
  if (status.st_dev != file->device || status.st_ino != file->inode || status.st_uid != geteuid())
    return "it was replaced, or the program has changed its user";
  /* A write past the limit would kill the program with SIGXFSZ. */
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && (rlim_t)status.st_size + bytes->size > limit.rlim_cur)
    return "it has reached the limit on the size of files (ulimit -f)";
  for (size_t done = 0; done < bytes->size;) {
    ssize_t size = TEMP_FAILURE_RETRY(write(descriptor, bytes->data + done, bytes->size - done));
    if (size <= 0) {
      int error = size < 0 ? errno : ENOSPC;
      return strerror(ftruncate(descriptor, status.st_size) == 0 ? error : errno);
    }
    done += (size_t)size;
  }
  return NULL;
}

vmscope_status published_file_append(const struct published_file *file,
                                     const struct buffer *bytes) {
  if (bytes->failed) return error_no_memory();
  int descriptor = open(file->path, FLAGS);
  if (descriptor < 0) return refuse(file, strerror(errno));
  const char *problem = append(file, descriptor, bytes);
  close(descriptor);
  return problem ? refuse(file, problem) : VMSCOPE_OK;
}
