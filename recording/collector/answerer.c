#include "recording/collector/answerer.h"

#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/socket_path.h"
#include "protocol/launch/requests.h"
#include "recording/collector/deaf_thread.h"
#include "recording/collector/table_answers.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

struct answerer {
  struct arena *arena;
  int descriptor, file_list;
  uint64_t inode; /* of the arena */
  size_t level;   /* which of a process's ids is ours: /proc may be of a namespace further out */
  pthread_t thread;
  sem_t started;
  _Atomic bool must_end;
  _Atomic uint64_t cost;
  struct robust_list_head robust_head;
  struct robust_list robust_entry;
};

/* ---- Finding the process that asks ---- */

struct ring_search {
  uint64_t inode, end; /* of the file, and of the ring in it */
  bool is_found;
};

/* A process that is about to map a later ring has this one mapped too, but not as the end. */
static void check_range(void *context, const struct memory_range *range) {
  struct ring_search *search = context;
  search->is_found |=
      range->inode == search->inode && range->offset + (range->end - range->start) == search->end;
}

/* Many processes can have the caller's pid, each in its own namespace. */
static bool is_caller(const struct answerer *self, pid_t listed, const struct question *question) {
  char path[64];
  if (question->kind == QUESTION_PIDS) {
    struct ring_search search = {self->inode, .end = arena_ring_offset(question->number) +
                                                     self->arena->ring_capacity};
    (void)snprintf(path, sizeof path, "/proc/%d", listed);
    memory_map_each(path, check_range, &search);
    return search.is_found;
  }
  struct stat file;
  (void)snprintf(path, sizeof path, "/proc/%d/fd/%u", listed, question->number);
  return stat(path, &file) == 0 && S_ISSOCK(file.st_mode) && file.st_ino == question->inode;
}

static int is_process(const struct dirent *entry) { return isdigit((unsigned char)*entry->d_name); }

/* From the highest pid down, since the caller has usually just begun. */
static bool find_caller(const struct answerer *self, const struct question *question,
                        struct process_facts *facts) {
  struct dirent **entries = NULL;
  bool is_found = false;
  for (int i = scandir("/proc", &entries, is_process, versionsort); i-- > 0; free(entries[i])) {
    pid_t listed = (pid_t)strtol(entries[i]->d_name, NULL, 10);
    is_found = is_found || (process_facts_read(listed, facts) && facts->depth >= self->level &&
                            facts->ids[facts->depth] == (pid_t)question->pid &&
                            is_caller(self, listed, question));
  }
  free((void *)entries);
  return is_found;
}

/* ---- The answers ---- */

static struct outer_pids pids_of(const struct answerer *self, const struct process_facts *facts) {
  struct process_facts parent = {0};
  if (facts->parent) process_facts_read(facts->parent, &parent);
  return (struct outer_pids){(uint32_t)facts->ids[self->level], (uint32_t)parent.ids[self->level]};
}

static void send_descriptor(pid_t pid, const struct question *question, int descriptor) {
  int process = (int)syscall(SYS_pidfd_open, pid, 0), mark = 0;
  if (process < 0) return;
  int socket = (int)syscall(SYS_pidfd_getfd, process, question->number, 0);
  close(process);
  if (socket < 0) return;
  getsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, &(socklen_t){sizeof mark});
  if (mark == QUESTION_SOCKET_MARK) socket_send(socket, "\n", descriptor);
  close(socket);
}

/* A process of another user is not given what it could not open outside a container. */
static void answer(const struct answerer *self, struct exchange *exchange) {
  struct question question = exchange->question;
  struct process_facts facts;
  if (!find_caller(self, &question, &facts)) return;
  if (question.kind == QUESTION_PIDS)
    exchange->answer = pids_of(self, &facts);
  else if (facts.user == geteuid())
    send_descriptor(facts.ids[self->level], &question,
                    question.kind == QUESTION_ARENA ? self->descriptor : self->file_list);
}

/* ---- The thread ---- */

/* Not a robust pthread_mutex_t, whose list would lie in memory that any process can write to. */
static void show_life(struct answerer *self) {
  _Atomic uint32_t *word = &self->arena->questions.answerer;
  self->robust_entry.next = &self->robust_head.list;
  self->robust_head = (struct robust_list_head){
      {&self->robust_entry}, .futex_offset = (intptr_t)word - (intptr_t)&self->robust_entry};
  if (syscall(SYS_set_robust_list, &self->robust_head, sizeof self->robust_head) == 0)
    *word = (uint32_t)gettid();
}

static void *respond(void *context) {
  struct answerer *self = context;
  struct questions *questions = &self->arena->questions;
  struct table_answers tables = {self->arena, .descriptor = self->descriptor};
  show_life(self);
  sem_post(&self->started);
  for (uint32_t bell = 0; !self->must_end;) {
    syscall(SYS_futex, &questions->bell, FUTEX_WAIT, bell, NULL);
    bell = questions->bell;
    for (size_t i = 0; i < QUESTIONS_MOST; i++) {
      struct exchange *exchange = &questions->entries[i];
      uint32_t ticket = exchange->asked;
      if (ticket == exchange->answered) continue;
      answer(self, exchange);
      questions->answers++;
      exchange->answered = ticket;
      syscall(SYS_futex, &exchange->answered, FUTEX_WAKE, INT32_MAX);
    }
    table_answers_give(&tables);
    questions->is_stalled = false;
    self->cost = clock_read(CLOCK_THREAD_CPUTIME_ID);
  }
  return NULL;
}

struct answerer *answerer_start(struct arena *arena, int descriptor, int file_list) {
  struct stat file;
  struct process_facts own;
  struct answerer *self = NULL;
  if (fstat(descriptor, &file) == 0 && process_facts_read(0, &own)) self = malloc(sizeof *self);
  if (!self) return NULL;
  *self = (struct answerer){arena, descriptor, file_list, file.st_ino, .level = own.depth};
  sem_init(&self->started, false, 0);
  if (start_deaf_thread(&self->thread, respond, self)) {
    free(self);
    return NULL;
  }
  TEMP_FAILURE_RETRY(sem_wait(&self->started));
  return self;
}

uint64_t answerer_cost(const struct answerer *answerer) { return answerer ? answerer->cost : 0; }

void answerer_stop(struct answerer *answerer) {
  if (!answerer) return;
  answerer->must_end = true;
  shared_word_advance(&answerer->arena->questions.bell);
  pthread_join(answerer->thread, NULL);
  free(answerer);
}
