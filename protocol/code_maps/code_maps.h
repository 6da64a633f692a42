/* Follows the jitdumps and the perf map of one process, from inside it or from outside, and turns
 * what they say into records. Not thread-safe. Inside the process, it holds no descriptor between
 * calls.
 *
 * Whatever is wrong with a file becomes a note that names the cause; docs/other-jits.md has the
 * cases. */
#pragma once

#include "protocol/code_maps/load.h"

#include <sys/stat.h>
#include <sys/types.h>

struct code_maps_client {
  void *context;
  uint64_t (*new_id)(void *context); /* for a RECORD_CODE */

  /* Receives one report: RECORD_FUNCTIONs and then their RECORD_CODE; or a single RECORD_CODE_MOVE,
   * RECORD_CODE_REMOVE, RECORD_SOURCE or RECORD_NOTE. Returns false to ask for a pause until the
   * next poll. */
  bool (*report)(void *context, const struct buffer *records);

  /* Copies from the process's memory, all or nothing. */
  bool (*read_memory)(void *context, uint64_t address, void *bytes, size_t size);

  /* The rest may be NULL. */
  bool (*ignores)(void *context, const char *path);

  /* Appends what the process has written to `file` but still holds in a buffer, and sets the file's
   * size to what it was at that moment. */
  void (*add_buffered)(void *context, struct stat *file, struct buffer *bytes);

  /* May improve on a load. What it gives the load must last until its next call. */
  void (*amend)(struct load *load);

  /* Sees a load just before the report of its code. `has_no_frame` is from its dialect. */
  void (*preview)(void *context, const struct load *load, bool has_no_frame);
};

/* `pid` is as the caller sees it, or 0 for the caller itself. Returns NULL when out of memory. */
struct code_maps *code_maps_create(pid_t pid, const struct code_maps_client *client);
void code_maps_destroy(struct code_maps *maps);

/* Says that the program has only just been loaded, so what its files hold now is not its own. */
void code_maps_begin_program(struct code_maps *maps);

/* Follows a jitdump, or the perf map, that the process writes only because we asked it to. Nobody
 * else needs what it holds, so what has been read is given back to the file system. */
void code_maps_add_temporary(struct code_maps *maps, const char *path);

/* Whether a file may not be read, so that what the process has announced is unknown. */
bool code_maps_has_refused(const struct code_maps *maps);

/* Whether the names so far are those of a VM whose code always keeps a frame pointer. */
bool code_maps_keep_frame_pointers(const struct code_maps *maps);

enum {
  /* Also look for new jitdumps, which means reading the process's list of mappings. */
  CODE_MAPS_SEARCH = 1,
  CODE_MAPS_LAST = 2 /* no more is expected: say so if a file ends in the middle of something */
};

/* Reports what is new; call it about ten times a second. Returns false if it paused before the end.
 * Until a process has a file, that costs one stat. */
bool code_maps_poll(struct code_maps *maps, unsigned flags);
