#include "recording/collector/watch_answers.h"

#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"

#include <stdio.h>
#include <unistd.h>

void watch_explain(struct launches *launches) {
  (void)snprintf(launches->refusal, sizeof launches->refusal, "%s", vmscope_error());
}

static bool is_in_our_tree(pid_t tid) {
  struct process_stat stat = {.parent = tid};
  while (stat.parent > 0 && stat.parent != getpid()) process_stat_read(stat.parent, &stat);
  return stat.parent > 0;
}

struct thread_search {
  thread_watcher *watch;
  void *context;
  pid_t own_tid; /* as the wanted thread sees itself */
  pid_t pid;     /* whose threads are being visited */
  bool is_found;
  vmscope_status status;
};

static void search_process(void *context, pid_t pid);

/* Threads in several namespaces may have the number. Watching a wrong one costs only time. */
static void search_thread(void *context, pid_t tid) {
  struct thread_search *search = context;
  struct process_facts facts;
  if (process_facts_read(tid, &facts) && facts.ids[facts.depth] == search->own_tid) {
    search->is_found = true;
    if (!search->status) search->status = search->watch(search->context, tid);
  }
  process_each_child(search->pid, tid, search_process, search);
}

static void search_process(void *context, pid_t pid) {
  struct thread_search *search = context;
  pid_t parent = search->pid;
  search->pid = pid;
  process_each_thread(pid, search_thread, search);
  search->pid = parent;
}

static vmscope_status watch_caller(const struct question *question, thread_watcher *watch,
                                   void *context) {
  if (!process_ids_are_ours())
    return error_set(VMSCOPE_SYSTEM, "/proc belongs to another pid namespace than vmscope. Mount "
                                     "one for its own, as with unshare --mount-proc");
  pid_t tid = (pid_t)question->number;
  if (question->inode == questions_namespace() && is_in_our_tree(tid)) return watch(context, tid);
  struct thread_search search = {watch, context, .own_tid = tid};
  search_process(&search, getpid());
  return search.is_found ? search.status
                         : error_set(VMSCOPE_NOT_FOUND, "/proc does not show its process");
}

bool watch_answer(struct launches *launches, const struct question *question, thread_watcher *watch,
                  void *context) {
  if (watch_caller(question, watch, context)) {
    watch_explain(launches);
    return false;
  }
  launches->has_watched = true;
  return true;
}
