/* Maps a trace's machine code back to the source.
 *
 * A span runs from one division of the trace to the next. The log says which bytecodes its IR came
 * from; what all of those have in common is the span's certain stack, with a range of lines where
 * they differ. */
#ifndef HOSTS_LUAJIT_SPANS_H
#define HOSTS_LUAJIT_SPANS_H

#include "vm-plugin/hosts/luajit/trace_log.h"

/* Adds the spans to log->writer. */
void spans_describe(struct trace_log *log, const struct lj_trace *trace);

#endif
