/* vmscope annotate: the listings of one piece of code, or of one function's source. */
#include "viewer/cli/annotate.h"

#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"

#include <sys/stat.h>

/* Code is often named after a file, so that being a file is not enough to be taken for a profile.
 */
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

/* Appends to `query` the `column` of the first row of `view` that has one. */
static vmscope_status first_key(struct reading *reading, const char *view, const char *column,
                                bool keep_notes, struct buffer *query) {
  vmscope_rows *rows;
  vmscope_status status = reading_view(reading, view, SIZE_MAX, &rows);
  if (status) return status;
  const char *key = NULL;
  for (size_t row = 0; row < vmscope_rows_count(rows) && !key; row++)
    key = cell_string(rows, row, column);
  if (keep_notes) reading_keep_notes(reading, rows);
  if (key) buffer_add_string(query, key);
  vmscope_rows_free(rows);
  return key ? VMSCOPE_OK
             : error_set(VMSCOPE_NOT_FOUND, "no sample fell in a function whose source is known");
}

static vmscope_status find_source(struct reading *reading, const char *name, struct buffer *query) {
  if (!name) return first_key(reading, "functions", "source_key", false, query);
  buffer_add_string(query, "source?");
  query_append(query, "function", name);
  return VMSCOPE_OK;
}

static vmscope_status find_code(struct reading *reading, const char *name, bool mixed,
                                struct buffer *query) {
  struct buffer match = {0};
  buffer_add_string(&match, "match?");
  if (name) query_append(&match, "text", name);
  vmscope_status status =
      first_key(reading, buffer_string(&match), mixed ? "mixed_key" : "key", true, query);
  buffer_free(&match);
  return status;
}

vmscope_status annotate_show(struct reading *reading, const char *name, bool source) {
  bool mixed = arguments_get(reading->arguments, "mixed") != NULL;
  struct buffer query = {0};
  vmscope_status status =
      source ? find_source(reading, name, &query) : find_code(reading, name, mixed, &query);
  if (!source && !reading->json && !arguments_get(reading->arguments, "all"))
    query_append(&query, "fold", "1");
  if (!status)
    status = reading_show(reading, buffer_string(&query), SIZE_MAX,
                          source || mixed ? NULL : "instruction");
  buffer_free(&query);
  return status;
}

static int annotate(const struct arguments *arguments) {
  if (arguments_get(arguments, "source") && arguments_get(arguments, "mixed"))
    return arguments_reject(arguments, "give either --source or --mixed, not both");
  size_t file_count = arguments->operand_count;
  const char *name = NULL;
  if (file_count > 1 && !looks_like_profile(arguments->operands[file_count - 1]))
    name = arguments->operands[--file_count];

  struct reading reading;
  vmscope_status status = reading_open(&reading, arguments, file_count);
  if (!status) status = annotate_show(&reading, name, arguments_get(arguments, "source"));
  return reading_close(&reading, status);
}

static const struct flag flags[] = {
    {"source", NULL, "list the source of the function NAME instead", 0},
    {"mixed", NULL, "list source, bytecode and IR with the machine code", 0},
    {"all", NULL, "also show long stretches that have no samples", 0},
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
    .filters = reading_filters,
    .run = annotate};
