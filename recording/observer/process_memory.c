#include "recording/observer/process_memory.h"

#include "analysis/symbols/extents.h"

#include <errno.h>
#include <stdio.h>
#include <sys/uio.h>

enum { STREAMS_MOST = 256, UNWRITTEN_MOST = 16 << 20 };

/* What we need of a FILE, whose fields are part of glibc's ABI. */
struct stdio_stream {
  uint64_t start, end, next;
  int descriptor;
  bool is_busy;
};

bool process_memory_read(struct process_memory *memory, uint64_t address, void *bytes,
                         size_t size) {
  ssize_t got = process_vm_readv(memory->pid, &(struct iovec){bytes, size}, 1,
                                 &(struct iovec){(void *)address, size}, 1, 0);
  if (got < 0 && (errno == EPERM || errno == ENOSYS)) memory->is_forbidden = true;
  return got == (ssize_t)size;
}

static uint64_t find_streams(const struct address_space *space) {
  size_t count;
  const struct area *areas = areas_of(space, &count);
  uint64_t address = 0;
  for (const struct area *area = areas; area < areas + count && !address; area++) {
    if (!area->file || !area->file->elf || !strstr(area->file->path, "/libc.so.6")) continue;
    struct buffer symbols = {0};
    extents_add_symbols(&symbols, area->file->elf);
    for (size_t i = 0; i < extents_count(&symbols); i++)
      if (strcmp(extents_of(&symbols)[i].name, "_IO_list_all") == 0)
        address = extents_of(&symbols)[i].start + area->bias;
    buffer_free(&symbols);
  }
  return address;
}

static bool read_stream(struct process_memory *memory, uint64_t address,
                        struct stdio_stream *stream) {
  struct _IO_FILE file; // NOLINT(cert-fio38-c,misc-non-copyable-objects): never used as one
  int lock = 0;
  if (!process_memory_read(memory, address, &file, sizeof file)) return false;
  *stream = (struct stdio_stream){(uintptr_t)file._IO_write_base, (uintptr_t)file._IO_write_ptr,
                                  (uintptr_t)file._chain, file._fileno, false};
  if (stream->end > stream->start)
    stream->is_busy =
        !process_memory_read(memory, (uintptr_t)file._lock, &lock, sizeof lock) || lock;
  return true;
}

static bool stat_descriptor(pid_t pid, int descriptor, const struct stat *wanted,
                            struct stat *found) {
  char path[64];
  (void)snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, descriptor);
  return stat(path, found) == 0 && found->st_dev == wanted->st_dev &&
         found->st_ino == wanted->st_ino;
}

/* We cannot take the stream's lock, so a copy counts only if nothing changed around it. */
static void add_from(struct process_memory *memory, uint64_t address, int descriptor,
                     struct stat *file, struct buffer *bytes) {
  struct stat before, after;
  struct stdio_stream first, second;
  if (!stat_descriptor(memory->pid, descriptor, file, &before) ||
      !read_stream(memory, address, &first) || first.is_busy ||
      first.end - first.start > UNWRITTEN_MOST)
    return;
  size_t size = first.end - first.start;
  if (!buffer_reserve(bytes, size) ||
      !process_memory_read(memory, first.start, bytes->data + bytes->size, size) ||
      !read_stream(memory, address, &second) || second.is_busy || second.end != first.end ||
      !stat_descriptor(memory->pid, descriptor, file, &after) || after.st_size != before.st_size)
    return;
  bytes->size += size;
  *file = after;
}

void process_memory_add_unwritten(struct process_memory *memory, const struct address_space *space,
                                  struct stat *file, struct buffer *bytes) {
  if (!memory->has_sought_streams) memory->streams = find_streams(space);
  memory->has_sought_streams = true;
  uint64_t address;
  if (!memory->streams || !process_memory_read(memory, memory->streams, &address, sizeof address))
    return;
  struct stdio_stream stream;
  for (size_t i = 0; i < STREAMS_MOST && address && !bytes->size; i++, address = stream.next) {
    if (!read_stream(memory, address, &stream)) return;
    if (stream.end > stream.start) add_from(memory, address, stream.descriptor, file, bytes);
  }
}
