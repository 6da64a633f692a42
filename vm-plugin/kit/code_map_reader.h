/* Code that a VM announces in one of the standard ways: a jitdump, a perf map or Intel's JIT API.
 *
 * While sampling is on, the recorder follows this process's jitdumps and perf map by itself, and
 * reports their code. So most hosts need nothing from here; a dialect (code_maps/dialect.h) says
 * what the names in those files mean. None of this is for the signal handler. */
#pragma once

#include "protocol/code_maps/ijit_format.h"
#include "protocol/code_maps/jitdump_format.h"
#include "protocol/code_maps/load.h"

/* For a host's `preload`: the VM is going to write a jitdump or its perf map at `path`, only
 * because we asked it to. The file is read even while sampling is off, and what has been read is
 * freed. */
void code_map_expect_temporary(const char *path);

/* For a host's `preload`: `amend` may improve on each load, under LOCK_UPKEEP. What it gives the
 * load must last until its next call. */
void code_map_set_amender(void (*amend)(struct load *load));

/* For a host's `preload`: the note for a process that has run for a while and announced no code,
 * and the one, or NULL, for when it has announced only the VM's own. The texts must last. */
void code_map_note_silence(const char *without_code, const char *without_functions);

/* For a host that is handed such announcements directly. Reports one, with its functions and their
 * source, and returns the id of its code. It must have its time and bytes. Under LOCK_HOSTS. */
uint64_t code_map_report_load(const struct load *load);

/* For a host that takes announcements from a VM on their way to a file. This is for its `preload`,
 * or for before the VM starts. The queue is then read even while sampling is off. */
void code_map_expect_queue(void);

/* Has the code reported from the next upkeep on, as of now, so that the VM does not wait. `bytes`
 * may be NULL: they are then copied at that time. Any thread may call it, without LOCK_HOSTS. */
void code_map_queue_load(uint64_t address, uint64_t size, struct text name, const void *bytes);
