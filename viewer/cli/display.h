/* What the commands that read profiles share: several files as one profile, the filters, and
 * showing views as tables or JSON, followed by their notes.
 *
 * Call display_open, ask for and show views, and end with display_close whatever happened. */
#pragma once

#include "viewer/cli/call.h"
#include "viewer/cli/command.h"

#define ALL_ROWS ((size_t)INT64_MAX) /* as a limit */

#define MORE_ROWS "(and more: --all shows every row)"

#define JSON_FLAG                                                                                  \
  { "json", NULL, "print every row as JSON, uncut; notes go to stderr", 0 }

/* Each is passed on to the views under its own name. */
extern const struct flag display_filters[];

struct display {
  const struct arguments *arguments;
  int64_t profile;
  bool json;
  vmscope_rows *notes; /* no rows, only the notes of the views shown, once each */
};

/* Opens and merges some operands, and searches --source-path for them. Close the profile whatever
 * the outcome. */
vmscope_status display_read(const struct arguments *arguments, size_t first, size_t count,
                            int64_t *profile);

/* Reads the first `file_count` operands. */
vmscope_status display_open(struct display *display, const struct arguments *arguments,
                            size_t file_count);

/* The rows of `query` under the user's filters, at most `limit` of them. Unless `name` is NULL, the
 * query gains that parameter. */
vmscope_status display_query(const struct display *display, const char *query, const char *name,
                             const char *value, size_t limit, vmscope_rows **rows);

/* Prints `rows` and keeps their notes. A table shows the first `limit` rows, but a listing and JSON
 * show all. `json_kind`, if not NULL, picks the rows for JSON. */
vmscope_status display_print(struct display *display, const vmscope_rows *rows, size_t limit,
                             const char *json_kind);

/* Has display_close show the notes of `rows`. */
void display_keep_notes(struct display *display, const vmscope_rows *rows);

/* Prints the notes, or why `status` is a failure, and returns the exit status. */
int display_close(struct display *display, vmscope_status status);

/* The listing of `vmscope annotate`: the code or the source that `name` selects, or with NULL the
 * hottest. It heeds --mixed and --all. */
vmscope_status annotate_show(struct display *display, const char *name, bool source);
