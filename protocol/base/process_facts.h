/* What /proc says of a process. A `pid` of 0 is this process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PID_NAMESPACES_MOST = 33 };

/* /proc numbers processes as the pid namespace does in which it was mounted. That may lie further
 * out than ours, and then a pid of ours names another process there. */
struct process_facts {
  char state;  /* of its first thread, as ps shows it */
  pid_t group; /* its pid, also if it was asked for by the id of another of its threads */
  pid_t parent;
  /* Its id in the namespace of /proc, and in each further in, down to its own at `depth`. */
  pid_t ids[PID_NAMESPACES_MOST];
  size_t depth;
  uid_t user;         /* effective */
  uid_t all_users[4]; /* real, effective, saved, and for files */
  size_t threads;
  uint32_t filters; /* of seccomp */
};

/* Returns false if there is no such process to be seen. */
bool process_facts_read(pid_t pid, struct process_facts *facts);

/* Whether /proc is there, and numbers processes as we do. */
bool process_ids_are_ours(void);

/* The id that /proc has for a thread of this process; 0 if it has none. */
pid_t process_find_own_thread(pid_t tid);

/* Whether it is there and any of its threads has yet to end. */
bool process_is_alive(pid_t pid);

/* These visit the threads of a process, and the children of one thread: with a `pid` of 0,
 * the calling one. A process that has gone has none. */
typedef void id_visitor(void *context, pid_t id);
void process_each_thread(pid_t pid, id_visitor *visit, void *context);
void process_each_child(pid_t pid, pid_t tid, id_visitor *visit, void *context);

/* Reads the start of a thread's file, such as "comm", and puts a NUL after it. Returns its size. */
size_t process_read_file(pid_t pid, pid_t tid, const char *name, char *text, size_t room);

struct process_stat {
  char state; /* as ps shows it */
  pid_t parent;
  /* It started between these two times on CLOCK_BOOTTIME, which are one clock tick apart. */
  uint64_t started_after, started_before;
};

/* These two allocate nothing. What is missing is 0, and they return false if everything is. `text`
 * is the stat file of a process or thread, and may be cut short anywhere after the state. */
bool process_stat_read(pid_t pid, struct process_stat *stat);
bool process_stat_parse(const char *text, struct process_stat *stat);

struct memory_range {
  uint64_t start, end, offset, inode;
  const char *path; /* empty for none; valid during the visit */
  bool is_executable;
};

typedef void memory_range_visitor(void *context, const struct memory_range *range);

/* Visits each line of the file `maps` in that folder of /proc. Returns whether there were any: a
 * thread that has ended has none. */
bool memory_map_each(const char *folder, memory_range_visitor *visit, void *context);
