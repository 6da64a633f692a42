/* Begins and ends this process's streams, and sends reports to them. Not for the signal handler. */
#ifndef VM_PLUGIN_OUTPUT_OUTPUT_H
#define VM_PLUGIN_OUTPUT_OUTPUT_H

#include "vm-plugin/output/sink.h"

/* Higher floors set these at load time. They are called under LOCK_OUTPUT: the first before a
 * stream's first report, the second to tell a new stream of the code that is alive. */
extern void (*output_list_libraries)(void);
extern void (*output_replay_code)(struct sink *sink);

/* Begins a stream to that arena's collector, if there is one and it has none yet. */
void output_open_shared(enum sink_kind kind);

/* Ends the stream to a client, and lets go of its arena. */
void output_close_attached(void);

/* Begins a stream to this process's history, unless there is one with that window and `afresh` is
 * false. */
vmscope_status output_open_local(uint64_t window, bool afresh);

/* Discards the samples so far in this process's history and, if asked, in the stream to `run`. */
vmscope_status output_clear(bool includes_run);

/* A forked child begins its streams only once it turns out to do more than exec. Until then its
 * reports are only kept. Call output_resume before the first sample. */
void output_after_fork(void);
void output_resume(void);

/* Whether samples can still reach anyone. */
bool output_has_reader(void);

/* False in a child that was forked behind the C library's back: it must leave everything alone. */
bool output_is_ours(void);

/* Under LOCK_OUTPUT. Sends the whole records in `records` to every stream. */
void output_send(const char *records, size_t size);

/* Under LOCK_OUTPUT. Counts a report that could not be made. */
void output_count_lost_record(void);

/* Moves waiting reports and the local ring along, without waiting for anything. Returns whether no
 * report still waits. */
bool output_flush(void);

/* sink_prepare, for every stream that takes samples. */
void output_prepare(void);

/* Passes this process's history, up to date, to `visit`. A record_supplier without a context. */
vmscope_status output_supply_history(void *unused, record_visitor *visit, void *context);

#endif
