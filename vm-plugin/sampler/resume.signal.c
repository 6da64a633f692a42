#include "vm-plugin/sampler/resume.h"

#include "vm-plugin/sampler/handler.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ROOM_FOR_HANDLERS = 64 << 10, KERNEL_SIGSET_SIZE = 8 };
enum { MEMORY_DEVICES = 1, LAST_ENDLESS_DEVICE = 9 }; /* from /dev/zero to /dev/urandom */

/* Only the C library's code is known well enough to read a call's number from it. */
static bool is_in_c_library(const ucontext_t *context) {
  struct registers registers;
  struct dl_find_object here, library;
  machine_registers(&context->uc_mcontext, &registers);
  return _dl_find_object((void *)registers.value[REGISTER_PC], &here) == 0 &&
         _dl_find_object((void *)(uintptr_t)_dl_find_object, &library) == 0 &&
         here.dlfo_map_start == library.dlfo_map_start;
}

static bool can_be_repeated(long number) {
  // clang-format off
  static const short numbers[] = {
      SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait,
      SYS_epoll_pwait2, SYS_nanosleep, SYS_clock_nanosleep, SYS_pause, SYS_rt_sigsuspend,
      SYS_rt_sigtimedwait, SYS_futex, SYS_semop, SYS_semtimedop, SYS_msgrcv, SYS_msgsnd,
      SYS_mq_timedreceive, SYS_mq_timedsend, SYS_read, SYS_readv, SYS_write, SYS_writev,
      SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_sendto, SYS_sendmsg, SYS_sendmmsg, SYS_accept,
      SYS_accept4, SYS_connect};
  // clang-format on
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
    if (numbers[i] == number) return true;
  return false;
}

static bool is_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

static bool is_on_signal_stack(const ucontext_t *context) {
  return (uintptr_t)context - (uintptr_t)context->uc_stack.ss_sp < context->uc_stack.ss_size;
}

/* One of the program's handlers is about to run, or has just run. One that uses the signal stack
 * leaves no trace, since our frame lies where its frame did. */
static bool may_be_the_programs(const ucontext_t *context) {
  sigset_t pending;
  sigpending(&pending);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (is_fault(signal) || sigaction(signal, NULL, &action) != 0 || action.sa_handler == SIG_DFL ||
        action.sa_handler == SIG_IGN || action.sa_sigaction == handler_on_signal)
      continue;
    if (action.sa_flags & SA_ONSTACK) return true;
    if (sigismember(&pending, signal) && !sigismember(&context->uc_sigmask, signal)) return true;
  }
  return is_on_signal_stack(context) && machine_handler_returned_here(&context->uc_mcontext);
}

/* While we finish a call, the program's handlers run on the stack that we are on. */
static bool has_room_to_finish(const ucontext_t *context) {
  return !is_on_signal_stack(context) || context->uc_stack.ss_size >= ROOM_FOR_HANDLERS;
}

/* Whether the call would have gone on until it had moved every byte. */
static bool is_short_transfer(const struct system_call *call) {
  const long *argument = call->arguments;
  if (call->result <= 0) return false;
  if (call->number == SYS_getrandom) return call->result < argument[1];
  bool is_plain = call->number == SYS_write || call->number == SYS_read;
  bool is_socket = call->number == SYS_sendto || call->number == SYS_recvfrom;
  if (call->number != SYS_writev && (!(is_plain || is_socket) || call->result >= argument[2]))
    return false;
  struct stat file;
  if (fstat((int)argument[0], &file) != 0 || fcntl((int)argument[0], F_GETFL) & O_NONBLOCK ||
      (is_socket && argument[3] & MSG_DONTWAIT))
    return false;
  if (call->number == SYS_read)
    return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES &&
           minor(file.st_rdev) <= LAST_ENDLESS_DEVICE;
  if (call->number != SYS_recvfrom) return !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode);
  int type = 0;
  getsockopt((int)argument[0], SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
  return argument[3] == MSG_WAITALL && type == SOCK_STREAM;
}

bool resume_prepare(ucontext_t *context, const struct system_call *call) {
  if (call->result != -EINTR)
    return is_short_transfer(call) && is_in_c_library(context) && has_room_to_finish(context) &&
           !may_be_the_programs(context);
  bool is_known = can_be_repeated(call->number) && is_in_c_library(context);
  /* poll can fail with EINTR at the very end of its wait, and does not say how much was left. */
  if (is_known && call->number == SYS_poll && has_room_to_finish(context)) return true;
  if (may_be_the_programs(context)) return false;
  if (is_known)
    machine_repeat_system_call(&context->uc_mcontext, call->number);
  else
    handler_state.interrupted++;
  return false;
}

static long transfer(const struct system_call *call, char *bytes, size_t size) {
  const long *argument = call->arguments;
  if (call->number == SYS_getrandom) return syscall(SYS_getrandom, bytes, size, argument[2]);
  if (call->number == SYS_read || call->number == SYS_recvfrom)
    return syscall(call->number, argument[0], bytes, size, argument[3], NULL, NULL);
  /* The first part was sent, so a peer that has left must not raise SIGPIPE in this call. */
  long flags = (call->number == SYS_sendto ? argument[3] : 0) | MSG_NOSIGNAL;
  long sent = syscall(SYS_sendto, argument[0], bytes, size, flags, NULL, 0);
  return sent < 0 && errno == ENOTSOCK ? syscall(SYS_write, argument[0], bytes, size) : sent;
}

static long finish_transfer(const struct system_call *call) {
  const long *buffer = call->arguments + (call->number != SYS_getrandom);
  struct iovec only = {(void *)buffer[0], (size_t)buffer[1]};
  const struct iovec *parts = call->number == SYS_writev ? only.iov_base : &only;
  size_t count = call->number == SYS_writev ? only.iov_len : 1;
  size_t total = (size_t)call->result, skip = total;
  for (size_t i = 0; i < count; i++) {
    if (skip >= parts[i].iov_len) {
      skip -= parts[i].iov_len;
      continue;
    }
    size_t size = parts[i].iov_len - skip;
    long moved = transfer(call, (char *)parts[i].iov_base + skip, size);
    if (moved > 0) total += (size_t)moved;
    if (moved != (long)size) break;
    skip = 0;
  }
  return (long)total;
}

/* The kernel keeps the deadline of an interrupted poll until a handler returns. If it was the
 * program's handler that interrupted it, the deadline is gone and this gives EINTR at once. */
static long finish_poll(void) {
  long result = syscall(SYS_restart_syscall);
  return result < 0 ? -errno : result;
}

void resume_finish(ucontext_t *context, const struct system_call *call, int our_signal) {
  sigset_t mask;
  sigemptyset(&mask);
  memcpy(&mask, &context->uc_sigmask, KERNEL_SIGSET_SIZE);
  sigaddset(&mask, our_signal);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, KERNEL_SIGSET_SIZE);
  machine_set_result(&context->uc_mcontext,
                     call->number == SYS_poll ? finish_poll() : finish_transfer(call));
}
