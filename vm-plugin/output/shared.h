/* This process's side of the arenas that collectors read: that of `vmscope run`, for SINK_SHARED,
 * and that of a client who has attached, for SINK_ATTACHED. No descriptor is held for either. */
#pragma once

#include "vm-plugin/output/sink.h"

#include <sys/types.h>

/* Maps the arena that the environment names, if it does. */
void shared_join_run(void);

/* Its arena or NULL, without a system call, and whether or not the collector is still there. */
struct arena *shared_joined_run(void);

/* Maps a client's arena, when there is none or the last was released. */
vmscope_status shared_join_client(int descriptor);

/* The arena, or NULL if there is none or its collector has finished or died. The memory stays
 * readable for the life of the process. */
struct arena *shared_arena_of(enum sink_kind kind);
static inline const struct arena *shared_arena(void) { return shared_arena_of(SINK_SHARED); }

/* Claims a slot and sets the sink's ring and totals. `outer` is for process_describe. */
bool shared_claim(enum sink_kind kind, struct outer_pids *outer);

/* Returns a descriptor of the arena of `run` that stays open across exec, where shared_join_run
 * finds it and closes it; or -1. It may run between vfork and exec. */
int shared_hand_over(void);

/* The first of the numbers that such a descriptor can have, or -1 if none is needed. */
int shared_first_handover_place(void);

/* Whether it is open, and no arena's. */
bool shared_is_foreign_descriptor(int descriptor);

/* Opens the list of temporary_file.h for appending, or returns -1. `pid` receives this process's
 * as `run` knows it, or 0. */
int shared_open_file_list(pid_t *pid);

/* Leaves a note for `run` to show, if this process has no stream to carry it. */
void shared_leave_note(const char *text);

/* Gives back the memory of a client's arena, whose sink is closed. */
void shared_release_client(void);

/* In a forked child: lets go of the parent's rings. */
void shared_after_fork(bool was_ours);

/* This process's part of the collectors' CPU time since the last call. */
uint64_t shared_take_collector_cost(void);
