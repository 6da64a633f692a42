#include "protocol/stream/options.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/query.h"

#include <stdlib.h>
#include <string.h>

static vmscope_status parse_trigger(const char *name, struct options *options) {
  unsigned named = strcmp(name, "auto") == 0 ? OPTIONS_DEFAULT.triggers : 0;
  for (unsigned trigger = TRIGGER_THREAD; trigger <= TRIGGER_TIMER; trigger *= 2)
    if (strcmp(name, trigger_names(trigger)) == 0) named = trigger;
  if (!named)
    return error_set(VMSCOPE_INVALID, "trigger must be auto, timer, perf or thread, not '%s'",
                     name);
  options->may_interrupt = named == TRIGGER_THREAD;
  /* gVisor's CPU clocks are too coarse to steer by, and its timer is another thread's signal. */
  options->triggers = options->may_interrupt && !clock_tick() ? TRIGGER_TIMER : named;
  return VMSCOPE_OK;
}

static vmscope_status parse_words(struct options *options, const struct query *query) {
  const char *mode = query_get(query, "mode"), *trigger = query_get(query, "trigger");
  if (mode && strcmp(mode, "cpu") != 0 && strcmp(mode, "wall") != 0)
    return error_set(VMSCOPE_INVALID, "mode must be cpu or wall, not '%s'", mode);
  if (mode) options->mode = strcmp(mode, "wall") == 0 ? MODE_WALL : MODE_CPU;
  return trigger ? parse_trigger(trigger, options) : VMSCOPE_OK;
}

vmscope_status options_apply(struct options *options, const char *text, bool is_from_outside) {
  int64_t had_exact_lines = options->exact_lines;
  options->attached = is_from_outside;
  struct query query;
  vmscope_status status = query_parse(&query, text);
  if (!status)
    status = query_allow(&query, "rate mode trigger budget last exact_lines fresh source_path");
  if (!status) status = query_integer(&query, "rate", RATE_LEAST, RATE_MOST, &options->rate);
  if (!status) status = query_number(&query, "budget", 0.01, 100, &options->budget);
  if (!status) status = query_number(&query, "last", 0.001, 1e7, &options->last);
  if (!status) status = query_integer(&query, "exact_lines", 0, 1, &options->exact_lines);
  if (!status) status = query_integer(&query, "fresh", 0, 1, &options->fresh);
  if (!status) status = parse_words(options, &query);
  query_free(&query);
  if (status || !is_from_outside || options->exact_lines <= had_exact_lines) return status;
  return error_set(VMSCOPE_INVALID, "exact_lines drops the program's code, so only the program "
                                    "or `vmscope run` can ask for it");
}

vmscope_status options_check_kernel(const struct options *options) {
  if (options->may_interrupt || clock_tick()) return VMSCOPE_OK;
  return error_set(
      VMSCOPE_SYSTEM,
      "gVisor, or a kernel like it, has no harmless way to sample: it has no perf events, and its "
      "timers' signals can cut system calls short. To sample at that risk, choose the trigger "
      "thread (--trigger thread, or trigger=thread in a program)");
}

static const char *const names[PUBLISH_FORMAT_COUNT] = {"jitdump", "perfmap", "vtune"};

const char *publishing_name(enum publish_format format) { return names[format]; }

vmscope_status publishing_parse(const char *list, uint32_t *formats) {
  *formats = 0;
  for (const char *at = list; *(at += strspn(at, ", "));) {
    size_t size = strcspn(at, ", "), format = 0;
    while (format < PUBLISH_FORMAT_COUNT &&
           (strlen(names[format]) != size || memcmp(names[format], at, size) != 0))
      format++;
    if (format == PUBLISH_FORMAT_COUNT)
      return error_set(VMSCOPE_INVALID,
                       "cannot publish '%.*s': the formats are jitdump, perfmap and vtune",
                       (int)size, at);
    *formats |= 1U << format;
    at += size;
  }
  const char *collector = secure_getenv(VTUNE_VARIABLE);
  if (*formats & 1U << PUBLISH_VTUNE && !(collector && *collector))
    return error_set(VMSCOPE_INVALID, "cannot publish to vtune: " VTUNE_VARIABLE " is not set. "
                                      "VTune sets it for the programs that it starts");
  return VMSCOPE_OK;
}
