/* Maps a trace's machine code back to the source.
 *
 * The trace is divided at its line marks if it has them, else at its snapshots, and each part
 * becomes a span. The log says which bytecodes its IR came from; what all of those have in common
 * is the span's certain stack, with a range of lines where they differ. */
#ifndef HOSTS_LUAJIT_SPANS_H
#define HOSTS_LUAJIT_SPANS_H

#include "vm-plugin/hosts/luajit/trace_log.h"

/* Adds the spans to log->writer. */
void spans_describe(struct trace_log *log, const struct lj_trace *trace);

#endif
