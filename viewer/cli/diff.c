/* vmscope diff: what changed between two profiles, as a table, as two listings, or as a gate. */
#include "protocol/base/cells.h"
#include "protocol/base/text.h"
#include "viewer/cli/display.h"
#include "viewer/cli/terminal.h"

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
static bool has_only_source(struct display *display, const char *name) {
  vmscope_rows *matches, *source = NULL;
  bool answer = !display_query(display, "match", "text", name, 1, &matches) &&
                !display_query(display, "source", "function", name, 1, &source) &&
                !cell_is(matches, 0, "category", "jit") && !cell_is(matches, 0, "name", name);
  vmscope_rows_free(matches);
  vmscope_rows_free(source);
  return answer;
}

static vmscope_status show_listing(struct display *display, int64_t profile, size_t side) {
  const struct arguments *arguments = display->arguments;
  print_line(side ? "\n+++ " : "--- ", arguments->operands[side]);
  int64_t own = display->profile;
  display->profile = profile;
  const char *name = arguments->operands[2];
  bool source = arguments_get(arguments, "source");
  if (!source && (source = has_only_source(display, name)))
    print_line("No generated code was sampled, so this is the source of ", name);
  vmscope_status status = annotate_show(display, name, source);
  display->profile = own;
  return status;
}

/* A function that only one run has is still shown there. */
static vmscope_status show_listings(struct display *display, int64_t new) {
  vmscope_status statuses[2];
  for (size_t side = 0; side < 2; side++) {
    statuses[side] = show_listing(display, side ? new : display->profile, side);
    if (statuses[side] && statuses[side] != VMSCOPE_NOT_FOUND) return statuses[side];
    if (statuses[side]) print_line("", vmscope_error());
  }
  return statuses[0] && statuses[1] ? statuses[1] : VMSCOPE_OK;
}

static vmscope_status compare(struct display *display, int64_t new, vmscope_rows **rows) {
  struct buffer query = {0};
  arguments_pass(display->arguments, "by", "by", &query);
  arguments_pass(display->arguments, "total", "total", &query);
  arguments_pass(display->arguments, "same-work", "same_work", &query);
  arguments_pass_filters(display->arguments, &query);
  vmscope_status status = CALL_FOR_ROWS(rows, "diff", integer_value(display->profile),
                                        integer_value(new), buffer_value(&query));
  buffer_free(&query);
  return status;
}

/* The real changes come first, and are shown unless they are very many. */
static vmscope_status show_changes(struct display *display, const vmscope_rows *rows) {
  size_t real = 0;
  while (real < vmscope_rows_count(rows) && !cell_is(rows, real, "verdict", "noise")) real++;
  size_t limit = real < LEAST_ROWS ? LEAST_ROWS : real < MOST_ROWS ? real : MOST_ROWS;
  if (arguments_get(display->arguments, "all")) limit = ALL_ROWS;
  vmscope_status status = display_print(display, rows, limit, NULL);
  if (!status && !real && !display->json) puts("\nNo change is greater than its sampling error.");
  return status;
}

/* A row fails only if it rose by more than `points` even at the low end of its error. */
static int check_regressions(const vmscope_rows *rows, double points) {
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
  double points = 0;
  if (arguments_number(arguments, "--fail-above", 0, 1e6, &points))
    return arguments_reject_with_error(arguments);

  struct display display;
  int64_t new = 0;
  vmscope_rows *rows = NULL;
  vmscope_status status = display_open(&display, arguments, 1);
  if (!status) status = display_read(arguments, 1, 1, &new);
  if (!status)
    status = arguments->operand_count == 3 ? show_listings(&display, new)
                                           : compare(&display, new, &rows);
  if (!status && rows) status = show_changes(&display, rows);
  int outcome = display_close(&display, status) ? EXIT_TROUBLE : EXIT_SUCCESS;
  if (!outcome && arguments_get(arguments, "fail-above")) outcome = check_regressions(rows, points);
  vmscope_rows_free(rows);
  close_profile(new);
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
    SOURCE_PATH_FLAG,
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
    .filters = display_filters,
    .run = diff};
