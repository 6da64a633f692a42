#include "vm-plugin/sampler/options.h"

#include "vm-plugin/output/shared.h"

vmscope_status options_of_arena(struct options *options, const struct arena *arena,
                                bool is_from_outside) {
  char text[ARENA_OPTIONS_SIZE] = "";
  if (arena) memcpy(text, arena->options, sizeof text - 1);
  *options = OPTIONS_DEFAULT;
  return options_apply(options, text, is_from_outside);
}

vmscope_status options_parse(struct options *options, const char *text, bool is_from_outside) {
  vmscope_status status = options_of_arena(options, shared_arena(), false);
  return status ? status : options_apply(options, text, is_from_outside);
}
