/* Bytecode and IR as text, much as jit.dump shows them. */
#pragma once

#include "vm-plugin/hosts/luajit/analysis/recorded_trace.h"

/* Appends the bytecode of a step that has a call, or the name of its built-in. */
void listing_add_step(struct buffer *text, const struct recorded_trace *trace,
                      const struct step *step);

/* Appends the operations from `from` up to `to`, one a line. A constant that is not a literal of
 * the source is shown by its type, as <str>. */
void listing_add_ir(struct buffer *text, const struct recorded_trace *trace, uint32_t from,
                    uint32_t to);
