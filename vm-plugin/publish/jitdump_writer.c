/* jit-PID.dump, for `perf inject --jit`: code with its bytes, lines and times. */
#include "vm-plugin/publish/writer.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/code_maps/jitdump_format.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { OUR_MARK = 0x63736d76 }; /* in the header's unused word */

static struct published_file file;
static uint64_t first_index; /* perf names a file after each index, and ids repeat after an exec */
static uint32_t pid;

static vmscope_status name_file(void) {
  const char *folder = secure_getenv("JITDUMPDIR");
  char resolved[PATH_MAX];
  if (!folder || !*folder) folder = "/tmp";
  if (!realpath(folder, resolved))
    return error_set(VMSCOPE_SYSTEM, "cannot write a jitdump in %s: %s", folder, strerror(errno));
  if (snprintf(file.path, sizeof file.path, "%s/jit-%u.dump", resolved, pid) >= PATH_MAX)
    return error_set(VMSCOPE_SYSTEM, "cannot write a jitdump: JITDUMPDIR is too long");
  return VMSCOPE_OK;
}

static vmscope_status write_header(void) {
  struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header, DUMP_MACHINE,
                               OUR_MARK,   pid,          clock_now(),   0};
  return published_file_append(&file,
                               &(struct buffer){.data = (char *)&header, .size = sizeof header});
}

static vmscope_status check_header(int descriptor) {
  struct dump_header header;
  if (pread(descriptor, &header, sizeof header, 0) == sizeof header && header.unused == OUR_MARK)
    return VMSCOPE_OK;
  return error_set(VMSCOPE_SYSTEM, "cannot write %s: the program writes it itself", file.path);
}

/* perf finds the file by seeing it mapped as code, also if it attaches later. */
static vmscope_status mark(int descriptor) {
  void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, descriptor, 0);
  if (page == MAP_FAILED)
    return error_set(VMSCOPE_SYSTEM,
                     "cannot map %s as code, so perf would not find it: %s. Set JITDUMPDIR to a "
                     "folder that is not mounted noexec",
                     file.path, strerror(errno));
  madvise(page, 1, MADV_DONTFORK);
  return VMSCOPE_OK;
}

static vmscope_status begin(void) {
  int descriptor;
  uint64_t size, old_inode = pid == (uint32_t)getpid() ? file.inode : 0;
  pid = (uint32_t)getpid();
  vmscope_status status = name_file();
  if (!status) status = published_file_begin(&file, &descriptor, &size);
  if (status) return status;
  first_index = size << 24;
  status = size ? check_header(descriptor) : write_header();
  if (!status && file.inode != old_inode) status = mark(descriptor);
  if (status) file.inode = 0;
  close(descriptor);
  return status;
}

static void set_size(struct buffer *out, size_t record) {
  uint32_t size = (uint32_t)(out->size - record);
  if (!out->failed)
    memcpy(out->data + record + offsetof(struct dump_prefix, size), &size, sizeof size);
}

static void add_line(struct buffer *out, uint64_t address, const struct announced_line *line) {
  buffer_add(out, &(struct dump_line){address, line->line, 0}, sizeof(struct dump_line));
  announcement_add_text(out, line->file, '\0');
}

/* perf ends the table at the last entry, so one more stands at the end of the code. */
static void add_lines(struct buffer *out, const struct announcement *code) {
  size_t record = out->size;
  struct dump_lines lines = {{DUMP_LINES, 0, code->time}, code->address, code->line_count + 1};
  buffer_add(out, &lines, sizeof lines);
  for (size_t i = 0; i < code->line_count; i++)
    add_line(out, code->address + code->lines[i].offset, &code->lines[i]);
  add_line(out, code->address + code->bytes.size, &code->lines[code->line_count - 1]);
  set_size(out, record);
}

static void add(struct buffer *out, const struct announcement *code) {
  uint64_t address = code->address, size = code->bytes.size, index = first_index + code->id;
  if (code->old_address) {
    struct dump_move move = {{DUMP_MOVE, sizeof move, code->time},
                             pid,
                             pid,
                             address,
                             code->old_address,
                             address,
                             size,
                             index};
    buffer_add(out, &move, sizeof move);
    return;
  }
  if (code->line_count) add_lines(out, code);
  size_t record = out->size;
  struct dump_load load = {{DUMP_LOAD, 0, code->time}, pid, pid, address, address, size, index};
  buffer_add(out, &load, sizeof load);
  announcement_add_text(out, code->name, '\0');
  buffer_add(out, code->bytes.data, size);
  set_size(out, record);
}

const struct writer jitdump_writer = {&file, begin, add, NULL};
