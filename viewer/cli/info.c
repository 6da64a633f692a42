/* vmscope info: the view `info`, transposed. */
#include "viewer/cli/display.h"
#include "viewer/cli/terminal.h"

static int info(const struct arguments *arguments) {
  struct display display;
  vmscope_rows *rows = NULL;
  vmscope_status status = display_open(&display, arguments, arguments->operand_count);
  if (!status) status = display_query(&display, "info", NULL, NULL, ALL_ROWS, &rows);
  if (!status) {
    status = display.json ? terminal_print_json_record(rows)
                          : terminal_print(rows, "layout=record&notes=0");
    display_keep_notes(&display, rows);
  }
  vmscope_rows_free(rows);
  return display_close(&display, status);
}

const struct command info_command = {
    .name = "info",
    .operands = "FILE...",
    .summary = "what was recorded, how, and at what cost",
    .description = "Says what was recorded, how, and at what cost. Several files are merged.",
    .flags = (const struct flag[]){{"json", NULL, "print one JSON object; notes go to stderr", 0},
                                   SOURCE_PATH_FLAG,
                                   {0}},
    .run = info};
