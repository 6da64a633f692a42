/* vmscope diff: what changed between two profiles, as a table, as two listings, or as a gate. */
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"
#include "viewer/cli/annotate.h"
#include "viewer/cli/json.h"
#include "viewer/cli/table.h"

#include <stdlib.h>

/* As diff(1) has them, so that a gate can tell a regression from a missing file. */
enum { EXIT_REGRESSION = 1, EXIT_TROUBLE = 2 };
enum { LEAST_ROWS = 10, MOST_ROWS = 60 };

static void print_line(const char *prefix, const char *text) {
  struct buffer line = {0};
  text_add_visible(&line, text_of(text));
  printf("%s%s\n", prefix, buffer_string(&line));
  buffer_free(&line);
}

/* For a function that ran only in the interpreter, the VM's own code would say nothing. */
static bool has_only_source(struct reading *reading, const char *name) {
  static const char *const views[][2] = {{"match?", "text"}, {"source?", "function"}};
  vmscope_rows *rows[2] = {0};
  for (size_t i = 0; i < 2; i++) {
    struct buffer query = {0};
    buffer_add_string(&query, views[i][0]);
    query_append(&query, views[i][1], name);
    if (reading_view(reading, buffer_string(&query), 1, &rows[i])) rows[i] = NULL;
    buffer_free(&query);
  }
  bool answer = rows[0] && rows[1] && !cell_is(rows[0], 0, "category", "jit") &&
                !cell_is(rows[0], 0, "name", name);
  vmscope_rows_free(rows[0]);
  vmscope_rows_free(rows[1]);
  return answer;
}

static vmscope_status show_listing(struct reading *reading, int64_t profile, size_t side) {
  const struct arguments *arguments = reading->arguments;
  print_line(side ? "\n+++ " : "--- ", arguments->operands[side]);
  reading->shown = 0;
  int64_t own = reading->profile;
  reading->profile = profile;
  const char *name = arguments->operands[2];
  bool source = arguments_get(arguments, "source");
  if (!source && (source = has_only_source(reading, name)))
    print_line("No generated code was sampled, so this is the source of ", name);
  vmscope_status status = annotate_show(reading, name, source);
  reading->profile = own;
  return status;
}

/* A function that only one run has is still shown there. */
static vmscope_status show_listings(struct reading *reading, int64_t new) {
  vmscope_status statuses[2];
  for (size_t side = 0; side < 2; side++) {
    statuses[side] = show_listing(reading, side ? new : reading->profile, side);
    if (statuses[side] && statuses[side] != VMSCOPE_NOT_FOUND) return statuses[side];
    if (statuses[side]) print_line("", vmscope_error());
  }
  return statuses[0] && statuses[1] ? statuses[1] : VMSCOPE_OK;
}

static vmscope_status compare(struct reading *reading, int64_t new, vmscope_rows **rows) {
  static const char *const parameters[][2] = {
      {"by", "by"}, {"total", "total"}, {"same-work", "same_work"}};
  struct buffer query = {0};
  for (size_t i = 0; i < sizeof parameters / sizeof *parameters; i++) {
    const char *value = arguments_get(reading->arguments, parameters[i][0]);
    if (value) query_append(&query, parameters[i][1], value);
  }
  reading_add_filters(reading, &query);
  const char *text = buffer_string(&query);
  vmscope_status status =
      query.failed ? error_no_memory() : analysis_diff(reading->profile, new, text, rows);
  buffer_free(&query);
  return status;
}

/* The real changes come first, and are shown unless they are very many. */
static vmscope_status show_changes(struct reading *reading, const vmscope_rows *rows) {
  size_t real = 0;
  while (real < vmscope_rows_count(rows) && !cell_is(rows, real, "verdict", "noise")) real++;
  size_t limit = real < LEAST_ROWS ? LEAST_ROWS : real < MOST_ROWS ? real : MOST_ROWS;
  if (arguments_get(reading->arguments, "all")) limit = SIZE_MAX;
  reading_keep_notes(reading, rows);
  if (reading->json) return json_print_rows(rows, NULL);
  vmscope_status status = table_print(&reading->terminal, rows, limit);
  if (!status && !real) puts("\nNo change is greater than its sampling error.");
  return status;
}

/* A row fails only if it rose by more than `points` even at the low end of its error. */
static int judge(const vmscope_rows *rows, double points) {
  size_t failed = 0, doubtful = SIZE_MAX;
  (void)fflush(stdout);
  for (size_t row = 0; row < vmscope_rows_count(rows); row++) {
    double change = cell_number(rows, row, "change_points");
    double error = cell_number(rows, row, "error_points");
    if (change - error > points) {
      failed++;
      const char *where = cell_string(rows, row, "where");
      terminal_say("%s%s%s%s rose by %.1f +/- %.1f points, which is above %g",
                   cell_string(rows, row, "name"), where ? " (" : "", where ? where : "",
                   where ? ")" : "", change, error, points);
    } else if (change > points && doubtful == SIZE_MAX) {
      doubtful = row;
    }
  }
  if (!failed && doubtful != SIZE_MAX)
    terminal_say("passed, but %s rose by %.1f +/- %.1f points, which may be above %g. More "
                 "samples would tell: use a longer run or a higher rate.",
                 cell_string(rows, doubtful, "name"), cell_number(rows, doubtful, "change_points"),
                 cell_number(rows, doubtful, "error_points"), points);
  return failed ? EXIT_REGRESSION : EXIT_SUCCESS;
}

/* NULL if the operands and flags fit together. */
static const char *misuse(const struct arguments *arguments) {
  static const char *const of_table[] = {"by", "total", "same-work", "fail-above", "json"};
  bool source = arguments_get(arguments, "source"), mixed = arguments_get(arguments, "mixed");
  if (arguments->operand_count < 2 || arguments->operand_count > 3)
    return "diff needs two profile files, and perhaps a function's name";
  if (source && mixed) return "give either --source or --mixed, not both";
  if (arguments->operand_count == 2)
    return source || mixed ? "--source and --mixed need a function's name" : NULL;
  for (size_t i = 0; i < sizeof of_table / sizeof *of_table; i++)
    if (arguments_get(arguments, of_table[i]))
      return "the listings of a function take no --by, --total, --same-work, --fail-above or "
             "--json; --name narrows the table";
  return NULL;
}

static int diff(const struct arguments *arguments) {
  if (misuse(arguments)) return arguments_reject(arguments, "%s", misuse(arguments));
  const char *gate = arguments_get(arguments, "fail-above");
  struct query given = {.count = 1, .parameters = {{"--fail-above", gate}}};
  double points = 0;
  if (query_number(&given, "--fail-above", 0, 1e6, &points) != VMSCOPE_OK)
    return arguments_reject(arguments, "%s", vmscope_error());

  struct reading reading;
  int64_t new = 0;
  vmscope_rows *rows = NULL;
  vmscope_status status = reading_open(&reading, arguments, 1);
  if (!status) status = analysis_open(arguments->operands[1], &new);
  if (!status)
    status = arguments->operand_count == 3 ? show_listings(&reading, new)
                                           : compare(&reading, new, &rows);
  if (!status && rows) status = show_changes(&reading, rows);
  int outcome = reading_close(&reading, status) ? EXIT_TROUBLE : EXIT_SUCCESS;
  if (!outcome && gate) outcome = judge(rows, points);
  vmscope_rows_free(rows);
  if (new) analysis_close(new);
  return outcome;
}

static const struct flag flags[] = {
    {"by", "WHAT", "compare by function, line or category", 0},
    {"total", NULL, "count what a function calls as its own", 0},
    {"same-work", NULL, "both runs did the same work: compare their times,\nnot their shares", 0},
    {"fail-above", "POINTS", "exit with 1 if a row surely rose by more than this", 0},
    {"source", NULL, "list the source of NAME instead", 0},
    {"mixed", NULL, "list source, bytecode and IR with NAME's machine code", 0},
    {"all", NULL, "show every row", 0},
    JSON_FLAG,
    {0}};

const struct command diff_command = {
    .name = "diff",
    .operands = "OLD NEW [NAME]",
    .summary = "what got slower or faster",
    .description =
        "Shows how each function's share of the time changed from OLD to NEW, in percentage\n"
        "points, with the sampling error. With NAME, shows that function's two listings.\n"
        "Exits with 1 if --fail-above finds a regression, and with 2 on an error.",
    .flags = flags,
    .filters = reading_filters,
    .run = diff};
