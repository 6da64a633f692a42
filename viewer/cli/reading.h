/* What the commands that read profiles share: several files as one profile, the filters, and
 * showing views as tables or JSON, followed by their notes.
 *
 * Call reading_open, ask for and show views, and end with reading_close whatever happened. */
#ifndef VIEWER_CLI_READING_H
#define VIEWER_CLI_READING_H

#include "viewer/cli/command.h"
#include "viewer/cli/terminal.h"

#define JSON_FLAG                                                                                  \
  { "json", NULL, "print every row as JSON, uncut; notes go to stderr", 0 }

/* Each is passed on to the views under its own name. */
extern const struct flag reading_filters[];

struct reading {
  const struct arguments *arguments;
  int64_t profile;
  bool json;
  bool only_self; /* tables, which are ordered by self, end before the rows that have none */
  struct terminal terminal;
  size_t shown;        /* how many tables so far */
  struct buffer notes; /* of the views shown, once each; each ends in NUL */
};

/* Opens and merges the first `file_count` operands. */
vmscope_status reading_open(struct reading *reading, const struct arguments *arguments,
                            size_t file_count);

/* Appends the user's filters to a query. */
void reading_add_filters(const struct reading *reading, struct buffer *query);

/* The rows of `query` under the user's filters: at most `limit`, or all if that is SIZE_MAX. */
vmscope_status reading_view(struct reading *reading, const char *query, size_t limit,
                            vmscope_rows **rows);

/* Has reading_close show the notes of `rows`. */
void reading_keep_notes(struct reading *reading, const vmscope_rows *rows);

/* Prints at most `limit` rows of a view. `json_kind`, if not NULL, picks the rows for JSON. */
vmscope_status reading_show(struct reading *reading, const char *query, size_t limit,
                            const char *json_kind);

/* Prints the notes, or why `status` is a failure, and returns the exit status. */
int reading_close(struct reading *reading, vmscope_status status);

#endif
