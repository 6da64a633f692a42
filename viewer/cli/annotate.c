/* vmscope annotate: the listings of one piece of code, or of one function's source. */
#include "viewer/cli/display.h"

#include "protocol/base/cells.h"

#include <stdio.h>
#include <sys/stat.h>

/* Code is often named after its source file, so an existing file need not be a profile. */
static bool looks_like_profile(const char *word) {
  static const char magic[] = "SQLite format 3";
  const char *extension = strrchr(word, '.');
  if (extension && strcmp(extension, ".vmscope") == 0) return true;
  struct stat facts;
  FILE *file = stat(word, &facts) == 0 && S_ISREG(facts.st_mode) ? fopen(word, "rbe") : NULL;
  if (!file) return false;
  char start[sizeof magic];
  bool matches = fread(start, sizeof start, 1, file) == 1 && !memcmp(start, magic, sizeof magic);
  (void)fclose(file);
  return matches;
}

/* Opens the first row of `rows` that has a query in `column`, and frees `rows`. */
static vmscope_status open_first(struct display *display, vmscope_rows *rows, const char *column,
                                 bool fold, vmscope_rows **listing) {
  const char *key = NULL;
  for (size_t row = 0; row < vmscope_rows_count(rows) && !key; row++)
    key = cell_string(rows, row, column);
  vmscope_status status =
      key ? display_query(display, key, fold ? "fold" : NULL, "1", ALL_ROWS, listing)
          : error_set(VMSCOPE_NOT_FOUND, "no sample fell in a function whose source is known");
  vmscope_rows_free(rows);
  return status;
}

static vmscope_status list_source(struct display *display, const char *name,
                                  vmscope_rows **listing) {
  if (name) return display_query(display, "source", "function", name, ALL_ROWS, listing);
  vmscope_rows *functions;
  vmscope_status status = display_query(display, "functions", NULL, NULL, ALL_ROWS, &functions);
  return status ? status : open_first(display, functions, "source_key", false, listing);
}

static vmscope_status list_code(struct display *display, const char *name, bool mixed,
                                vmscope_rows **listing) {
  vmscope_rows *matches;
  vmscope_status status =
      display_query(display, "match", name ? "text" : NULL, name, ALL_ROWS, &matches);
  if (status) return status;
  display_keep_notes(display, matches);
  bool fold = !display->json && !arguments_get(display->arguments, "all");
  return open_first(display, matches, mixed ? "mixed_key" : "key", fold, listing);
}

vmscope_status annotate_show(struct display *display, const char *name, bool source) {
  bool mixed = arguments_get(display->arguments, "mixed") != NULL;
  vmscope_rows *listing = NULL;
  vmscope_status status =
      source ? list_source(display, name, &listing) : list_code(display, name, mixed, &listing);
  if (!status)
    status = display_print(display, listing, ALL_ROWS, source || mixed ? NULL : "instruction");
  vmscope_rows_free(listing);
  return status;
}

static int annotate(const struct arguments *arguments) {
  if (arguments_get(arguments, "source") && arguments_get(arguments, "mixed"))
    return arguments_reject(arguments, "give either --source or --mixed, not both");
  size_t file_count = arguments->operand_count;
  const char *name = NULL;
  if (file_count > 1 && !looks_like_profile(arguments->operands[file_count - 1]))
    name = arguments->operands[--file_count];

  struct display display;
  vmscope_status status = display_open(&display, arguments, file_count);
  if (!status) status = annotate_show(&display, name, arguments_get(arguments, "source"));
  return display_close(&display, status);
}

static const struct flag flags[] = {
    {"source", NULL, "list the source of the function NAME instead", 0},
    {"mixed", NULL, "list source, bytecode and IR with the machine code", 0},
    {"all", NULL, "also show long stretches that have no samples", 0},
    SOURCE_PATH_FLAG,
    JSON_FLAG,
    {0}};

const struct command annotate_command = {
    .name = "annotate",
    .operands = "FILE... [NAME]",
    .summary = "samples per instruction, or per line of source",
    .description =
        "Shows the samples on each instruction of the code that matches NAME, or else of\n"
        "the hottest generated code. Several files are merged.",
    .flags = flags,
    .filters = display_filters,
    .run = annotate};
