#include "recording/collector/missed.h"

#include "protocol/base/error.h"
#include "protocol/launch/program.h"
#include "protocol/stream/arena.h"

#include <alloca.h>
#include <inttypes.h>
#include <stdio.h>

#define UNLOADED "no profile was written, because %s never loaded the recorder"
#define ATTACH "To profile it from outside, run: vmscope attach PID"
#define ATTACH_AS_ROOT "To profile it from outside, run as root: vmscope attach PID"

/* The cause and the way out, to follow the word "it". */
static const char *const explanations[OBSTACLE_COUNT] = {
    [OBSTACLE_STATIC] = "is statically linked, so it ignores LD_PRELOAD. " ATTACH,
    [OBSTACLE_PRIVILEGED] = "is setuid or setgid, or has file capabilities, so it ignores "
                            "LD_PRELOAD. " ATTACH_AS_ROOT,
    [OBSTACLE_PROCESSOR] =
        "is built for 32 bits or another processor. What it starts is missed too",
    [OBSTACLE_C_LIBRARY] = "uses another C library, or an older glibc than vmscope was built "
                           "with. What it starts is missed too. " ATTACH,
    [OBSTACLE_ENVIRONMENT] = "was started without our LD_PRELOAD or " ARENA_VARIABLE ". Pass "
                             "both on, or put `vmscope run` directly before it",
    [OBSTACLE_LIBRARIES] = "cannot read the libraries of vmscope. Keep them where it can",
    [OBSTACLE_ARENA] = "runs as another user or with another /proc, so it cannot open our "
                       "shared memory. Put `vmscope run` directly before it"};

vmscope_status missed_explain_command(const struct launches *launches, const char *command) {
  const char *path = program_search(command, alloca(program_search_size(command)));
  struct program program = program_inspect(path, NULL);
  if (*program.interpreter) path = program.interpreter;
  for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT; obstacle++)
    if (launches->missed[obstacle][0].count)
      return error_set(VMSCOPE_NOT_FOUND, UNLOADED ": %s %s", command, path,
                       explanations[obstacle]);
  return error_set(VMSCOPE_NOT_FOUND, UNLOADED ". It may have ended before that", command);
}

/* Adds "a (3 times), b, 2 more", and returns how many parts that has. */
static size_t add_names(struct buffer *names, const struct missed_program *entries) {
  size_t parts = 0;
  for (size_t i = 0; i <= LAUNCHES_NAMES; i++) {
    uint32_t count = entries[i].count;
    if (!count) continue;
    if (parts++) buffer_add_string(names, ", ");
    if (i == LAUNCHES_NAMES)
      buffer_format(names, "%" PRIu32 " more", count);
    else
      buffer_format(names, "%.*s", LAUNCHES_NAME_SIZE, entries[i].name);
    if (i < LAUNCHES_NAMES && count > 1) buffer_format(names, " (%" PRIu32 " times)", count);
  }
  return parts;
}

vmscope_status missed_describe(const struct launches *launches, struct builder *builder) {
  vmscope_status status = VMSCOPE_OK;
  for (enum obstacle obstacle = OBSTACLE_NONE + 1; obstacle < OBSTACLE_COUNT && !status;
       obstacle++) {
    if (!launches->missed[obstacle][0].key) continue;
    struct buffer names = {0};
    size_t parts = add_names(&names, launches->missed[obstacle]);
    char key[32];
    (void)snprintf(key, sizeof key, "missed %d", obstacle);
    /* An exec that was counted last time may have failed since: an empty note withdraws it. */
    status = !parts
                 ? builder_set_note(builder, key, "%s", "")
                 : builder_set_note(builder, key, "%s %s %s.", buffer_string(&names),
                                    parts == 1 ? "was not profiled: it" : "were not profiled: each",
                                    explanations[obstacle]);
    if (names.failed) status = error_no_memory();
    buffer_free(&names);
  }
  return status;
}
