/* Begins and ends this process's streams of records, and sends reports to them. A report is any
 * record but a sample: of code, a function, a library, a note.
 *
 * A stream goes to `vmscope run` or to an attached client (shared.h), or stays in this process
 * (local.h). It stands alone, so beginning one sends it all living code and retained reports.
 * Nothing here waits for a reader: a report that finds no room is queued until output_flush.
 *
 * Any thread may call these, but not the signal handler, which has sink.h. They take LOCK_OUTPUT
 * unless they say that they need it. */
#pragma once

#include "vm-plugin/output/local.h"

/* Higher floors set these at load time. They are called under LOCK_OUTPUT: the first before a
 * stream's first report, the second to tell a new stream of the code that is alive. */
extern void (*output_list_libraries)(void);
extern void (*output_replay_code)(record_sender *send, void *stream);

/* Begins a stream to that arena's collector, if there is one and it has none yet. */
void output_open_shared(enum sink_kind kind);

/* Ends the stream to a client, and lets go of its arena. */
void output_close_attached(void);

/* Begins that local stream, or begins it again with no samples. It keeps the last `window`
 * nanoseconds, or with 0 all. */
vmscope_status output_open_local(struct local_stream *stream, uint64_t window);

/* Discards the samples so far in the stream to `vmscope run`. */
void output_clear_run(void);

/* A forked child begins its streams only once it turns out to do more than exec. Until then its
 * reports are only kept. Call output_open_deferred before the first sample. `was_ours` is what
 * output_is_ours said in the parent. */
void output_after_fork(bool was_ours);
void output_open_deferred(void);

/* Tells each collector to which the stream is still deferred of CPU time that it would not hear of.
 * Takes no lock. */
void output_count_streamless(uint64_t cpu);

/* Whether samples can still reach anyone. */
bool output_has_reader(void);

/* False in a child that was forked behind the C library's back, and under a seccomp filter that
 * keeps us out. Such a process must leave everything alone. */
bool output_is_ours(void);

/* The same, after finding out about seccomp filters. Only what starts a thread of ours asks this,
 * so a program that merely loads the recorder is never tried. */
bool output_may_begin(void);

/* Whether this is a child of vfork. */
bool output_is_in_parents_memory(void);

/* Under LOCK_OUTPUT. Sends the whole records in `records` to every stream. */
void output_send(const char *records, size_t size);

/* Under LOCK_OUTPUT. Counts a report that could not be made. */
void output_count_lost_record(void);

/* Moves waiting reports and the local ring along, without waiting for anything. Returns whether no
 * report still waits. */
bool output_flush(void);

/* At exit: the reports that still wait for another process are lost, and the profile says so. */
void output_give_up(void);

/* sink_prepare, for every stream that takes samples. */
void output_prepare(void);
