/* What /proc says about the process whose code maps are read, which may be in other namespaces. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct writer_process {
  char folder[32];      /* in /proc */
  char root[40];        /* to put before its absolute paths */
  pid_t pid, inner_pid; /* as we see it, and as it sees itself */
  pid_t inner_parent;   /* 0 if that is not known */
  uid_t first_user;     /* when it was opened */
  /* When it started, or last called exec if that is known. `born` is on CLOCK_MONOTONIC, and may be
   * a little early. */
  struct process_stat stat;
  uint64_t born;
};

/* `pid` is 0 for the caller. */
void writer_process_open(struct writer_process *process, pid_t pid);

/* Whether a file belongs to a user that the process has, or had at writer_process_open. */
bool writer_process_owns(const struct writer_process *process, const struct stat *file);

/* Calls `visit` with a path to each jitdump that it has mapped, and with its own name for it. */
void writer_process_each_dump(const struct writer_process *process,
                              void (*visit)(void *context, const char *path, const char *name),
                              void *context);

/* A file's time as CLOCK_MONOTONIC: no later than now, and up to FILE_TIME_LAG too early. */
uint64_t file_time(struct timespec time);
#define FILE_TIME_LAG (20 * MILLISECOND)
