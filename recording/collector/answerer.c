#include "recording/collector/answerer.h"

#include "protocol/base/clock.h"
#include "protocol/base/process_facts.h"
#include "protocol/base/sandbox.h"
#include "protocol/base/shared_word.h"
#include "protocol/base/socket_path.h"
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

enum { NEARBY_PIDS = 16 };

struct answerer {
  struct arena *arena;
  int descriptor, file_list;
  uint64_t inode;    /* of the arena */
  size_t level;      /* which of a process's ids is ours: /proc may be of a namespace further out */
  pid_t last_caller; /* as /proc numbers it */
  pthread_t thread, table_thread;
  pthread_mutex_t lock; /* for the next two */
  thread_watcher *watch;
  void *context;
  sem_t started;
  _Atomic bool must_end;
  _Atomic uint64_t cost, table_cost;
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

static bool try_process(struct answerer *self, pid_t listed, const struct question *question,
                        struct process_facts *facts) {
  if (!process_facts_read(listed, facts) || facts->depth < self->level ||
      facts->ids[facts->depth] != (pid_t)question->pid || !is_caller(self, listed, question))
    return false;
  self->last_caller = listed;
  return true;
}

/* The caller is usually the last one again, or has begun soon after it. Only else are all processes
 * of the machine listed, from the highest pid down. */
static bool find_caller(struct answerer *self, const struct question *question,
                        struct process_facts *facts) {
  for (pid_t i = 0; self->last_caller && i < NEARBY_PIDS; i++)
    if (try_process(self, self->last_caller + i, question, facts)) return true;
  struct dirent **entries = NULL;
  bool is_found = false;
  for (int i = scandir("/proc", &entries, is_process, versionsort); i-- > 0; free(entries[i]))
    is_found =
        is_found || try_process(self, (pid_t)strtol(entries[i]->d_name, NULL, 10), question, facts);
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
  int process = (int)SANDBOX_CALL(pidfd_open, pid, 0), mark = 0;
  if (process < 0) return;
  int socket = (int)SANDBOX_CALL(pidfd_getfd, process, question->number, 0);
  close(process);
  if (socket < 0) return;
  getsockopt(socket, SOL_SOCKET, SO_RCVLOWAT, &mark, &(socklen_t){sizeof mark});
  if (mark == QUESTION_SOCKET_MARK) socket_send(socket, "\n", descriptor);
  close(socket);
}

static bool grant_watch(struct answerer *self, const struct question *question) {
  pthread_mutex_lock(&self->lock);
  bool is_granted =
      self->watch && watch_answer(&self->arena->launches, question, self->watch, self->context);
  pthread_mutex_unlock(&self->lock);
  return is_granted;
}

/* A process of another user is not given what it could not open outside a container. */
static struct outer_pids answer(struct answerer *self, struct question question) {
  if (question.kind == QUESTION_WATCH) return (struct outer_pids){grant_watch(self, &question), 0};
  struct process_facts facts;
  if (!question.kind || !find_caller(self, &question, &facts)) return (struct outer_pids){0};
  if (question.kind == QUESTION_PIDS) return pids_of(self, &facts);
  if (facts.user == geteuid())
    send_descriptor(facts.ids[self->level], &question,
                    question.kind == QUESTION_ARENA ? self->descriptor : self->file_list);
  return (struct outer_pids){0};
}

/* ---- The threads ---- */

/* Not a robust pthread_mutex_t, whose list would lie in memory that any process can write to. */
static void show_life(struct answerer *self) {
  _Atomic uint32_t *word = &self->arena->questions.answerer;
  self->robust_entry.next = &self->robust_head.list;
  self->robust_head = (struct robust_list_head){
      {&self->robust_entry}, .futex_offset = (intptr_t)word - (intptr_t)&self->robust_entry};
  if (syscall(SYS_set_robust_list, &self->robust_head, sizeof self->robust_head) == 0)
    *word = (uint32_t)gettid();
}

static void *answer_questions(void *context) {
  struct answerer *self = context;
  struct questions *questions = &self->arena->questions;
  show_life(self);
  sem_post(&self->started);
  for (uint32_t bell; bell = questions->bell, !self->must_end;) {
    questions->is_stalled = false;
    for (size_t i = 0; i < QUESTIONS_MOST; i++) {
      struct exchange *exchange = &questions->entries[i];
      uint32_t ticket = exchange->asked;
      if (ticket == exchange->answered) continue;
      exchange->answer = answer(self, exchange->question);
      questions->answers++;
      exchange->answered = ticket;
      shared_word_wake(&exchange->answered);
    }
    self->cost = clock_read(CLOCK_THREAD_CPUTIME_ID);
    shared_word_wait(&questions->bell, bell, 0);
  }
  return NULL;
}

static void *answer_tables(void *context) {
  struct answerer *self = context;
  struct table_answers tables = {self->arena, .descriptor = self->descriptor};
  for (uint32_t count; count = self->arena->tables.count, !self->must_end;) {
    if (count) table_answers_give(&tables);
    self->table_cost = clock_read(CLOCK_THREAD_CPUTIME_ID);
    shared_word_wait(&self->arena->tables.count, count, 0);
  }
  return NULL;
}

static void end_thread(struct answerer *self, pthread_t thread, _Atomic uint32_t *bell) {
  self->must_end = true;
  shared_word_advance(bell);
  pthread_join(thread, NULL);
}

static vmscope_status start_threads(struct answerer *self) {
  vmscope_status status = start_deaf_thread(&self->table_thread, answer_tables, self);
  if (status) return status;
  status = start_deaf_thread(&self->thread, answer_questions, self);
  if (status) end_thread(self, self->table_thread, &self->arena->tables.count);
  return status;
}

struct answerer *answerer_start(struct arena *arena, int descriptor, int file_list) {
  struct stat file;
  struct process_facts own;
  struct answerer *self = NULL;
  if (fstat(descriptor, &file) == 0 && process_facts_read(0, &own)) self = malloc(sizeof *self);
  if (!self) {
    error_describe("vmscope cannot read /proc/self/status, or has no memory");
    return NULL;
  }
  *self = (struct answerer){arena, descriptor, file_list, file.st_ino, .level = own.depth};
  sem_init(&self->started, false, 0);
  pthread_mutex_init(&self->lock, NULL);
  if (start_threads(self)) {
    free(self);
    return NULL;
  }
  TEMP_FAILURE_RETRY(sem_wait(&self->started));
  return self;
}

void answerer_set_watcher(struct answerer *answerer, thread_watcher *watch, void *context) {
  pthread_mutex_lock(&answerer->lock);
  answerer->watch = watch;
  answerer->context = context;
  pthread_mutex_unlock(&answerer->lock);
}

uint64_t answerer_cost(const struct answerer *answerer) {
  return answerer ? answerer->cost + answerer->table_cost : 0;
}

void answerer_stop(struct answerer *answerer) {
  if (!answerer) return;
  end_thread(answerer, answerer->thread, &answerer->arena->questions.bell);
  end_thread(answerer, answerer->table_thread, &answerer->arena->tables.count);
  free(answerer);
}
