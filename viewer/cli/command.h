/* The commands of `vmscope`. Each is one `struct command`, from which both its parser and its help
 * are made. A new one is a file of its own and a line in the list in command.c. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/error.h"

enum { EXIT_USAGE = 2 };

struct flag {
  const char *name;  /* without the dashes; NULL ends a list */
  const char *value; /* what the help calls its value; NULL if it takes none */
  const char *help;  /* may have several lines */
  char letter;       /* its short form, or 0 */
};

#define SOURCE_PATH_FLAG                                                                           \
  { "source-path", "DIR", "also look for source files here; may be repeated", 0 }

struct given_flag {
  const struct flag *flag;
  const char *value; /* "1" for a flag that takes none */
};

/* A parsed command line. The strings are those of main. */
struct arguments {
  const struct command *command;
  struct given_flag *flags; /* in the order given */
  size_t flag_count;
  char **operands; /* ends in NULL */
  size_t operand_count;
};

struct command {
  const char *name, *operands, *summary, *description;
  const struct flag *flags;
  const struct flag *filters; /* more flags, under a heading of their own; may be NULL */
  bool takes_command;         /* its flags end at the first operand */
  int (*run)(const struct arguments *arguments); /* returns the exit status */
};

extern const struct command run_command, attach_command, info_command, report_command,
    annotate_command, view_command, diff_command, export_command;

/* The last value given for the flag `name`, or NULL. */
const char *arguments_get(const struct arguments *arguments, const char *name);

/* As query_integer and query_number, for a flag such as "--limit". */
vmscope_status arguments_integer(const struct arguments *arguments, const char *dashed_name,
                                 int64_t least, int64_t most, int64_t *value);
vmscope_status arguments_number(const struct arguments *arguments, const char *dashed_name,
                                double least, double most, double *value);

/* These append to `query` the flag `name` as `parameter`, and the filters, if they were given. */
void arguments_pass(const struct arguments *arguments, const char *name, const char *parameter,
                    struct buffer *query);
void arguments_pass_filters(const struct arguments *arguments, struct buffer *query);

/* Adds the folder of each --source-path to a list, as source_path_add does. */
vmscope_status arguments_source_path(const struct arguments *arguments, struct buffer *folders);

/* These say what is wrong with the command line and where to find help, and return EXIT_USAGE. */
int arguments_reject_with_error(const struct arguments *arguments);
#define arguments_reject(arguments, ...)                                                           \
  (error_describe(__VA_ARGS__), arguments_reject_with_error(arguments))

/* The exit status for `status`, after telling the user about a failure. */
int command_outcome(vmscope_status status);
