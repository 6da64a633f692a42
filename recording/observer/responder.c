#include "recording/observer/responder.h"

#include "protocol/base/clock.h"
#include "protocol/base/error.h"
#include "protocol/base/process_facts.h"
#include "protocol/launch/requests.h"
#include "recording/collector/deaf_thread.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define IDLE_WAIT (3600 * SECOND)

struct responder {
  struct requests *requests;
  request_handler *handle;
  void *context;
  pthread_t thread;
  _Atomic bool must_end;
};

void responder_explain(struct requests *requests) {
  (void)snprintf(requests->refusal, sizeof requests->refusal, "%s", vmscope_error());
}

static bool is_in_our_tree(pid_t tid) {
  struct process_stat stat = {.parent = tid};
  while (stat.parent > 0 && stat.parent != getpid()) process_stat_read(stat.parent, &stat);
  return stat.parent > 0;
}

struct thread_search {
  const struct responder *responder;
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
    if (!search->status)
      search->status = search->responder->handle(search->responder->context, tid);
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

static vmscope_status answer(const struct responder *responder, uint64_t request) {
  char self[16] = "";
  if (readlink("/proc/self", self, sizeof self - 1) < 0 || strtol(self, NULL, 10) != getpid())
    return error_set(VMSCOPE_SYSTEM, "/proc belongs to another pid namespace than vmscope. Mount "
                                     "one for its own, as with unshare --mount-proc");
  pid_t tid = (pid_t)(uint32_t)request;
  if (request >> 32 == requests_namespace() && is_in_our_tree(tid))
    return responder->handle(responder->context, tid);
  struct thread_search search = {responder, .own_tid = tid};
  search_process(&search, getpid());
  return search.is_found ? search.status
                         : error_set(VMSCOPE_NOT_FOUND, "/proc does not show its process");
}

static void *respond(void *argument) {
  struct responder *responder = argument;
  struct requests *requests = responder->requests;
  for (uint32_t asked; asked = requests->asked, !responder->must_end;) {
    for (size_t i = 0; i < REQUESTS_OPEN; i++) {
      uint64_t request = requests->open[i];
      if (!request) continue;
      if (answer(responder, request)) {
        responder_explain(requests);
        requests->refused++;
      } else {
        requests->has_granted = true;
      }
      requests->are_answered = true; /* also if the process has given up */
      requests->open[i] = 0;
      shared_word_advance(&requests->answered);
    }
    shared_word_wait(&requests->asked, asked, IDLE_WAIT);
  }
  return NULL;
}

vmscope_status responder_create(struct requests *requests, request_handler *handle, void *context,
                                struct responder **result) {
  struct responder *responder = malloc(sizeof *responder);
  if (!responder) return error_no_memory();
  *responder = (struct responder){requests, handle, .context = context};
  vmscope_status status = start_deaf_thread(&responder->thread, respond, responder);
  requests->are_answered = !status;
  if (status)
    free(responder);
  else
    *result = responder;
  return status;
}

void responder_destroy(struct responder *responder) {
  if (!responder) return;
  struct requests *requests = responder->requests;
  responder->must_end = true;
  shared_word_advance(&requests->asked);
  pthread_join(responder->thread, NULL);
  requests->are_answered = false;
  shared_word_advance(&requests->answered);
  free(responder);
}
