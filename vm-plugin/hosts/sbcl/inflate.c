#include "vm-plugin/hosts/sbcl/inflate.h"

#include "vm-plugin/hosts/sbcl/vm.h"

enum {
  /* Followed by 0, each stands for itself. Else a distance follows, and for the first a length. */
  COPY_ANY = 210,
  COPY_THREE = 218,
  LONGEST_COMPRESSED = 64 << 10, /* a longer vector is stored as it is */
  PLAIN_MOST = 16 << 20
};

bool inflate_locations(struct text bytes, struct buffer *plain) {
  if (bytes.size > LONGEST_COMPRESSED) {
    buffer_add(plain, bytes.data, bytes.size);
    return !plain->failed;
  }
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  while (cursor.left) {
    uint8_t byte, near = 0;
    cursor_read(&cursor, &byte, 1);
    if (byte == COPY_THREE) cursor_read(&cursor, &near, 1);
    uint64_t distance = byte == COPY_ANY ? cursor_varint(&cursor) : near;
    if (!distance) {
      buffer_add(plain, &byte, 1);
      continue;
    }
    uint64_t length = byte == COPY_ANY ? cursor_varint(&cursor) : 3;
    if (distance > plain->size || length > PLAIN_MOST || plain->size > PLAIN_MOST ||
        !buffer_reserve(plain, length))
      return false;
    for (; length; length--, plain->size++)
      plain->data[plain->size] = plain->data[plain->size - distance];
  }
  return !cursor.failed && !plain->failed;
}

bool inflate_map(struct text bytes, struct buffer *plain) {
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  uint64_t size = cursor_varint(&cursor);
  void *room = sbcl.decompress && size <= PLAIN_MOST ? buffer_extend(plain, size) : NULL;
  return room && sbcl.decompress(room, size, cursor.at, cursor.left) == size;
}
