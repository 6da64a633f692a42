#include "protocol/primitives/table.h"

#include "protocol/base/rows.h"
#include "protocol/primitives/recording.h"
#include "protocol/primitives/remote.h"

#include <stdio.h>

static vmscope_status list_primitives(vmscope_rows **result);

#define HERE(function) (void (*)(void))(function), NULL
#define ANALYSIS(symbol) NULL, #symbol
#define INTEGER VMSCOPE_INTEGER
#define STRING VMSCOPE_STRING
#define ROWS VMSCOPE_ROWS
#define NOTHING VMSCOPE_NOTHING

// clang-format off
static const struct primitive primitives[] = {
  {"start", HERE(vmscope_start), {{"options", STRING}}, NOTHING, true,
   "Starts sampling, or goes on after stop."},
  {"stop", HERE(vmscope_stop), {{0}}, NOTHING, true,
   "Pauses sampling and keeps the samples."},
  {"clear", HERE(vmscope_clear), {{0}}, NOTHING, true,
   "Discards the samples taken so far."},
  {"status", HERE(recording_status), {{0}}, ROWS, true,
   "Whether sampling is on, how, and what it has taken, lost and cost."},
  {"samples", HERE(recording_samples), {{0}}, ROWS, true,
   "The raw samples kept in this process, oldest first."},
  {"code", HERE(recording_code), {{0}}, ROWS, true,
   "The generated code that is alive now."},
  {"libraries", HERE(recording_libraries), {{0}}, ROWS, true,
   "The libraries that are loaded now."},
  {"profile", HERE(recording_profile), {{0}}, INTEGER, false,
   "Opens a profile of the samples kept in this process."},
  {"save_samples", HERE(vmscope_save), {{"path", STRING}}, NOTHING, false,
   "Writes the samples kept in this process to a profile file."},
  {"viewer", HERE(recording_viewer), {{"working", INTEGER}}, NOTHING, false,
   "1 begins and 0 ends work of this thread that is not to be sampled. They nest."},

  {"listen", HERE(recording_listen), {{0}}, NOTHING, false,
   "Lets other processes of this user attach to this one, and to its later forks."},
  {"connect", HERE(recording_connect), {{"pid", INTEGER}}, INTEGER, false,
   "Opens a connection to a process and those of its descendants that listen."},
  {"remote_start", HERE(recording_remote_start),
   {{"connection", INTEGER}, {"options", STRING}}, NOTHING, false,
   "Starts sampling them, or goes on after remote_stop."},
  {"remote_stop", HERE(recording_remote_stop), {{"connection", INTEGER}}, NOTHING, false,
   "Pauses sampling them and keeps the samples."},
  {"remote_clear", HERE(recording_remote_clear), {{"connection", INTEGER}}, NOTHING, false,
   "Discards the samples that a connection has taken."},
  {"remote_status", HERE(recording_remote_status), {{"connection", INTEGER}}, ROWS, false,
   "Whether a connection is sampling, and what it has taken, lost and cost."},
  {"remote_profile", HERE(recording_remote_profile), {{"connection", INTEGER}}, INTEGER, false,
   "Opens a profile of the samples that a connection has taken."},
  {"disconnect", HERE(recording_disconnect), {{"connection", INTEGER}}, NOTHING, false,
   "Stops a connection's sampling and frees its samples."},

  {"code_add", HERE(recording_code_add),
   {{"name", STRING}, {"address", INTEGER}, {"size", INTEGER}}, INTEGER, false,
   "Reports generated code and returns its id."},
  {"code_move", HERE(recording_code_move), {{"id", INTEGER}, {"address", INTEGER}}, NOTHING, false,
   "Reports that code has moved."},
  {"code_change", HERE(recording_code_change), {{"id", INTEGER}}, NOTHING, false,
   "Reports that code was patched in place."},
  {"code_remove", HERE(recording_code_remove), {{"id", INTEGER}}, NOTHING, false,
   "Reports that code will not run again."},
  {"publish", HERE(recording_publish), {{"formats", STRING}}, NOTHING, false,
   "Announces generated code in these of jitdump,perfmap,vtune, and in no others."},

  {"open", ANALYSIS(analysis_open), {{"path", STRING}}, INTEGER, false,
   "Opens a profile file."},
  {"merge", ANALYSIS(analysis_merge), {{"first", INTEGER}, {"second", INTEGER}}, INTEGER, false,
   "Opens a new profile with the processes of two others."},
  {"save", ANALYSIS(analysis_save), {{"profile", INTEGER}, {"path", STRING}}, NOTHING, false,
   "Writes an open profile to a file."},
  {"export", ANALYSIS(analysis_export), {{"profile", INTEGER}, {"format", STRING}, {"path", STRING}},
   ROWS, false, "Writes an open profile as folded, pprof, callgrind or html."},
  {"close", ANALYSIS(analysis_close), {{"profile", INTEGER}}, NOTHING, false,
   "Frees an open profile."},
  {"view", ANALYSIS(analysis_view), {{"profile", INTEGER}, {"query", STRING}}, ROWS, false,
   "One view of a profile. The key of any row is a query."},
  {"views", ANALYSIS(analysis_views), {{0}}, ROWS, false,
   "The views there are."},
  {"stack_at", ANALYSIS(analysis_stack_at), {{"profile", INTEGER}, {"address", INTEGER}}, ROWS,
   false, "The guest stack at an address in generated code, innermost first."},
  {"render", ANALYSIS(analysis_render), {{"rows", ROWS}, {"options", STRING}}, ROWS, false,
   "Any rows as lines of text for a person."},
  {"diff", ANALYSIS(analysis_diff), {{"old", INTEGER}, {"new", INTEGER}, {"query", STRING}}, ROWS,
   false, "What changed from one profile to another, with the sampling error."},

  {"primitives", HERE(list_primitives), {{0}}, ROWS, true,
   "This table."},
};
// clang-format on

enum { PRIMITIVE_COUNT = sizeof primitives / sizeof *primitives };

const struct primitive *primitive_find(const char *name) {
  for (size_t i = 0; i < PRIMITIVE_COUNT; i++)
    if (strcmp(primitives[i].name, name) == 0) return &primitives[i];
  return NULL;
}

size_t primitive_parameter_count(const struct primitive *primitive) {
  size_t count = 0;
  while (count < PRIMITIVE_MAX_PARAMETERS && primitive->parameters[count].name) count++;
  return count;
}

const char *type_name(vmscope_type type) {
  static const char *const names[] = {"nothing", "integer", "double", "string", "bytes", "rows"};
  return (size_t)type < sizeof names / sizeof *names ? names[type] : "an unknown type";
}

static vmscope_status list_primitives(vmscope_rows **result) {
  static const struct column columns[] = {{"name", "text"},
                                          {"parameters", "text"},
                                          {"result", "text"},
                                          {"from_outside", "hidden"},
                                          {"help", "text"}};
  vmscope_rows *rows = ROWS_CREATE(columns);
  rows_set_title(rows, "Primitives");
  for (const struct primitive *at = primitives; at < primitives + PRIMITIVE_COUNT; at++) {
    char parameters[128] = "";
    for (size_t i = 0; i < primitive_parameter_count(at); i++) {
      size_t used = strlen(parameters);
      (void)snprintf(parameters + used, sizeof parameters - used, "%s%s: %s", i ? ", " : "",
                     at->parameters[i].name, type_name(at->parameters[i].type));
    }
    rows_add_string(rows, at->name);
    rows_add_string(rows, parameters);
    rows_add_string(rows, type_name(at->result));
    rows_add_integer(rows, at->from_outside);
    rows_add_string(rows, at->help);
  }
  return rows_finish(rows, result);
}
