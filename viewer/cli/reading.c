#include "viewer/cli/reading.h"

#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/primitives/analysis.h"
#include "viewer/cli/json.h"
#include "viewer/cli/table.h"

const struct flag reading_filters[] = {
    {"thread", "THREAD", "of the thread with this id or name", 0},
    {"process", "PID", "of this process", 0},
    {"from", "SECONDS", "from this long after the first process started", 0},
    {"to", "SECONDS", "up to this long after it", 0},
    {"category", "NAME", "in jit, interpreter, gc, compiler, runtime, native,\nsystem or unknown",
     0},
    {"name", "TEXT", "with TEXT in a name anywhere in their stack", 0},
    {"label", "KEY=VALUE", "with this label; may be repeated", 0},
    {0}};

/* Merging by halves copies each file's samples only a few times, however many files there are. */
static vmscope_status open_merged(char *const *paths, size_t count, int64_t *profile) {
  if (count == 1) return analysis_open(paths[0], profile);
  int64_t first = 0, second = 0;
  vmscope_status status = open_merged(paths, count / 2, &first);
  if (!status) status = open_merged(paths + count / 2, count - count / 2, &second);
  if (!status) status = analysis_merge(first, second, profile);
  if (first) analysis_close(first);
  if (second) analysis_close(second);
  return status;
}

vmscope_status reading_open(struct reading *reading, const struct arguments *arguments,
                            size_t file_count) {
  *reading = (struct reading){.arguments = arguments,
                              .json = arguments_get(arguments, "json") != NULL,
                              .terminal = terminal_of(stdout)};
  if (file_count == 0)
    return error_set(VMSCOPE_INVALID, "%s needs a profile file; 'vmscope run' makes one",
                     arguments->command->name);
  return open_merged(arguments->operands, file_count, &reading->profile);
}

static bool is_filter(const struct flag *flag) {
  for (const struct flag *filter = reading_filters; filter->name; filter++)
    if (filter == flag) return true;
  return false;
}

void reading_add_filters(const struct reading *reading, struct buffer *query) {
  for (size_t i = 0; i < reading->arguments->flag_count; i++) {
    const struct given_flag *given = &reading->arguments->flags[i];
    if (is_filter(given->flag)) query_append(query, given->flag->name, given->value);
  }
}

vmscope_status reading_view(struct reading *reading, const char *query, size_t limit,
                            vmscope_rows **rows) {
  struct buffer whole = {0};
  buffer_format(&whole, "%s%s", query, strchr(query, '?') ? "" : "?");
  reading_add_filters(reading, &whole);
  if (limit != SIZE_MAX) buffer_format(&whole, "&limit=%zu", limit);
  const char *text = buffer_string(&whole);
  vmscope_status status =
      whole.failed ? error_no_memory() : analysis_view(reading->profile, text, rows);
  buffer_free(&whole);
  return status;
}

static size_t next_note(const struct buffer *notes, size_t at) {
  return at + strlen(notes->data + at) + 1;
}

static bool has_note(const struct buffer *notes, const char *note) {
  for (size_t at = 0; at < notes->size; at = next_note(notes, at))
    if (strcmp(notes->data + at, note) == 0) return true;
  return false;
}

void reading_keep_notes(struct reading *reading, const vmscope_rows *rows) {
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(rows, i)); i++)
    if (!has_note(&reading->notes, note)) buffer_add(&reading->notes, note, strlen(note) + 1);
}

/* How many of the first `limit` rows have self samples; all of them if none has. */
static size_t rows_with_self(const vmscope_rows *rows, size_t limit) {
  size_t count = 0;
  while (count < limit && count < vmscope_rows_count(rows) && cell_number(rows, count, "self") > 0)
    count++;
  return count ? count : limit;
}

vmscope_status reading_show(struct reading *reading, const char *query, size_t limit,
                            const char *json_kind) {
  /* A table is given one row more than it shows, so that it can say that there are more. */
  size_t wanted = reading->json || limit == SIZE_MAX ? limit : limit + 1;
  vmscope_rows *rows;
  vmscope_status status = reading_view(reading, query, wanted, &rows);
  if (status) return status;
  if (reading->only_self) limit = rows_with_self(rows, limit);
  if (reading->shown++) putchar('\n');
  status = reading->json ? json_print_rows(rows, json_kind)
                         : table_print(&reading->terminal, rows, limit);
  reading_keep_notes(reading, rows);
  vmscope_rows_free(rows);
  return status;
}

int reading_close(struct reading *reading, vmscope_status status) {
  if (!status && reading->notes.failed) status = error_no_memory();
  if (!status && reading->notes.size && !reading->json) putchar('\n');
  for (size_t at = 0; !status && at < reading->notes.size; at = next_note(&reading->notes, at)) {
    const char *note = reading->notes.data + at;
    if (reading->json)
      terminal_say("%s", note);
    else
      status = table_print_note(&reading->terminal, note);
  }
  int outcome = command_outcome(status);
  buffer_free(&reading->notes);
  if (reading->profile) analysis_close(reading->profile);
  return outcome;
}
