/* What /proc tells of the time before a process was watched. One that has gone tells nothing. */
#ifndef RECORDING_OBSERVER_PROC_FILES_H
#define RECORDING_OBSERVER_PROC_FILES_H

#include "recording/observer/address_space.h"

typedef void id_visitor(void *context, pid_t id);

void proc_files_each_thread(pid_t pid, id_visitor *visit, void *context);
void proc_files_each_child(pid_t pid, pid_t tid, id_visitor *visit, void *context);

/* Only those that are executable. */
void proc_files_each_mapping(pid_t pid, void (*visit)(void *context, const struct memory_range *),
                             void *context);

void proc_files_thread_name(pid_t pid, pid_t tid, char *name, size_t size);
void proc_files_command(pid_t pid, struct buffer *command);

#endif
