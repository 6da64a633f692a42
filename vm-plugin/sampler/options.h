/* Where the options of `start` come from. */
#ifndef VM_PLUGIN_SAMPLER_OPTIONS_H
#define VM_PLUGIN_SAMPLER_OPTIONS_H

#include "protocol/stream/options.h"

/* The defaults, with those of `vmscope run` over them, with `text` over those. */
vmscope_status options_parse(struct options *options, const char *text, bool is_from_outside);

/* The defaults, with those of a collector's arena over them. */
struct arena;
vmscope_status options_of_arena(struct options *options, const struct arena *arena,
                                bool is_from_outside);

#endif
