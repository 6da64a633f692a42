#include "viewer/cli/summary.h"

#include "protocol/base/cells.h"
#include "protocol/base/text.h"
#include "viewer/cli/call.h"
#include "viewer/cli/terminal.h"

#include <errno.h>
#include <sys/stat.h>

enum { CATEGORIES_NAMED = 3 };

#define STARTING_SECONDS 0.005 /* that a process may use before the recorder is loaded */
#define NOTABLE_SECONDS 0.2

static void say_samples(const struct session_summary *summary, const vmscope_rows *info,
                        const vmscope_rows *categories) {
  struct buffer line = {0};
  int64_t samples = (int64_t)cell_number(info, 0, "samples");
  text_add_count(&line, samples);
  buffer_format(&line, " sample%s in %s%s", samples == 1 ? "" : "s",
                summary->is_series ? "the last file, " : "", summary->path);
  for (size_t row = 0; row < vmscope_rows_count(categories) && row < CATEGORIES_NAMED; row++) {
    const char *name = cell_string(categories, row, "name");
    double percent = cell_number(categories, row, "self_percent");
    if (name && percent >= 1) buffer_format(&line, "%s %.0f%% %s", row ? "," : ":", percent, name);
  }
  terminal_say("%s", buffer_string(&line));
  buffer_free(&line);
}

/* A wrapper script reports even if the program that it starts cannot. */
static void say_if_much_is_missing(const vmscope_rows *info, double expected_cpu) {
  double recorded = cell_number(info, 0, "cpu_seconds") + cell_number(info, 0, "cost_seconds");
  double starting = STARTING_SECONDS * cell_number(info, 0, "processes");
  if (expected_cpu < 2 * (recorded + starting) + NOTABLE_SECONDS) return;
  terminal_say(
      "the command used %.1f s of CPU time, but only %.1f s with sampling on. A program "
      "that is statically linked, setuid or started without our LD_PRELOAD is not profiled.",
      expected_cpu, cell_number(info, 0, "cpu_seconds"));
}

static void say_next_command(const struct session_summary *summary) {
  struct buffer line = {0};
  text_add_quoted(&line, program_invocation_name);
  terminal_say("next, try: %s report %s", buffer_string(&line), summary->shell_words);
  buffer_free(&line);
}

void summary_say(const struct session_summary *summary) {
  struct stat facts;
  if (stat(summary->path, &facts) == 0 && S_ISCHR(facts.st_mode)) return; /* /dev/null */
  int64_t profile = 0;
  vmscope_rows *info = NULL, *categories = NULL;
  vmscope_status status = CALL_FOR_PROFILE(&profile, "open", string_value(summary->path));
  if (!status) status = CALL_FOR_ROWS(&info, "view", integer_value(profile), string_value("info"));
  if (!status)
    status = CALL_FOR_ROWS(&categories, "view", integer_value(profile), string_value("categories"));
  if (status) {
    terminal_say("%s", vmscope_error());
  } else {
    const char *switches = cell_string(info, 0, "switches");
    if (switches) terminal_say("added switches that make the VM name its code: %s", switches);
    say_samples(summary, info, categories);
    terminal_say_notes(info);
    say_if_much_is_missing(info, summary->expected_cpu);
    if (summary->is_series || vmscope_rows_count(categories)) say_next_command(summary);
  }
  vmscope_rows_free(info);
  vmscope_rows_free(categories);
  close_profile(profile);
}
