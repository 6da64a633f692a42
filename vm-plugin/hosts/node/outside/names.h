/* V8's names, as both its jitdump and its log have them. */
#pragma once

#include "protocol/code_maps/dialect.h"

/* The dialect's `read_name`. */
bool v8_read_name(struct text name, struct meaning *meaning);

/* Takes NAME FILE:LINE:COLUMN apart. The texts point into `text`, or are constant. */
void v8_read_function(struct text text, struct guest_function *function);

/* Node loads this module when source maps are turned on, by whatever means. */
#define V8_SOURCE_MAPS_FILE "node:internal/source_map/prepare_stack_trace"
