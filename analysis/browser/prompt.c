/* The prompt browser: the primitives `browse` and `browse_step`.
 *
 * Nothing is kept between steps. The caller holds the state, which is lines of text: the profile's
 * own filters, those of the command `filter`, and then for each table visited, newest first, its
 * first row shown and its query. A step that fails gives back the state that it got. */
#include "analysis/browser/row_query.h"
#include "protocol/base/cells.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/rows.h"
#include "protocol/base/text.h"
#include "protocol/primitives/analysis.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum {
  DEFAULT_PAGE_ROWS = 20,
  LEAST_PAGE_ROWS = 5,
  LINES_AROUND = 6, /* of the screen, for the title, the headings, remarks and the prompt */
  NOTE_MARGIN = 12  /* columns that a note's lead and its wrapping take from each line */
};

#define BLANKS " \t\r\n"

static const char HELP[] =
    "N                 open row N\n"
    "callers N         open it another way: callees, source, instructions, mixed, histogram\n"
    "row N             every cell of row N, uncut\n"
    "VIEW [NAME] [K=V] any view, as in: lines | tree min=2 | source parse | tree?category=gc\n"
    "views             list the views\n"
    "Enter, up         the next page; the page before\n"
    "hot               the page with the hottest row\n"
    "back              the table before this one\n"
    "filter [K=V]...   filter the views from now on, as in: filter thread=worker from=2\n"
    "save PATH         write the profile to a file\n"
    "quit              also Ctrl-D\n";

struct prompt {
  int64_t profile;
  int64_t width, height, unicode, colour;
  const char *own_filters, *filters;
  const char *query;   /* of the current table */
  size_t first;        /* its first row shown */
  const char *trail;   /* the state's lines for the tables before it */
  vmscope_rows *rows;  /* of the current table, if the command needs them */
  vmscope_rows *views; /* the list of them */
  bool has_quit;

  char *rest;                     /* the typed line after its first word */
  struct buffer name, parameters; /* its words without "=", joined; those with it, as a query */
  struct buffer next, next_trail; /* the query of a table being opened, and its trail */
  struct buffer out;              /* the lines to print */
};

/* ---- Showing a table ---- */

__attribute__((format(printf, 3, 4))) static vmscope_status
print_rows(struct prompt *prompt, const vmscope_rows *rows, const char *format, ...) {
  char options[256];
  int size = snprintf(options, sizeof options, "width=%d&unicode=%d&colour=%d&", (int)prompt->width,
                      (int)prompt->unicode, (int)prompt->colour);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(options + size, sizeof options - (size_t)size, format, arguments);
  va_end(arguments);
  vmscope_rows *lines = NULL;
  vmscope_status status = analysis_render(rows, options, &lines);
  for (size_t i = 0; !status && i < vmscope_rows_count(lines); i++)
    buffer_format(&prompt->out, "%s\n", cell_string(lines, i, "line"));
  vmscope_rows_free(lines);
  return status;
}

static vmscope_status load_rows(struct prompt *prompt) {
  static const char stack_at[] = "stack_at?address=";
  vmscope_rows_free(prompt->rows);
  prompt->rows = NULL;
  if (strncmp(prompt->query, stack_at, strlen(stack_at)) != 0)
    return analysis_view(prompt->profile, prompt->query, &prompt->rows);
  uint64_t address = strtoull(prompt->query + strlen(stack_at), NULL, 0);
  return analysis_stack_at(prompt->profile, (int64_t)address, &prompt->rows);
}

static size_t page_rows(const struct prompt *prompt) {
  if (!prompt->height) return DEFAULT_PAGE_ROWS;
  int64_t rows = prompt->height - LINES_AROUND, room = prompt->width - NOTE_MARGIN;
  const char *note;
  for (size_t i = 0; (note = vmscope_rows_note(prompt->rows, i)); i++)
    rows -= 1 + (room > 0 ? (int64_t)strlen(note) / room : 0);
  return rows < LEAST_PAGE_ROWS ? LEAST_PAGE_ROWS : (size_t)rows;
}

static vmscope_status show_from(struct prompt *prompt, size_t first) {
  prompt->first = first;
  return print_rows(prompt, prompt->rows, "numbered=1&first=%zu&limit=%zu", first,
                    page_rows(prompt));
}

/* Shows a page that has the row with the most in `column`. Subtotals do not count. */
static vmscope_status show_greatest(struct prompt *prompt, const char *column) {
  size_t best = 0, page = page_rows(prompt);
  double most = 0;
  for (size_t row = 0; row < vmscope_rows_count(prompt->rows); row++) {
    double value = cell_number(prompt->rows, row, column);
    if (value <= most || cell_is(prompt->rows, row, "kind", "region")) continue;
    best = row;
    most = value;
  }
  return show_from(prompt, best < page ? 0 : best - page / 2);
}

/* Appends one line of the state. Within a query, a newline and its escape mean the same. */
static void add_state_line(struct buffer *state, const char *query) {
  for (; *query; query++) buffer_format(state, *query == '\n' ? "%%0A" : "%c", *query);
  buffer_add_string(state, "\n");
}

static void add_trail(const struct prompt *prompt, struct buffer *state) {
  buffer_format(state, "%zu\n", prompt->first);
  add_state_line(state, prompt->query);
  buffer_add_string(state, prompt->trail);
}

/* Takes the newest table off a trail, whose text it cuts up. False if there is none. */
static bool pop_trail(struct prompt *prompt, char *trail) {
  const char *first = strsep(&trail, "\n"), *query = strsep(&trail, "\n");
  if (!first || !trail) return false;
  prompt->first = strtoul(first, NULL, 10);
  prompt->query = query;
  prompt->trail = trail;
  return true;
}

/* Goes on to the table that `next` names. */
static vmscope_status visit_next(struct prompt *prompt) {
  if (prompt->query) add_trail(prompt, &prompt->next_trail);
  prompt->trail = buffer_string(&prompt->next_trail);
  prompt->query = buffer_string(&prompt->next);
  if (prompt->next.failed || prompt->next_trail.failed) return error_no_memory();
  vmscope_status status = load_rows(prompt);
  return status ? status : show_greatest(prompt, "focus");
}

/* ---- Reading the line ---- */

/* Cuts the next word off `*line`, or gives NULL. Quotes keep blanks in a word; one that is never
 * closed stays in `*quote`. */
static char *next_word(char **line, char *quote) {
  char *word = *line + strspn(*line, BLANKS), *from = word, *to = word;
  if (!*word) return NULL;
  for (; *from && (*quote || !strchr(BLANKS, *from)); from++) {
    if (*from == *quote)
      *quote = '\0';
    else if (!*quote && strchr("'\"", *from))
      *quote = *from;
    else
      *to++ = *from;
  }
  *line = from + (*from != '\0');
  *to = '\0';
  return word;
}

static vmscope_status read_words(struct prompt *prompt) {
  char quote = '\0';
  for (char *word; (word = next_word(&prompt->rest, &quote));) {
    char *value = strchr(word, '=');
    if (value) {
      *value = '\0';
      query_append(&prompt->parameters, word, value + 1);
    } else {
      buffer_format(&prompt->name, "%s%s", prompt->name.size ? " " : "", word);
    }
  }
  return quote ? error_set(VMSCOPE_INVALID, "the quotation mark %c is not closed", quote)
               : VMSCOPE_OK;
}

static bool is_number(const char *word) { return *word && !word[strspn(word, "0123456789")]; }

/* The index of the row that the user knows by this number. */
static vmscope_status find_row(struct prompt *prompt, const char *number, size_t *row) {
  vmscope_status status = load_rows(prompt);
  if (status) return status;
  size_t count = vmscope_rows_count(prompt->rows);
  *row = is_number(number) ? strtoul(number, NULL, 10) - 1 : SIZE_MAX;
  if (*row < count) return VMSCOPE_OK;
  return error_set(VMSCOPE_NOT_FOUND, "there is no row %s; this table has %zu",
                   *number ? number : "without a number", count);
}

/* ---- Commands ---- */

static vmscope_status open_row(struct prompt *prompt, const char *number, const char *way) {
  size_t row;
  vmscope_rows *answer = NULL;
  vmscope_status status = find_row(prompt, number, &row);
  buffer_format(&prompt->next, "%s?%s", way, buffer_string(&prompt->parameters));
  if (!status)
    status = analysis_row_query(prompt->profile, prompt->rows, (int64_t)row,
                                buffer_string(&prompt->next), &answer);
  if (status) return status;
  buffer_reset(&prompt->next);
  buffer_add_string(&prompt->next, cell_string(answer, 0, "query"));
  vmscope_rows_free(answer);
  return visit_next(prompt);
}

/* Opens a view under the current filters. Its `parameters` override those. */
static vmscope_status open_query(struct prompt *prompt, const char *view, const char *parameters) {
  buffer_format(&prompt->next, "%s?%s&%s&%s", view, prompt->own_filters, prompt->filters,
                parameters);
  return visit_next(prompt);
}

/* A name among the words goes to the view's first parameter, or else to the filter `name`. */
static vmscope_status open_view(struct prompt *prompt, const char *view) {
  const vmscope_rows *views = prompt->views;
  size_t row = 0;
  while (row < vmscope_rows_count(views) && !cell_is(views, row, "name", view)) row++;
  const char *takes = cell_string(views, row, "parameters");
  if (!takes)
    return error_set(VMSCOPE_NOT_FOUND, "there is no command and no view '%.80s'; try help", view);
  if (prompt->name.size) {
    char subject[32];
    (void)snprintf(subject, sizeof subject, "%.*s", (int)strcspn(takes, " "), takes);
    query_append(&prompt->parameters, *subject ? subject : "name", buffer_string(&prompt->name));
  }
  return open_query(prompt, view, buffer_string(&prompt->parameters));
}

static vmscope_status next_page(struct prompt *prompt) {
  size_t first = prompt->first + page_rows(prompt);
  return first < vmscope_rows_count(prompt->rows) ? show_from(prompt, first) : VMSCOPE_OK;
}

static vmscope_status previous_page(struct prompt *prompt) {
  size_t page = page_rows(prompt);
  return show_from(prompt, prompt->first > page ? prompt->first - page : 0);
}

static vmscope_status hottest_page(struct prompt *prompt) {
  return show_greatest(prompt, "self_percent");
}

static vmscope_status go_back(struct prompt *prompt) {
  buffer_add(&prompt->next_trail, prompt->trail, strlen(prompt->trail) + 1);
  if (prompt->next_trail.failed) return error_no_memory();
  pop_trail(prompt, prompt->next_trail.data);
  vmscope_status status = load_rows(prompt);
  return status ? status : show_from(prompt, prompt->first);
}

static vmscope_status show_row(struct prompt *prompt) {
  size_t row;
  vmscope_status status = find_row(prompt, prompt->rest, &row);
  return status ? status
                : print_rows(prompt, prompt->rows, "layout=record&title=0&notes=0&first=%zu", row);
}

static vmscope_status set_filters(struct prompt *prompt) {
  vmscope_status status = read_words(prompt);
  if (status) return status;
  if (prompt->name.size)
    return error_set(VMSCOPE_INVALID, "a filter is KEY=VALUE, not '%s'",
                     buffer_string(&prompt->name));
  prompt->filters = buffer_string(&prompt->parameters);
  return open_query(prompt, "functions", "");
}

static vmscope_status save(struct prompt *prompt) {
  if (!*prompt->rest) return error_set(VMSCOPE_INVALID, "save needs a path");
  const char *home = strncmp(prompt->rest, "~/", 2) == 0 ? getenv("HOME") : NULL;
  buffer_format(&prompt->name, "%s%s", home ? home : "", prompt->rest + (home != NULL));
  vmscope_status status = analysis_save(prompt->profile, buffer_string(&prompt->name));
  if (status) return status;
  buffer_add_string(&prompt->out, "Saved ");
  text_add_visible(&prompt->out, buffer_text(&prompt->name));
  buffer_add_string(&prompt->out, "\n");
  return VMSCOPE_OK;
}

static vmscope_status list_views(struct prompt *prompt) {
  return print_rows(prompt, prompt->views, "width=0"); /* help that is cut off is no help */
}

static vmscope_status help(struct prompt *prompt) {
  buffer_add_string(&prompt->out, HELP);
  return VMSCOPE_OK;
}

static vmscope_status quit(struct prompt *prompt) {
  prompt->has_quit = true;
  return VMSCOPE_OK;
}

static const struct prompt_command {
  const char *name;
  vmscope_status (*run)(struct prompt *prompt);
  bool turns_page; /* and so needs the current table's rows */
} COMMANDS[] = {{"", next_page, true},
                {"up", previous_page, true},
                {"hot", hottest_page, true},
                {"back", go_back, false},
                {"b", go_back, false},
                {"row", show_row, false},
                {"save", save, false},
                {"filter", set_filters, false},
                {"views", list_views, false},
                {"help", help, false},
                {"?", help, false},
                {"quit", quit, false},
                {"q", quit, false}};
enum { COMMAND_COUNT = sizeof COMMANDS / sizeof *COMMANDS };

static vmscope_status run_line(struct prompt *prompt, char *line) {
  line += strspn(line, BLANKS);
  for (size_t size = strlen(line); size && strchr(BLANKS, line[size - 1]);) line[--size] = '\0';
  size_t size = strcspn(line, BLANKS);
  if (size > 1 && memchr(line, '?', size)) {
    const char *view = strsep(&line, "?");
    return open_query(prompt, view, line);
  }
  prompt->rest = line + size + strspn(line + size, BLANKS);
  line[size] = '\0';
  for (size_t i = 0; i < COMMAND_COUNT; i++) {
    if (strcasecmp(COMMANDS[i].name, line) != 0) continue;
    vmscope_status status = COMMANDS[i].turns_page ? load_rows(prompt) : VMSCOPE_OK;
    return status ? status : COMMANDS[i].run(prompt);
  }
  vmscope_status status = read_words(prompt);
  if (status) return status;
  if (is_number(line)) return open_row(prompt, line, "open");
  const char *name = buffer_string(&prompt->name);
  if (is_number(name) && row_way_exists(line)) return open_row(prompt, name, line);
  return open_view(prompt, line);
}

/* ---- The primitives ---- */

static vmscope_status prepare(struct prompt *prompt, const char *options) {
  struct query query;
  vmscope_status status = query_parse(&query, options);
  if (!status) status = query_allow(&query, "width height unicode colour");
  if (!status) status = query_integer(&query, "width", 0, INT32_MAX, &prompt->width);
  if (!status) status = query_integer(&query, "height", 0, INT32_MAX, &prompt->height);
  if (!status) status = query_integer(&query, "unicode", 0, 1, &prompt->unicode);
  if (!status) status = query_integer(&query, "colour", 0, 1, &prompt->colour);
  query_free(&query);
  return status ? status : analysis_views(&prompt->views);
}

/* `state` is NULL unless the old one is to stay. */
static vmscope_status make_answer(struct prompt *prompt, const char *state, vmscope_rows **result) {
  static const struct column columns[] = {
      {"text", "text"}, {"prompt", "text"}, {"state", "hidden"}, {"words", "hidden"}};
  struct buffer new_state = {0}, words = {0};
  if (!state) {
    add_state_line(&new_state, prompt->own_filters);
    add_state_line(&new_state, prompt->filters);
    add_trail(prompt, &new_state);
  }
  for (size_t i = 0; i < COMMAND_COUNT; i++)
    if (strlen(COMMANDS[i].name) > 1) buffer_format(&words, "%s ", COMMANDS[i].name);
  for (size_t row = 0; row < vmscope_rows_count(prompt->views); row++)
    buffer_format(&words, "%s ", cell_string(prompt->views, row, "name"));
  bool failed = new_state.failed || words.failed || prompt->out.failed || prompt->name.failed ||
                prompt->parameters.failed;
  vmscope_rows *answer = failed ? NULL : ROWS_CREATE(columns);
  rows_add_text(answer, buffer_text(&prompt->out));
  rows_add_string(answer, prompt->has_quit ? NULL : "(vmscope) ");
  rows_add_text(answer, state ? text_of(state) : buffer_text(&new_state));
  rows_add_text(answer, buffer_text(&words));
  buffer_free(&new_state);
  buffer_free(&words);
  return rows_finish(answer, result);
}

static void prompt_free(struct prompt *prompt) {
  vmscope_rows_free(prompt->rows);
  vmscope_rows_free(prompt->views);
  buffer_free(&prompt->name);
  buffer_free(&prompt->parameters);
  buffer_free(&prompt->next);
  buffer_free(&prompt->next_trail);
  buffer_free(&prompt->out);
}

vmscope_status analysis_browse(int64_t profile, const char *filters, const char *query,
                               const char *options, vmscope_rows **result) {
  struct prompt prompt = {.profile = profile, .own_filters = filters, .filters = ""};
  buffer_add_string(&prompt.next, query);
  vmscope_status status = prepare(&prompt, options);
  if (!status) status = *query ? visit_next(&prompt) : open_query(&prompt, "functions", "");
  buffer_add_string(&prompt.out, "Type a row's number to open it, or help.\n");
  if (!status) status = make_answer(&prompt, NULL, result);
  prompt_free(&prompt);
  return status;
}

static void print_error(struct prompt *prompt) {
  for (const char *message = vmscope_error(); *message;) {
    size_t size = strcspn(message, "\n");
    text_add_visible(&prompt->out, (struct text){message, size});
    buffer_add_string(&prompt->out, "\n");
    message += size + (message[size] != '\0');
  }
}

vmscope_status analysis_browse_step(int64_t profile, const char *state, const char *line,
                                    const char *options, vmscope_rows **result) {
  struct prompt prompt = {.profile = profile};
  char *state_copy = strdup(state), *line_copy = strdup(line), *trail = state_copy;
  prompt.own_filters = strsep(&trail, "\n");
  prompt.filters = strsep(&trail, "\n");
  vmscope_status status = state_copy && line_copy ? prepare(&prompt, options) : error_no_memory();
  if (!status && !pop_trail(&prompt, trail))
    status = error_set(VMSCOPE_INVALID, "this is not a state that browse or browse_step gave");
  if (!status) {
    bool failed = run_line(&prompt, line_copy) != VMSCOPE_OK;
    if (failed) print_error(&prompt);
    status = make_answer(&prompt, failed ? state : NULL, result);
  }
  prompt_free(&prompt);
  free(state_copy);
  free(line_copy);
  return status;
}
