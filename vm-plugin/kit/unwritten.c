#include "vm-plugin/kit/unwritten.h"

#include <stdio.h>

/* glibc's list of open streams. These and the fields of FILE are part of its ABI. */
extern FILE *streams __asm__("_IO_list_all");
void streams_lock(void) __asm__("_IO_list_lock");
void streams_unlock(void) __asm__("_IO_list_unlock");

/* /proc/self has the descriptors of the program, and not those of the sampler thread. */
static bool add_from(FILE *stream, struct stat *file, struct buffer *bytes) {
  char path[64];
  struct stat now;
  if (stream->_IO_write_ptr <= stream->_IO_write_base || stream->_fileno < 0) return false;
  (void)snprintf(path, sizeof path, "/proc/self/fd/%d", stream->_fileno);
  if (stat(path, &now) != 0 || now.st_dev != file->st_dev || now.st_ino != file->st_ino)
    return false;
  *file = now;
  buffer_add(bytes, stream->_IO_write_base,
             (size_t)(stream->_IO_write_ptr - stream->_IO_write_base));
  return true;
}

void unwritten_add(void *unused, struct stat *file, struct buffer *bytes) {
  (void)unused;
  bool is_found = false;
  streams_lock();
  for (FILE *stream = streams; stream && !is_found; stream = stream->_chain) {
    if (!stream->_lock || ftrylockfile(stream) != 0) continue;
    is_found = add_from(stream, file, bytes);
    funlockfile(stream);
  }
  streams_unlock();
}
