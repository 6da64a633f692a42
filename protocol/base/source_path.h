/* The source path: folders in which to look for a source file that is not where its name says. A
 * list of them is a buffer of absolute paths, each with a NUL after it. Not for the signal handler.
 */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/vmscope.h"

#include <inttypes.h>

#define FOR_FOLDERS(folder, list)                                                                  \
  for (const char *(folder) = (list).data; (list).size && (folder) < (list).data + (list).size;    \
       (folder) += strlen(folder) + 1)

/* Adds a folder, unless it is in the list. Fails if there is no such folder. */
vmscope_status source_path_add(struct buffer *folders, const char *folder);

/* Adds each `source_path` of a query. A failure does not keep the others from being added. */
vmscope_status source_path_parse(struct buffer *folders, const char *query);

/* Offers each path that `file` may have under the folders, until one is accepted. In each folder
 * that is all of `file`, and then ever shorter ends of it. No ".." leads out of a folder. */
typedef bool source_path_visitor(void *context, const char *path);
bool source_path_search(struct text folders, struct text file, source_path_visitor *accept,
                        void *context);

/* Where the file of some functions really is, if their name for it does not say: the key of a
 * property of the run, as a format for the source_id of their source, and the length and bytes of
 * the name. The value is an absolute path, or empty if their text is in no file. */
#define REAL_PATH_PREFIX "path of "
#define REAL_PATH_KEY REAL_PATH_PREFIX "%016" PRIx64 " %.*s"

/* The note that a text was found there and refused. Its key, a format for the source_id, keeps a
 * weaker check from accepting the same text later. */
#define WRONG_SOURCE_KEY "wrong source %016" PRIx64
#define WRONG_SOURCE_NOTE "Source under --source-path that differs from what ran is not shown."

/* A property of a process whose VM knows only where a function's first statement is, and not where
 * it is declared. The value ends in a list of the files that are meant, such as "in *.java *.kt".
 */
#define FIRST_LINES_KEY "lines_from_first_statement"
