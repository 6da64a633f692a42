/* Who this process is. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/stream/questions.h"

#include <stdint.h>

/* Appends a RECORD_PROCESS. `outer` is zero for a reader in this pid namespace. */
void process_describe(struct buffer *records, struct outer_pids outer);

/* The program's file, as an absolute path if that is known. Safe in the signal handler. */
extern char process_program[];

/* The absolute path of the folder that the recorder was loaded from. */
const char *recorder_folder(void);

/* The address of the program's first instruction, and of the loader's, or 0 for that. */
extern uint64_t process_entry, process_loader_entry;
extern uint64_t process_loaded_at; /* the CPU time of its thread when our code first ran */
