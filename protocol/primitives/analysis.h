/* The primitives that the analysis library implements. The dispatcher loads that library the first
 * time one is called; the `vmscope` command links them directly.
 *
 * An open profile is known by a handle: a positive number that is never used again. All of these
 * may be called from any thread. */
#pragma once

#include "protocol/stream/records.h"

#pragma GCC visibility push(default)

/* Builds a profile in memory from one process's stream. */
vmscope_status analysis_build(record_supplier *supply, void *context, int64_t *profile);

vmscope_status analysis_open(const char *path, int64_t *profile);

/* A new profile, in memory, with the processes of both. */
vmscope_status analysis_merge(int64_t first, int64_t second, int64_t *profile);

/* Changes the open profile, and not its file. */
vmscope_status analysis_find_sources(int64_t handle, const char *folder);

/* Writes all or nothing, readable by its owner only. Replaces a profile, but no other file. */
vmscope_status analysis_save(int64_t profile, const char *path);

/* `format` is folded, pprof, callgrind or html, with filters and the options of docs/protocol.md
 * after "?". Writes all or nothing, and replaces any file but a profile. The rows are the files
 * written. */
vmscope_status analysis_export(int64_t profile, const char *format, const char *path,
                               vmscope_rows **rows);

/* One row: name, extension, is_text. VMSCOPE_NOT_FOUND if `name` is empty and `path` suggests no
 * format. */
vmscope_status analysis_export_format(const char *name, const char *path, vmscope_rows **rows);

vmscope_status analysis_close(int64_t profile);

/* `query` is a view's name, with parameters after "?"; any row's `key` is one. */
vmscope_status analysis_view(int64_t profile, const char *query, vmscope_rows **rows);

/* The views there are: name, parameters, help. */
vmscope_status analysis_views(vmscope_rows **rows);

/* The guest stack at an address in the generated code that last lay there, innermost first. */
vmscope_status analysis_stack_at(int64_t profile, int64_t address, vmscope_rows **rows);

/* `rows` as lines of text; docs/protocol.md lists the options. */
vmscope_status analysis_render(const vmscope_rows *rows, const char *options,
                               vmscope_rows **result);
/* What changed from one profile to another. `query` has by, total, same_work and the filters. */
vmscope_status analysis_diff(int64_t old, int64_t new, const char *query, vmscope_rows **rows);

/* The overview as lines of text: a summary, the categories, the hottest functions and code, and
 * each note once. `filters` may have `limit`, and `options` are those of render; with layout=parts
 * the result is the queries of the tables instead. It costs four views. */
vmscope_status analysis_overview(int64_t profile, const char *filters, const char *options,
                                 vmscope_rows **result);

/* One row, with the `query` that opens row `row` (from 0) of `rows`. `how` is open, callers,
 * callees, source, instructions, mixed or histogram, with filters and parameters after "?". The
 * query holds the filters of the row's table and then those, so pass it to analysis_view as it is.
 * VMSCOPE_NOT_FOUND if the row does not open that way. It may cost a few views. */
vmscope_status analysis_row_query(int64_t profile, const vmscope_rows *rows, int64_t row,
                                  const char *how, vmscope_rows **result);

/* The prompt browser. analysis_browse starts at the table of `query`, or with "" at the functions,
 * and puts `filters` on every view that the user names. Each call gives one row: the `text` to
 * print, the `prompt` to show, which is unknown once the user has quit, and the `state` to pass to
 * analysis_browse_step with the next typed line. Nothing else is kept, so nothing needs closing. A
 * mistake in the line is no failure: its message is the text. A step costs a view, or a few. */
vmscope_status analysis_browse(int64_t profile, const char *filters, const char *query,
                               const char *options, vmscope_rows **result);
vmscope_status analysis_browse_step(int64_t profile, const char *state, const char *line,
                                    const char *options, vmscope_rows **result);

#pragma GCC visibility pop
