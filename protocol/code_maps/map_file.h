/* One file that a process writes its code to, while it grows, is emptied or is replaced. Set `path`
 * and `name`, which it then owns, and leave the rest zero.
 *
 * A temporary file is kept small by punching a hole in it, up to the start of some entry. A mark
 * near its start says where the hole ends, for the other readers: forked children, and `attach`. */
#pragma once

#include "protocol/code_maps/describer.h"

/* Each has a note of its own. */
enum trouble {
  TROUBLE_REFUSED,
  TROUBLE_LEFT_OVER,
  TROUBLE_BROKEN,
  TROUBLE_UNFINISHED,
  TROUBLE_DAMAGED,
  TROUBLE_TOO_BIG,
  TROUBLE_LINES,
  TROUBLE_CLOCK,
  TROUBLE_REUSED,
  TROUBLE_GONE,
  TROUBLE_RELEASED,
  TROUBLE_GROWS,
  TROUBLE_DROPPED,
  TROUBLE_COUNT
};

struct map_file {
  char *path, *name; /* the path by which we open it, and the one that the process uses */
  bool is_mapped;    /* the process has shown it to be its own, by mapping it */
  bool is_inherited; /* a parent began it, and may go on writing */

  bool exists, is_trusted;
  bool is_behind;     /* the last reading stopped before the end */
  bool has_restarted; /* it is being read from the start again; for the reader to clear */
  struct stat seen;
  uint64_t offset;      /* of the first byte that has not been used */
  uint64_t fingerprint; /* of the bytes before that */
  uint64_t end;         /* of what can be read */

  /* What is new was written after `written_after`, from `new_offset` on, and by `written_by`. */
  uint64_t written_after, written_by, new_offset;
  uint64_t checked_at; /* when map_file_open last checked it */

  struct {
    dev_t device;
    ino_t inode;          /* 0 unless the file is temporary */
    uint64_t offset, due; /* up to where the next hole may reach, and from when */
    bool was_sought;      /* among the descriptors, when its name had gone */
  } temporary;
  uint64_t hole_end; /* as the mark last said */

  uint64_t counts[TROUBLE_COUNT], reported[TROUBLE_COUNT];
  const char *problem; /* why it is refused or broken */

  int descriptor; /* these while it is open */
  struct buffer buffered;
};

/* Opens the file if it is to be trusted and may have something new. */
bool map_file_open(struct map_file *file, struct describer *describer);

/* Sets `bytes` to at most `size` from the offset on. */
void map_file_read(struct map_file *file, size_t size, struct buffer *bytes);
void map_file_close(struct map_file *file);

/* Says that the file now at `path` is temporary. One that takes its name later is not. */
void map_file_mark_temporary(struct map_file *file);

/* Frees what was read a while ago, if the file is temporary. It need not be open. */
void map_file_release(struct map_file *file);

/* Whether the file is temporary, and has more waiting to be read than it may keep on disk. */
bool map_file_is_overdue(const struct map_file *file);

/* Moves the offset out of the hole, if it is in one. */
bool map_file_skip_released(struct map_file *file);

/* Skips all that it holds now. */
void map_file_skip(struct map_file *file, struct describer *describer);

/* Reports the troubles whose counts have changed. */
void map_file_report_troubles(struct map_file *file, struct describer *describer);
void map_file_free(struct map_file *file);
