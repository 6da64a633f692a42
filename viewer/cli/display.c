#include "viewer/cli/display.h"

#include "protocol/base/cells.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"
#include "protocol/base/source_path.h"
#include "viewer/cli/terminal.h"

const struct flag display_filters[] = {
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
  if (count == 1) return CALL_FOR_PROFILE(profile, "open", string_value(paths[0]));
  int64_t first = 0, second = 0;
  vmscope_status status = open_merged(paths, count / 2, &first);
  if (!status) status = open_merged(paths + count / 2, count - count / 2, &second);
  if (!status)
    status = CALL_FOR_PROFILE(profile, "merge", integer_value(first), integer_value(second));
  close_profile(first);
  close_profile(second);
  return status;
}

vmscope_status display_read(const struct arguments *arguments, size_t first, size_t count,
                            int64_t *profile) {
  struct buffer folders = {0};
  vmscope_status status = arguments_source_path(arguments, &folders);
  if (!status) status = open_merged(arguments->operands + first, count, profile);
  FOR_FOLDERS(folder, folders) {
    if (!status)
      status = CALL_FOR_ROWS(NULL, "find_sources", integer_value(*profile), string_value(folder));
  }
  buffer_free(&folders);
  return status;
}

vmscope_status display_open(struct display *display, const struct arguments *arguments,
                            size_t file_count) {
  *display = (struct display){.arguments = arguments,
                              .json = arguments_get(arguments, "json") != NULL,
                              .notes = rows_create(&(struct column){"unused", "hidden"}, 1)};
  if (file_count == 0)
    return error_set(VMSCOPE_INVALID, "%s needs a profile file; 'vmscope run' makes one",
                     arguments->command->name);
  return display_read(arguments, 0, file_count, &display->profile);
}

vmscope_status display_query(const struct display *display, const char *query, const char *name,
                             const char *value, size_t limit, vmscope_rows **rows) {
  struct buffer whole = {0};
  buffer_format(&whole, "%s%s", query, strchr(query, '?') ? "" : "?");
  if (name) query_append(&whole, name, value);
  arguments_pass_filters(display->arguments, &whole);
  if (limit != ALL_ROWS) buffer_format(&whole, "&limit=%zu", limit);
  vmscope_status status =
      CALL_FOR_ROWS(rows, "view", integer_value(display->profile), buffer_value(&whole));
  buffer_free(&whole);
  return status;
}

void display_keep_notes(struct display *display, const vmscope_rows *rows) {
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(rows, i)); i++)
    if (!rows_has_note(display->notes, note)) rows_add_note(display->notes, "%s", note);
}

vmscope_status display_print(struct display *display, const vmscope_rows *rows, size_t limit,
                             const char *json_kind) {
  display_keep_notes(display, rows);
  if (display->json) return terminal_print_json(rows, json_kind);
  bool is_listing = cell_string(rows, 0, "kind") != NULL;
  char options[128];
  (void)snprintf(options, sizeof options, "notes=0&limit=%zu&more_text=" MORE_ROWS,
                 is_listing ? ALL_ROWS : limit);
  return terminal_print(rows, options);
}

/* Frees the notes, whatever the outcome. */
static vmscope_status print_notes(const struct display *display) {
  vmscope_rows *notes;
  vmscope_status status = rows_finish(display->notes, &notes);
  if (status) return status;
  if (display->json) {
    terminal_say_notes(notes);
  } else if (vmscope_rows_note(notes, 0)) {
    putchar('\n');
    status = terminal_print(notes, "layout=record");
  }
  vmscope_rows_free(notes);
  return status;
}

int display_close(struct display *display, vmscope_status status) {
  if (status)
    vmscope_rows_free(display->notes);
  else
    status = print_notes(display);
  close_profile(display->profile);
  return command_outcome(status);
}
