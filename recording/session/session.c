/* Checks the options whose values only the recorder or the analysis knows. */
#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/stream/options.h"
#include "protocol/stream/publishing.h"
#include "recording/session/loop.h"

#include <stdlib.h>

/* The error of an option of `start` begins with its name, which is also that of its flag. */
static vmscope_status check_start_options(const char *start_options) {
  vmscope_status status = options_apply(&OPTIONS_DEFAULT, start_options, false);
  return status == VMSCOPE_INVALID ? error_set(status, "--%s", vmscope_error()) : status;
}

static vmscope_status parse_capacity(const char *text, size_t *capacity) {
  char *unit;
  unsigned long size = strtoul(text, &unit, 10);
  int shift = strcasecmp(unit, "K") == 0 ? 10 : strcasecmp(unit, "M") == 0 ? 20 : 0;
  *capacity = size <= ARENA_RING_SPACE && (shift || !*unit) ? size << shift : 0;
  if (*capacity >= RING_LEAST_CAPACITY && *capacity <= ARENA_RING_SPACE &&
      (*capacity & (*capacity - 1)) == 0)
    return VMSCOPE_OK;
  return error_set(VMSCOPE_INVALID, "--buffer must be a power of two from %dK to %dM, not '%s'",
                   RING_LEAST_CAPACITY >> 10, ARENA_RING_SPACE >> 20, text);
}

static vmscope_status find_format(const struct session_options *options,
                                  const struct export_format **format) {
  const struct export_format *suggested =
      options->output ? export_format_of_path(options->output) : NULL;
  if (suggested)
    return error_set(VMSCOPE_INVALID,
                     "-o names the profile itself; for %s, give -o NAME.vmscope --export %s",
                     suggested->name, suggested->name);
  *format = options->export ? export_format_named(options->export) : NULL;
  return options->export && !*format ? VMSCOPE_INVALID : VMSCOPE_OK;
}

static void say_nothing(const char *format, ...) { (void)format; }

vmscope_status session_create(const struct session_options *options, struct session **session) {
  struct session made = {*options,
                         .collector_options = {options->start_options, options->paused,
                                               ARENA_RING_SPACE,
                                               (uint64_t)(options->last * SECOND)},
                         .hint = options->control ? say_nothing : options->say};
  vmscope_status status = driver_open(&made.driver, options->control);
  if (!status) status = check_start_options(options->start_options);
  if (!status && options->buffer)
    status = parse_capacity(options->buffer, &made.collector_options.ring_capacity);
  if (!status) status = find_format(options, &made.format);
  if (!status && options->publish) status = publishing_parse(options->publish, &made.publishes);
  if (status) return status;
  *session = malloc(sizeof made);
  if (!*session) return error_no_memory();
  **session = made;
  return VMSCOPE_OK;
}

bool session_refuse(const char *control) {
  struct driver driver;
  return driver_open(&driver, control) == VMSCOPE_OK && driver_say_failed(&driver);
}
