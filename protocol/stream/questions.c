#include "protocol/stream/questions.h"

#include "protocol/base/sandbox.h"
#include "protocol/base/shared_word.h"
#include "protocol/base/socket_path.h"

#include <sys/param.h>
#include <sys/stat.h>

#define PATIENCE SECOND
#define LONGEST_SLEEP (50 * MILLISECOND)

uint64_t questions_namespace(void) {
  struct stat file;
  return stat("/proc/self/ns/pid", &file) == 0 ? file.st_ino : 0;
}

/* Time in which the caller was stopped too, as by Ctrl-Z, does not count against the collector. */
static bool await(struct questions *questions, struct exchange *exchange, uint32_t ticket) {
  uint64_t waited = 0;
  for (uint32_t seen; (seen = exchange->answered) != ticket;) {
    if (exchange->asked != ticket || !questions_are_answered(questions)) return false;
    if (waited >= PATIENCE) {
      exchange->question.kind = 0;
      questions->is_stalled = true;
      shared_word_advance(&questions->bell); /* it may have come and gone just now */
      return false;
    }
    uint32_t answers = questions->answers;
    uint64_t began = clock_now();
    shared_word_wait(&exchange->answered, seen, LONGEST_SLEEP);
    uint64_t slept = clock_now() - began;
    waited = answers == questions->answers ? waited + MIN(slept, LONGEST_SLEEP) : 0;
  }
  return true;
}

static struct outer_pids ask(struct questions *questions, struct question question) {
  const struct outer_pids none = {0};
  if (!questions_are_answered(questions) || questions->is_stalled) return none;
  uint32_t ticket = ++questions->tickets;
  struct exchange *exchange = &questions->entries[ticket % QUESTIONS_MOST];
  question.pid = (uint32_t)getpid();
  exchange->question = question;
  exchange->asked = ticket;
  shared_word_advance(&questions->bell);
  if (!await(questions, exchange, ticket)) return none;
  struct outer_pids answer = exchange->answer;
  return exchange->asked == ticket ? answer : none;
}

struct outer_pids ask_for_pids(struct questions *questions, uint32_t slot) {
  return ask(questions, (struct question){QUESTION_PIDS, .number = slot});
}

bool ask_for_watch(struct questions *questions) {
  struct question question = {QUESTION_WATCH, .number = (uint32_t)gettid(),
                              .inode = questions_namespace()};
  return ask(questions, question).pid;
}

int ask_for_descriptor(struct questions *questions, enum question_kind kind) {
  int ends[2], mark = QUESTION_SOCKET_MARK, descriptor = -1;
  if (sandbox_refuses(SYS_socket)) return -1;
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) return -1;
  struct stat file;
  if (setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark) == 0 &&
      fstat(ends[0], &file) == 0) {
    ask(questions, (struct question){kind, .number = (uint32_t)ends[0], .inode = file.st_ino});
    char byte;
    socket_receive(ends[1], &byte, sizeof byte, &descriptor);
  }
  close(ends[0]);
  close(ends[1]);
  return descriptor;
}
