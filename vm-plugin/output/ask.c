#include "vm-plugin/output/ask.h"

#include "protocol/base/clock.h"
#include "protocol/base/socket_path.h"
#include "protocol/launch/requests.h"

#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#define PATIENCE (2 * SECOND)

static struct outer_pids ask(struct arena *arena, struct question question) {
  struct questions *questions = &arena->questions;
  if (!(questions->answerer & FUTEX_TID_MASK)) return (struct outer_pids){0};
  uint32_t ticket = ++questions->tickets;
  struct exchange *exchange = &questions->entries[ticket % QUESTIONS_MOST];
  question.pid = (uint32_t)getpid();
  exchange->question = question;
  exchange->answer = (struct outer_pids){0};
  exchange->asked = ticket;
  uint64_t end = questions->is_stalled ? 0 : clock_now() + PATIENCE;
  uint32_t answers = questions->answers;
  shared_word_advance(&questions->bell);
  for (uint32_t seen; (seen = exchange->answered) != ticket && exchange->asked == ticket;) {
    uint64_t now = clock_now();
    if (answers != questions->answers) end = now + PATIENCE; /* it is only busy */
    answers = questions->answers;
    if (now >= end) break;
    shared_word_wait(&exchange->answered, seen, end - now);
  }
  if (exchange->answered != ticket && end) questions->is_stalled = true;
  struct outer_pids answer = exchange->answer;
  return exchange->answered == ticket && exchange->asked == ticket ? answer
                                                                   : (struct outer_pids){0};
}

struct outer_pids ask_for_pids(struct arena *arena, uint32_t slot) {
  return ask(arena, (struct question){QUESTION_PIDS, .number = slot});
}

int ask_for_descriptor(struct arena *arena, enum question_kind kind) {
  int ends[2], mark = QUESTION_SOCKET_MARK, descriptor = -1;
  if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) != 0) return -1;
  struct stat file;
  if (setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof mark) == 0 &&
      fstat(ends[0], &file) == 0) {
    ask(arena, (struct question){kind, .number = (uint32_t)ends[0], .inode = file.st_ino});
    char byte;
    socket_receive(ends[1], &byte, sizeof byte, &descriptor);
  }
  close(ends[0]);
  close(ends[1]);
  return descriptor;
}
