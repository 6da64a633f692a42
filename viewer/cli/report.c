/* vmscope report: the rankings, and any other view by its query. */
#include "protocol/base/cells.h"
#include "viewer/cli/display.h"
#include "viewer/cli/terminal.h"

#include <inttypes.h>

enum { RANKING_ROWS = 30 };

static const char *ranking_view(const char *by) {
  static const char *const views[][2] = {{"category", "categories"}, {"library", "libraries"},
                                         {"code", "code"},           {"function", "functions"},
                                         {"line", "lines"},          {"thread", "threads"},
                                         {"process", "processes"},   {"label", "labels"}};
  for (size_t i = 0; i < sizeof views / sizeof *views; i++)
    if (strcmp(views[i][0], by) == 0) return views[i][1];
  return NULL;
}

static vmscope_status list_views(bool json) {
  vmscope_rows *rows;
  vmscope_status status = call_by_name("views", &(vmscope_value){0}, &rows, NULL);
  /* Help is never cut to the terminal's width. */
  if (!status)
    status = json ? terminal_print_json(rows, NULL) : terminal_print(rows, "width=0&notes=0");
  vmscope_rows_free(rows);
  return status;
}

/* How many of the first `limit` rows have self samples; all of them if none has. */
static size_t rows_with_self(const vmscope_rows *rows, size_t limit) {
  size_t count = 0;
  while (count < limit && count < vmscope_rows_count(rows) && cell_number(rows, count, "self") > 0)
    count++;
  return count ? count : limit;
}

/* A `limit` of 0 is the default: the hottest rows that have self samples. */
static vmscope_status show_view(struct display *display, const char *query, size_t limit) {
  bool is_default = !limit;
  if (is_default) limit = RANKING_ROWS;
  /* A table is given one row more than it shows, so that it can say that there are more. */
  size_t wanted = display->json || limit == ALL_ROWS ? limit : limit + 1;
  vmscope_rows *rows;
  vmscope_status status = display_query(display, query, NULL, NULL, wanted, &rows);
  if (!status)
    status = display_print(display, rows, is_default ? rows_with_self(rows, limit) : limit, NULL);
  vmscope_rows_free(rows);
  return status;
}

/* A `limit` of 0 is the default. */
static vmscope_status show_overview(const struct display *display, int64_t limit) {
  struct buffer filters = {0}, options = {0};
  arguments_pass_filters(display->arguments, &filters);
  if (limit) buffer_format(&filters, "&limit=%" PRId64, limit);
  terminal_add_options(&options);
  buffer_add_string(&options, "&title=0&more_text=" MORE_ROWS);
  vmscope_rows *lines;
  vmscope_status status = CALL_FOR_ROWS(&lines, "overview", integer_value(display->profile),
                                        buffer_value(&filters), buffer_value(&options));
  if (!status) terminal_print_lines(lines);
  vmscope_rows_free(lines);
  buffer_free(&filters);
  buffer_free(&options);
  return status;
}

static int report(const struct arguments *arguments) {
  const char *by = arguments_get(arguments, "by"), *query = arguments_get(arguments, "view");
  bool json = arguments_get(arguments, "json") != NULL;
  if (arguments_get(arguments, "list-views")) return command_outcome(list_views(json));
  if (by && query) return arguments_reject(arguments, "give either --by or --view, not both");
  if (arguments_get(arguments, "limit") && arguments_get(arguments, "all"))
    return arguments_reject(arguments, "give either --limit or --all, not both");
  if (by && !ranking_view(by))
    return arguments_reject(arguments,
                            "--by must be category, library, code, function, line, thread, "
                            "process or label, not '%s'",
                            by);

  int64_t limit = 0; /* for the default */
  vmscope_status status = arguments_integer(arguments, "--limit", 1, INT32_MAX - 1, &limit);
  if (status) return command_outcome(status);
  if (!limit && (query || json || arguments_get(arguments, "all"))) limit = ALL_ROWS;
  if (!query && (by || json)) query = ranking_view(by ? by : "function");

  struct display display;
  status = display_open(&display, arguments, arguments->operand_count);
  if (!status)
    status = query ? show_view(&display, query, (size_t)limit) : show_overview(&display, limit);
  return display_close(&display, status);
}

static const struct flag flags[] = {
    {"by", "WHAT", "rank by category, library, code, function, line,\nthread, process or label", 0},
    {"view", "QUERY", "show any view, such as tree, aborts, timeline or\n'callers?function=NAME'",
     0},
    {"list-views", NULL, "list the views and their parameters", 0},
    {"limit", "N", "show at most N rows", 0},
    {"all", NULL, "show every row", 0},
    SOURCE_PATH_FLAG,
    JSON_FLAG,
    {0}};

const struct command report_command = {
    .name = "report",
    .operands = "FILE...",
    .summary = "where the time went",
    .description =
        "Shows where the time went: the categories, then the hottest functions and code.\n"
        "With --json the default is --by function. Several files are merged.",
    .flags = flags,
    .filters = display_filters,
    .run = report};
