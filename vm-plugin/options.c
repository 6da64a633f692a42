#include "vm-plugin/options.h"

#include "protocol/base/error.h"
#include "protocol/base/query.h"
#include "vm-plugin/output/shared.h"

static vmscope_status parse_words(struct options *options, const struct query *query) {
  const char *mode = query_get(query, "mode"), *trigger = query_get(query, "trigger");
  if (mode && strcmp(mode, "cpu") != 0 && strcmp(mode, "wall") != 0)
    return error_set(VMSCOPE_INVALID, "mode must be cpu or wall, not '%s'", mode);
  if (mode) options->mode = strcmp(mode, "wall") == 0 ? MODE_WALL : MODE_CPU;
  if (!trigger) return VMSCOPE_OK;
  options->triggers = strcmp(trigger, "auto") == 0     ? TRIGGER_THREAD | TRIGGER_PERF
                      : strcmp(trigger, "thread") == 0 ? TRIGGER_THREAD
                      : strcmp(trigger, "perf") == 0   ? TRIGGER_PERF
                                                       : 0;
  return options->triggers ? VMSCOPE_OK
                           : error_set(VMSCOPE_INVALID,
                                       "trigger must be auto, thread or perf, not '%s'", trigger);
}

static vmscope_status apply(struct options *options, const char *text) {
  struct query query;
  vmscope_status status = query_parse(&query, text);
  if (!status) status = query_allow(&query, "rate mode trigger budget last exact_lines fresh");
  if (!status) status = query_integer(&query, "rate", RATE_LEAST, RATE_MOST, &options->rate);
  if (!status) status = query_number(&query, "budget", 0.01, 100, &options->budget);
  if (!status) status = query_number(&query, "last", 0.001, 1e7, &options->last);
  if (!status) status = query_integer(&query, "exact_lines", 0, 1, &options->exact_lines);
  if (!status) status = query_integer(&query, "fresh", 0, 1, &options->fresh);
  if (!status) status = parse_words(options, &query);
  query_free(&query);
  return status;
}

vmscope_status options_parse(struct options *options, const char *text) {
  *options = (struct options){.rate = RATE_DEFAULT, .triggers = TRIGGER_THREAD | TRIGGER_PERF};
  const struct arena *arena = shared_arena();
  char inherited[ARENA_OPTIONS_SIZE] = "";
  if (arena) memcpy(inherited, arena->options, sizeof inherited - 1);
  vmscope_status status = apply(options, inherited);
  return status ? status : apply(options, text);
}
