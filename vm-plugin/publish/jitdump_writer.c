/* jit-PID.dump, for `perf inject --jit`: code with its bytes, lines and times. */
#include "vm-plugin/publish/writer.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"

#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAGIC = 0x4A695444, VERSION = 1, OUR_MARK = 0x63736d76 };
enum { LOAD = 0, MOVE = 1, LINES = 2 };

struct file_header {
  uint32_t magic, version, size, machine, padding, pid;
  uint64_t time, flags;
};

struct entry_header {
  uint32_t kind, size;
  uint64_t time;
};

static struct published_file file;
static uint64_t first_index; /* perf names a file after each index, and ids repeat after an exec */
static uint32_t pid;

extern const Elf64_Ehdr own_elf_header __asm__("__ehdr_start")
    __attribute__((visibility("hidden")));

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
  struct file_header header = {MAGIC,    VERSION, sizeof header, own_elf_header.e_machine,
                               OUR_MARK, pid,     clock_now(),   0};
  return published_file_append(&file,
                               &(struct buffer){.data = (char *)&header, .size = sizeof header});
}

static vmscope_status check_header(int descriptor) {
  struct file_header header;
  if (pread(descriptor, &header, sizeof header, 0) == sizeof header && header.padding == OUR_MARK)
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

static size_t begin_entry(struct buffer *out, uint32_t kind, uint64_t time) {
  size_t at = out->size;
  buffer_add(out, &(struct entry_header){kind, 0, time}, sizeof(struct entry_header));
  return at;
}

static void end_entry(struct buffer *out, size_t at) {
  uint32_t size = (uint32_t)(out->size - at);
  if (!out->failed)
    memcpy(out->data + at + offsetof(struct entry_header, size), &size, sizeof size);
}

static void add_name(struct buffer *out, struct text name) {
  announcement_add_text(out, name);
  buffer_extend(out, 1);
}

static void add_line(struct buffer *out, uint64_t address, const struct announced_line *line) {
  buffer_add(out, &address, sizeof address);
  buffer_add(out, (uint32_t[]){line->line, 0}, 2 * sizeof(uint32_t));
  add_name(out, line->file);
}

/* perf ends the table at the last entry, so one more stands at the end of the code. */
static void add_lines(struct buffer *out, const struct announcement *code) {
  size_t at = begin_entry(out, LINES, code->time);
  buffer_add(out, (uint64_t[]){code->address, code->line_count + 1}, 2 * sizeof(uint64_t));
  for (size_t i = 0; i < code->line_count; i++)
    add_line(out, code->address + code->lines[i].offset, &code->lines[i]);
  add_line(out, code->address + code->bytes.size, &code->lines[code->line_count - 1]);
  end_entry(out, at);
}

static void add(struct buffer *out, const struct announcement *code) {
  uint64_t address = code->address, size = code->bytes.size, index = first_index + code->id;
  if (code->line_count && !code->old_address) add_lines(out, code);
  size_t at = begin_entry(out, code->old_address ? MOVE : LOAD, code->time);
  buffer_add(out, (uint32_t[]){pid, pid}, 2 * sizeof(uint32_t));
  buffer_add(out, &address, sizeof address);
  if (code->old_address) buffer_add(out, &code->old_address, sizeof code->old_address);
  buffer_add(out, (uint64_t[]){address, size, index}, 3 * sizeof(uint64_t));
  if (!code->old_address) {
    add_name(out, code->name);
    buffer_add(out, code->bytes.data, size);
  }
  end_entry(out, at);
}

const struct writer jitdump_writer = {&file, begin, add, NULL};
