/* vmscope info: the view `info`, transposed. */
#include "viewer/cli/json.h"
#include "viewer/cli/reading.h"
#include "viewer/cli/table.h"

static int info(const struct arguments *arguments) {
  struct reading reading;
  vmscope_rows *rows = NULL;
  vmscope_status status = reading_open(&reading, arguments, arguments->operand_count);
  if (!status) status = reading_view(&reading, "info", SIZE_MAX, &rows);
  if (!status) {
    status = reading.json ? json_print_record(rows) : table_print_record(&reading.terminal, rows);
    reading_keep_notes(&reading, rows);
  }
  vmscope_rows_free(rows);
  return reading_close(&reading, status);
}

const struct command info_command = {
    .name = "info",
    .operands = "FILE...",
    .summary = "what was recorded, how, and at what cost",
    .description = "Says what was recorded, how, and at what cost. Several files are merged.",
    .flags =
        (const struct flag[]){{"json", NULL, "print one JSON object; notes go to stderr", 0}, {0}},
    .run = info};
