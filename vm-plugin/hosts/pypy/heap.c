#include "vm-plugin/hosts/pypy/heap.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

enum { STRING_MOST = 1 << 20, BATCH = MEMORY_PAGE / WORD };

static int ends[2];
static struct memory reader;

struct memory *heap_open(void) {
  if (!reader.pipe && pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) memory_begin(&reader, ends);
  return reader.pipe ? &reader : NULL;
}

void heap_close(void) {
  if (!reader.pipe) return;
  close(ends[0]);
  close(ends[1]);
  reader.pipe = NULL;
}

static void gather_batch(struct memory *heap, uint64_t *addresses, size_t count, uint64_t offset) {
  static const uint64_t zero;
  struct iovec sources[BATCH];
  uint64_t words[BATCH];
  for (size_t i = 0; i < count; i++)
    sources[i] =
        (struct iovec){addresses[i] ? (void *)(addresses[i] + offset) : (void *)&zero, WORD};
  ssize_t size = writev(ends[1], sources, (int)count);
  size_t done = size > 0 && read(ends[0], words, (size_t)size) == size ? (size_t)size / WORD : 0;
  for (size_t i = 0; i < count; i++)
    addresses[i] = i < done ? words[i] : addresses[i] ? memory_u64(heap, addresses[i] + offset) : 0;
}

void heap_gather(struct memory *heap, uint64_t *addresses, size_t count, uint64_t offset) {
  for (size_t done = 0; done < count; done += BATCH)
    gather_batch(heap, addresses + done, count - done < BATCH ? count - done : BATCH, offset);
}

bool heap_add_string(struct memory *heap, uint64_t string, struct buffer *bytes) {
  struct pypy_string header;
  memory_read(heap, string, &header, sizeof header);
  if (header.type != pypy.string_type || header.length > STRING_MOST) return false;
  if (!header.length) return true;
  void *room = buffer_extend(bytes, header.length);
  return room && memory_read(heap, string + sizeof header, room, header.length);
}

uint64_t heap_item(struct memory *heap, uint64_t array, int64_t index, size_t item_size) {
  uint64_t length = array ? memory_u64(heap, array + offsetof(struct pypy_array, length)) : 0;
  if (index < 0) index += (int64_t)length;
  if (length > INT32_MAX || (uint64_t)index >= length) return 0;
  return array + sizeof(struct pypy_array) + (uint64_t)index * item_size;
}
