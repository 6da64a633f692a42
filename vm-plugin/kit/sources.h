/* Finds the text that a guest's code was compiled from, and reports it. Not for the signal handler.
 *
 * A file may be edited while its old code still runs, and wrong source is worse than none. So a
 * file counts only once it has passed a check: the host's own, such as compiling it again or
 * comparing a date that the VM kept, or else that it has not changed since the program started.
 *
 * A host takes a file from source_file_find, calls source_report, and puts the id in the `source`
 * of its functions. Text that comes from no file is reported in the same way, with an empty path.
 */
#pragma once

#include "protocol/base/source_file.h"
#include "protocol/vmscope.h"

enum { SOURCE_MAX_SIZE = 4 << 20 };

struct checked_file {
  uint64_t id;
  struct text text;
  const char *path;                        /* absolute: where it was found */
  struct buffer bytes, found, line_starts; /* private */
};

/* Replaces `text` by all of a file, with no check. A relative path starts from `folder`, or if that
 * is NULL, from the folder that was current when the recorder was loaded. `found` is replaced by
 * the file's absolute path. Any thread. */
bool source_read(const char *folder, struct text path, struct buffer *text, struct buffer *found,
                 struct stat *facts);

/* Whether the file is what the VM compiled. */
typedef bool source_check(const void *context, struct text text, const struct stat *facts);

/* The source path only grows. The first adds the folders among the options of `start`, and the
 * second appends them all to `folders`. Any thread; they take LOCK_HOSTS. */
vmscope_status sources_add_folders(const char *options);
void sources_list_folders(struct buffer *folders);

/* Replaces `text` by the first file under the source path that `path` may be, and that passes
 * `check`. `found` has the path of each file while it is checked. If files were there and none
 * passed, the profile gets a note. Under LOCK_UPKEEP. */
bool source_search(struct text path, source_check *check, const void *context, struct buffer *text,
                   struct buffer *found);

/* Under LOCK_UPKEEP. Returns the file that source_read finds with no folder, or else source_search,
 * if it passes `check`; else NULL. With a `check` of NULL, the file must not have changed since the
 * time that sources_note_start found.
 *
 * A file that has passed is kept under its path and `version`, up to 8 MB in all, and is then
 * neither read nor checked again. The result is valid until the next call, or source_files_forget.
 */
const struct checked_file *source_file_find(struct text path, uint64_t version, source_check *check,
                                            const void *context);
void source_files_forget(void);

/* Reads when this process started. Call it on entering the VM: a forked child, whose code may have
 * been loaded by its parent, must go by the parent's start. */
void sources_note_start(void);

/* Lines count from 1. The text of a line includes its end, and is empty past the last. */
uint32_t source_file_line_at(const struct checked_file *file, uint32_t offset);
struct text source_file_line(const struct checked_file *file, uint32_t line);

/* Makes sure that every stream has the text. Call it each time that a function is described with
 * this id, which is source_id_at of the other two; that is cheap. source_refresh does the same
 * without the text, and returns false if that is no longer kept. Any thread; they take LOCK_OUTPUT.
 */
void source_report(uint64_t id, struct text text, const char *path);
bool source_refresh(uint64_t id);
