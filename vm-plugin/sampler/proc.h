/* What the sampler thread reads about the other threads in /proc. Only for that thread.
 *
 * It has a descriptor table of its own. The program then cannot close or reuse our
 * descriptors, does not see its own numbered differently, and passes none of ours to a child. Where
 * that is refused, each file is open only while it is read. */
#pragma once

#include "vm-plugin/sampler/thread.h"

void proc_open(bool has_own_descriptors);
void proc_close(void);
void proc_after_fork(void);
bool proc_is_private(void);

/* How many threads there are, ours too; 0 if /proc is not there. */
size_t proc_thread_count(void);
void proc_each_thread(void (*visit)(pid_t tid, void *context), void *context);

/* The letter that ps shows, such as 'R' for runnable; 0 if it cannot be read. */
char proc_state(struct thread *thread);

/* Leaves `name` as it is if that cannot be read. */
void proc_read_name(const struct thread *thread, char name[THREAD_NAME_SIZE]);

/* Not counting the moments in which our own handler blocks it. */
bool proc_blocks_signal(const struct thread *thread, int signal);

/* A setting of the kernel's; 0 if it cannot be read. */
uint64_t proc_read_number(const char *path);

/* The stack pointer and PC of a thread that waits in the kernel, without waking it. */
bool proc_waiting_registers(const struct thread *thread, struct registers *registers);

/* Closes the descriptors kept for a thread. */
void proc_forget(struct thread *thread);
