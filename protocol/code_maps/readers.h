/* Reads what is new in a jitdump or a perf map, gives each load a time and bytes, and reports it.
 */
#pragma once

#include "protocol/code_maps/jitdump.h"
#include "protocol/code_maps/map_file.h"

/* What the files of one process share. */
struct map_reader {
  struct describer describer;
  void *loaded; /* a tsearch tree of the code that was reported and not replaced */
  struct buffer chunk, memory;
  bool is_last;
};

/* The file is open. Each goes on to its end, or until the describer is paused. */
void read_jitdump(struct map_reader *reader, struct map_file *file, struct jitdump *dump);
void read_perf_map(struct map_reader *reader, struct map_file *file);

void map_reader_free(struct map_reader *reader);
