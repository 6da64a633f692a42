/* The source maps of a process's files, from when the process turns them on. As in the process, a
 * file that was loaded before that has none. Start from {0}. */
#pragma once

#include "protocol/base/map.h"
#include "protocol/code_maps/load.h"
#include "protocol/code_maps/source_map.h"
#include "protocol/code_maps/writer_process.h"

struct originals {
  bool is_on;
  struct map by_file; /* a source_map for each file that was met, which is empty for most */
  size_t size, bad_count;
};

/* Reads the map of a file that is met for the first time, or else the one at `url` if that is not
 * empty. If the map is bad, `note` receives a sentence. */
void originals_meet(struct originals *all, const struct writer_process *process, struct text file,
                    struct text url, struct buffer *note);

/* NULL if the file has no map. It lasts until originals_meet is next called. */
const struct source_map *originals_map(const struct originals *all, struct text file);

/* Gives a function its original name, file and lines, and returns that file. Returns NULL if the
 * map does not cover it. */
struct original_file *originals_translate(const struct source_map *map,
                                          struct guest_function *function);

/* As source_files_read, for an original. */
uint64_t originals_read(const struct writer_process *process, struct original_file *file,
                        struct buffer *record);
void originals_free(struct originals *all);
