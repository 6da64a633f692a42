/* vmscope view: hands over to the browser, which is written in Lua. */
#include "protocol/base/installation.h"
#include "protocol/base/source_path.h"
#include "viewer/cli/command.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns only on failure. -E keeps the user's LUA_INIT and LUA_PATH out of the browser. */
static vmscope_status start_browser(const char *script, struct text folders,
                                    const struct arguments *arguments) {
  const char *luajit = getenv("VMSCOPE_LUAJIT");
  const char *start[] = {luajit && *luajit ? luajit : "luajit", "-E", script};
  struct buffer words = {0};
  buffer_add(&words, start, sizeof start);
  FOR_FOLDERS(folder, folders) {
    const char *pair[] = {"--source-path", folder};
    buffer_add(&words, pair, sizeof pair);
  }
  buffer_add(&words, arguments->operands, (arguments->operand_count + 1) * sizeof(char *));
  if (!words.failed) execvp(start[0], (char **)words.data);
  vmscope_status status =
      words.failed
          ? error_no_memory()
          : error_set(VMSCOPE_SYSTEM,
                      "the browser needs LuaJIT, but cannot run '%s': %s. Install the "
                      "package luajit, or set VMSCOPE_LUAJIT; 'vmscope report' needs neither",
                      start[0], strerror(errno));
  buffer_free(&words);
  return status;
}

static int view(const struct arguments *arguments) {
  if (arguments->operand_count == 0)
    return arguments_reject(arguments,
                            "view needs a profile file or a process id; 'vmscope run' makes one");
  struct buffer script = {0}, folders = {0};
  vmscope_status status = arguments_source_path(arguments, &folders);
  if (!status) status = installation_find("share/lua/5.1/vmscope/main.lua", &script);
  if (!status) status = start_browser(script.data, buffer_text(&folders), arguments);
  buffer_free(&folders);
  buffer_free(&script);
  return command_outcome(status);
}

const struct command view_command = {
    .name = "view",
    .operands = "FILE...|PID",
    .summary = "browse a profile, from categories down to instructions",
    .description = "Opens the interactive browser, in which ? shows the keys. Several files are\n"
                   "merged. Given the id of a process that listens, it samples that and shows it\n"
                   "live. It runs on luajit, or on the program that VMSCOPE_LUAJIT names.",
    .flags = (const struct flag[]){SOURCE_PATH_FLAG, {0}},
    .run = view};
