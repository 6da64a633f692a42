#include "recording/supervisor/signal_witness.h"

#include "protocol/base/clock.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A supervisor that signals each process of a job in turn may reach us first. */
#define SIGNAL_WAIT (10 * MILLISECOND)

/* Whoever signals vmscope by name must miss the witness, or the command would not be told. */
static void take_own_name(char *last_word) {
  static const char name[] = "signal-witness";
  size_t room = (size_t)(last_word - program_invocation_name) + strlen(last_word);
  prctl(PR_SET_NAME, name);
  memset(program_invocation_name, 0, room);
  memcpy(program_invocation_name, name, room < sizeof name ? room : sizeof name);
}

static _Noreturn void answer_questions(int socket) {
  dup2(socket, STDIN_FILENO);
  closefrom(STDIN_FILENO + 1);
  for (int signal; recv(STDIN_FILENO, &signal, sizeof signal, 0) == sizeof signal;) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    bool saw = sigtimedwait(&set, NULL, &(struct timespec){.tv_nsec = SIGNAL_WAIT}) == signal;
    send(STDIN_FILENO, &saw, sizeof saw, MSG_NOSIGNAL);
  }
  _exit(0);
}

void witness_start(struct witness *witness, char *last_word) {
  int sockets[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) != 0) return;
  pid_t pid = _Fork(); /* without the fork handlers of an outer vmscope */
  if (pid == 0) {
    take_own_name(last_word);
    answer_questions(sockets[1]);
  }
  close(sockets[1]);
  if (pid > 0)
    *witness = (struct witness){pid, sockets[0]};
  else
    close(sockets[0]);
}

bool witness_saw(const struct witness *witness, int signal) {
  bool saw = false;
  if (!witness->pid) return false;
  kill(witness->pid, SIGCONT); /* it may have been stopped with the group, and we continued alone */
  return send(witness->socket, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
         recv(witness->socket, &saw, sizeof saw, 0) > 0 && saw;
}

void witness_stop(struct witness *witness) {
  if (!witness->pid) return;
  close(witness->socket);
  if (waitpid(witness->pid, NULL, WNOHANG) == 0) {
    kill(witness->pid, SIGKILL);
    waitpid(witness->pid, NULL, 0);
  }
  witness->pid = 0;
}
