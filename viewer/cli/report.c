/* vmscope report: the rankings, and any other view by its query. */
#include "protocol/base/query.h"
#include "protocol/primitives/analysis.h"
#include "viewer/cli/json.h"
#include "viewer/cli/reading.h"
#include "viewer/cli/table.h"

enum { OVERVIEW_ROWS = 10, RANKING_ROWS = 30 };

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
  vmscope_status status = analysis_views(&rows);
  if (status) return status;
  struct terminal terminal = terminal_of(stdout);
  terminal.width = 0; /* help that is cut off is no help */
  status = json ? json_print_rows(rows, NULL) : table_print(&terminal, rows, SIZE_MAX);
  vmscope_rows_free(rows);
  return status;
}

/* `limit` comes in as the default for a table. */
static vmscope_status choose_limit(const struct arguments *arguments, size_t *limit) {
  struct query query = {.count = 1, .parameters = {{"--limit", arguments_get(arguments, "limit")}}};
  int64_t given = 0;
  vmscope_status status = query_integer(&query, "--limit", 1, INT32_MAX - 1, &given);
  if (given)
    *limit = (size_t)given;
  else if (arguments_get(arguments, "all") || arguments_get(arguments, "json"))
    *limit = SIZE_MAX;
  return status;
}

static vmscope_status show_overview(struct reading *reading, size_t limit) {
  vmscope_status status = reading_show(reading, "categories", SIZE_MAX, NULL);
  if (!status) status = reading_show(reading, "functions", limit, NULL);
  return status ? status : reading_show(reading, "code", limit, NULL);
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

  size_t limit = query ? SIZE_MAX : by ? RANKING_ROWS : OVERVIEW_ROWS;
  vmscope_status status = choose_limit(arguments, &limit);
  if (status) return command_outcome(status);
  if (!query && (by || json)) query = ranking_view(by ? by : "function");

  struct reading reading;
  status = reading_open(&reading, arguments, arguments->operand_count);
  reading.only_self = limit != SIZE_MAX && !arguments_get(arguments, "limit");
  if (!status)
    status = query ? reading_show(&reading, query, limit, NULL) : show_overview(&reading, limit);
  return reading_close(&reading, status);
}

static const struct flag flags[] = {
    {"by", "WHAT", "rank by category, library, code, function, line,\nthread, process or label", 0},
    {"view", "QUERY", "show any view, such as tree, aborts, timeline or\n'callers?function=NAME'",
     0},
    {"list-views", NULL, "list the views and their parameters", 0},
    {"limit", "N", "show at most N rows", 0},
    {"all", NULL, "show every row", 0},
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
    .filters = reading_filters,
    .run = report};
