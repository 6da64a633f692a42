#include "viewer/cli/command.h"

#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "protocol/base/source_path.h"
#include "viewer/cli/terminal.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

static const struct command *const commands[] = {&run_command,    &attach_command,   &info_command,
                                                 &report_command, &annotate_command, &view_command,
                                                 &diff_command,   &export_command,   NULL};

static const struct flag help_flags[] = {{"help", NULL, "show this help", 'h'}, {0}};

enum { MOST_FLAGS = 32, FIRST_LONG_FLAG = 256, HELP_COLUMN = 24 };

const char *arguments_get(const struct arguments *arguments, const char *name) {
  for (size_t i = arguments->flag_count; i-- > 0;)
    if (strcmp(arguments->flags[i].flag->name, name) == 0) return arguments->flags[i].value;
  return NULL;
}

/* A query of one parameter, so that a flag is checked, and its error worded, like any option. */
static struct query query_of(const struct arguments *arguments, const char *dashed_name) {
  return (struct query){.count = 1,
                        .parameters = {{dashed_name, arguments_get(arguments, dashed_name + 2)}}};
}

vmscope_status arguments_integer(const struct arguments *arguments, const char *dashed_name,
                                 int64_t least, int64_t most, int64_t *value) {
  struct query query = query_of(arguments, dashed_name);
  return query_integer(&query, dashed_name, least, most, value);
}

vmscope_status arguments_number(const struct arguments *arguments, const char *dashed_name,
                                double least, double most, double *value) {
  struct query query = query_of(arguments, dashed_name);
  return query_number(&query, dashed_name, least, most, value);
}

void arguments_pass(const struct arguments *arguments, const char *name, const char *parameter,
                    struct buffer *query) {
  const char *value = arguments_get(arguments, name);
  if (value) query_append(query, parameter, value);
}

void arguments_pass_filters(const struct arguments *arguments, struct buffer *query) {
  for (size_t i = 0; i < arguments->flag_count; i++)
    for (const struct flag *filter = arguments->command->filters; filter && filter->name; filter++)
      if (filter == arguments->flags[i].flag)
        query_append(query, filter->name, arguments->flags[i].value);
}

vmscope_status arguments_source_path(const struct arguments *arguments, struct buffer *folders) {
  for (size_t i = 0; i < arguments->flag_count; i++) {
    if (strcmp(arguments->flags[i].flag->name, "source-path") != 0) continue;
    vmscope_status status = source_path_add(folders, arguments->flags[i].value);
    if (status) return error_set(status, "--source-path: %s", vmscope_error());
  }
  return VMSCOPE_OK;
}

int arguments_reject_with_error(const struct arguments *arguments) {
  terminal_say("%s", vmscope_error());
  if (arguments->command)
    (void)fprintf(stderr, "Try 'vmscope %s --help'.\n", arguments->command->name);
  else
    (void)fputs("Try 'vmscope --help'.\n", stderr);
  return EXIT_USAGE;
}

int command_outcome(vmscope_status status) {
  if (!status) return EXIT_SUCCESS;
  terminal_say("%s", vmscope_error());
  return status == VMSCOPE_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

/* ---- Help ---- */

static void print_flags(const struct flag *flags) {
  for (const struct flag *flag = flags; flag && flag->name; flag++) {
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    column += printf("--%s %s", flag->name, flag->value ? flag->value : "");
    if (column > HELP_COLUMN) column = printf("\n") - 1;
    for (const char *line = flag->help; *line; column = 0) {
      int size = (int)strcspn(line, "\n");
      printf("%*s %.*s\n", column < HELP_COLUMN ? HELP_COLUMN - column : 0, "", size, line);
      line += size + (line[size] == '\n');
    }
  }
}

static int print_command_help(const struct command *command) {
  printf("Usage: vmscope %s [OPTION]... %s\n\n%s\n\nOptions:\n", command->name, command->operands,
         command->description);
  print_flags(command->flags);
  print_flags(help_flags);
  if (command->filters) printf("\nCount only some of the samples:\n");
  print_flags(command->filters);
  return EXIT_SUCCESS;
}

static void print_help(FILE *stream) {
  (void)fputs("Usage: vmscope COMMAND [OPTION]... [ARGUMENT]...\n\n"
              "A sampling profiler for virtual machines, from the whole program down to one\n"
              "machine instruction.\n\nCommands:\n",
              stream);
  for (const struct command *const *command = commands; *command; command++)
    (void)fprintf(stream, "  %-10s%s\n", (*command)->name, (*command)->summary);
  (void)fputs("\nBegin with 'vmscope run -- PROGRAM'. 'vmscope COMMAND --help' lists a command's\n"
              "options, and 'vmscope --version' prints the version.\n",
              stream);
}

/* ---- Parsing ---- */

/* A command's flags, as getopt_long wants them. */
struct grammar {
  size_t count;
  const struct flag *flags[MOST_FLAGS];
  struct option options[MOST_FLAGS + 1];
  char letters[2 * MOST_FLAGS + 3];
};

static void add_flags(struct grammar *grammar, const struct flag *flags) {
  for (const struct flag *flag = flags; flag && flag->name && grammar->count < MOST_FLAGS; flag++) {
    int code = flag->letter ? flag->letter : FIRST_LONG_FLAG + (int)grammar->count;
    grammar->flags[grammar->count] = flag;
    grammar->options[grammar->count++] = (struct option){flag->name, flag->value != NULL, 0, code};
    if (!flag->letter) continue;
    char *end = strchr(grammar->letters, '\0');
    end[0] = flag->letter;
    end[1] = flag->value ? ':' : '\0';
  }
}

static const struct flag *find_flag(const struct grammar *grammar, int code) {
  for (size_t i = 0; i < grammar->count; i++)
    if (grammar->options[i].val == code) return grammar->flags[i];
  return NULL;
}

/* Returns 0, or the exit status after saying what is wrong. */
static int parse(struct arguments *arguments, int count, char **words) {
  const struct command *command = arguments->command;
  struct grammar grammar = {0};
  (void)snprintf(grammar.letters, sizeof grammar.letters, "%s:", command->takes_command ? "+" : "");
  add_flags(&grammar, command->flags);
  add_flags(&grammar, command->filters);
  add_flags(&grammar, help_flags);

  for (int code; (code = getopt_long(count, words, grammar.letters, grammar.options, NULL)) >= 0;) {
    const struct flag *flag = find_flag(&grammar, code);
    if (flag) {
      arguments->flags[arguments->flag_count++] = (struct given_flag){flag, optarg ? optarg : "1"};
      if (flag == help_flags) return 0;
      continue;
    }
    flag = find_flag(&grammar, optopt);
    if (flag && flag->value)
      return arguments_reject(arguments, "--%s needs a value: %s", flag->name, flag->value);
    if (flag) return arguments_reject(arguments, "--%s takes no value", flag->name);
    if (optopt) return arguments_reject(arguments, "unknown option '-%c'", optopt);
    return arguments_reject(arguments, "unknown option '%s'", words[optind - 1]);
  }
  arguments->operands = words + optind;
  arguments->operand_count = (size_t)(count - optind);
  return 0;
}

static int run(const struct command *command, int count, char **words) {
  struct arguments arguments = {command, calloc((size_t)count, sizeof *arguments.flags), 0, 0, 0};
  if (!arguments.flags) return command_outcome(error_no_memory());
  int status = parse(&arguments, count, words);
  if (status == 0)
    status =
        arguments_get(&arguments, "help") ? print_command_help(command) : command->run(&arguments);
  free(arguments.flags);
  return status;
}

static int dispatch(int count, char **words) {
  if (count < 2) {
    print_help(stderr);
    return EXIT_USAGE;
  }
  if (strcmp(words[1], "--version") == 0) {
    puts("vmscope " VMSCOPE_VERSION);
    return EXIT_SUCCESS;
  }
  bool wants_help =
      !strcmp(words[1], "--help") || !strcmp(words[1], "-h") || !strcmp(words[1], "help");
  if (wants_help && count == 2) {
    print_help(stdout);
    return EXIT_SUCCESS;
  }
  const char *name = words[wants_help ? 2 : 1];
  for (const struct command *const *command = commands; *command; command++)
    if (strcmp((*command)->name, name) == 0)
      return wants_help ? print_command_help(*command) : run(*command, count - 1, words + 1);
  return arguments_reject(&(struct arguments){0}, "unknown %s '%s'",
                          name[0] == '-' ? "option" : "command", name);
}

int main(int count, char **words) {
  terminal_set_up();
  int status = dispatch(count, words);
  if (fflush(stdout) == 0 && !ferror(stdout)) return status;
  /* A reader that has seen enough, such as head, needs no message. */
  if (errno != EPIPE) terminal_say("cannot write the output: %s", strerror(errno));
  return status ? status : EXIT_FAILURE;
}
