#include "vm-plugin/sampler/restart.h"

#include "protocol/base/fixed_writer.h"
#include "vm-plugin/machine/machine.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/interruption.h"
#include "vm-plugin/sampler/signal_choice.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

/* ---- Calls that any trigger can end ---- */

/* The system calls that even a timer's or a perf event's signal can end early. Part of the signal
 * handler. There are two kinds:
 *
 * - A wait with a signal mask of its own, such as ppoll, in a thread that otherwise blocks our
 *   signal. The signal has been pending, so the call fails at once, and can simply be made again.
 * - io_uring_enter, which does inside its wait what the kernel has put off until the call's end.
 *
 * A handler is not told a call's number, but these few can be told apart by their arguments. */

enum { RING, TO_SUBMIT, TO_COMPLETE, FLAGS, MORE, MORE_SIZE }; /* io_uring_enter's arguments */
enum { MOST_ENTRIES = 1 << 16, MOST_FLAGS = 1 << 10, REGISTERED_RINGS = 16 };
enum { ENTER_ABSOLUTE_TIME = 1 << 5, ENTER_REGISTERED_ARGUMENT = 1 << 6 }; /* from Linux 6.12 on */
enum { MOST_DESCRIPTORS = 1 << 30 };

static bool is_pointer(long argument) { return memory_is_readable((uint64_t)argument, 8); }

static bool is_anonymous_file(long descriptor) {
  struct statfs system;
  return syscall(SYS_fstatfs, descriptor, &system) == 0 && system.f_type == ANON_INODE_FS_MAGIC;
}

/* A sandbox may kill for io_uring_enter, so it is tried only once all else fits. */
static bool is_ring_wait(const struct system_call *call) {
  const long *argument = call->arguments;
  uint32_t flags = (uint32_t)argument[FLAGS], wanted = (uint32_t)argument[TO_COMPLETE];
  if (call->number >= 0 && call->number != SYS_io_uring_enter) return false;
  if (!(flags & IORING_ENTER_GETEVENTS) || flags >= MOST_FLAGS || !wanted ||
      wanted > MOST_ENTRIES || (uint32_t)argument[TO_SUBMIT] > MOST_ENTRIES)
    return false;
  bool has_right_size = flags & IORING_ENTER_EXT_ARG
                            ? argument[MORE_SIZE] == sizeof(struct io_uring_getevents_arg) ||
                                  flags & ENTER_REGISTERED_ARGUMENT
                            : !argument[MORE] || argument[MORE_SIZE] == KERNEL_SIGSET_SIZE;
  uint32_t registered = flags & IORING_ENTER_REGISTERED_RING;
  return has_right_size &&
         (registered ? (uint32_t)argument[RING] < REGISTERED_RINGS
                     : is_anonymous_file(argument[RING])) &&
         syscall(SYS_io_uring_enter, argument[RING], 0, 0, registered, NULL, 0) == 0;
}

/* pselect6 and io_pgetevents take their mask and its size through one pointer. */
static bool leads_to_mask(long argument) {
  const long *pair = (const long *)argument;
  return memory_is_readable((uint64_t)argument, 2 * sizeof *pair) && is_pointer(pair[0]) &&
         pair[1] == KERNEL_SIGSET_SIZE;
}

/* For a call that is known to be of the first kind: its number, or -1 if it is not to be repeated.

 * The calls with more arguments come first, since a register that a call does not use may hold
 * anything. Only a descriptor, a count or an array of descriptors can be the first argument. */
static long interruptible_number(const struct system_call *call) {
  const long *argument = call->arguments;
  if (call->result != -EINTR) return -1;
  if (call->number >= 0) return call->number;
  if (is_ring_wait(call)) return SYS_io_uring_enter;
  bool begins_with_number = (uint64_t)argument[0] < MOST_DESCRIPTORS && !is_pointer(argument[0]);
  if (begins_with_number && argument[5] == KERNEL_SIGSET_SIZE && is_pointer(argument[4]))
    /* epoll_pwait takes milliseconds, and with none it does not fail. */
    return !argument[3] || is_pointer(argument[3]) ? SYS_epoll_pwait2 : SYS_epoll_pwait;
  bool is_ppoll = argument[4] == KERNEL_SIGSET_SIZE && is_pointer(argument[3]) &&
                  (!argument[2] || is_pointer(argument[2]));
  if (!is_ppoll && leads_to_mask(argument[5])) {
    if (begins_with_number) return SYS_pselect6;
    if ((uint64_t)argument[2] <= INT32_MAX && argument[1] <= argument[2] && is_pointer(argument[3]))
      return SYS_io_pgetevents;
  }
  bool is_suspend = argument[1] == KERNEL_SIGSET_SIZE && is_pointer(argument[0]);
  return is_ppoll == is_suspend ? -1 : is_ppoll ? SYS_ppoll : SYS_rt_sigsuspend;
}

/* A request of the timeout kind ends a wait for more completions than there are. The kernel lists
 * those that the program has yet to take. In doubt the answer is yes. */
static bool has_timeout_fired(const struct system_call *call) {
  static const char mark[] = "res:-62"; /* ETIME */
  if (call->arguments[FLAGS] & IORING_ENTER_REGISTERED_RING) return true;
  char text[2048], path[48] = "";
  struct fixed_writer writer = fixed_writer_over(path, sizeof path - 1);
  fixed_write_string(&writer, "/proc/thread-self/fdinfo/");
  fixed_write_decimal(&writer, (uint32_t)call->arguments[RING]);
  long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  size_t matched = 0, total = 0;
  for (long size; file >= 0 && (size = syscall(SYS_read, file, text, sizeof text)) > 0;)
    for (long i = 0; i < size && mark[matched]; i++, total++)
      matched = text[i] == mark[matched] ? matched + 1 : 0;
  if (file >= 0) syscall(SYS_close, file);
  return !total || !mark[matched];
}

static bool has_completion(const struct system_call *call) {
  struct io_uring_getevents_arg at_once = {.ts = (uintptr_t) & (struct timespec){0}};
  long flags = (call->arguments[FLAGS] & IORING_ENTER_REGISTERED_RING) | IORING_ENTER_GETEVENTS |
               IORING_ENTER_EXT_ARG;
  return syscall(SYS_io_uring_enter, call->arguments[RING], 0, 1, flags, &at_once,
                 sizeof at_once) == 0;
}

/* Whether this is an io_uring_enter that may have ended before what it waited for.
 * A call that has submitted something returns how much, however its wait has ended. */
static bool interruptible_is_unfinished_ring_wait(const struct system_call *call) {
  const long *argument = call->arguments;
  if (call->result == -EINTR) return is_ring_wait(call);
  if (call->result != (uint32_t)argument[TO_SUBMIT] || !is_ring_wait(call)) return false;
  if (!has_completion(call)) return true;
  return (uint32_t)argument[TO_COMPLETE] > 1 && !has_timeout_fired(call);
}

static bool has_relative_timeout(const long *argument) {
  if (!(argument[FLAGS] & IORING_ENTER_EXT_ARG) || argument[FLAGS] & ENTER_ABSOLUTE_TIME)
    return false;
  const struct io_uring_getevents_arg *more = (const void *)argument[MORE];
  return argument[FLAGS] & ENTER_REGISTERED_ARGUMENT || (more && more->ts);
}

/* Waits on, for such a call that has not failed, and returns its result. `is_first_kind` means that
 * it was surely cut short.
 * Nothing shows whether such a call was cut short or has timed out. Both are possible only if this
 * wait times out too. */
static long interruptible_finish_ring_wait(const struct system_call *call, bool is_first_kind) {
  const long *argument = call->arguments;
  long result = syscall(SYS_io_uring_enter, argument[RING], 0, argument[TO_COMPLETE],
                        argument[FLAGS], argument[MORE], argument[MORE_SIZE]);
  if (result < 0 && errno == ETIME && !is_first_kind && call->result &&
      has_relative_timeout(argument))
    handler_state.lengthened++;
  return call->result || result >= 0 ? call->result : -errno;
}

/* ---- Calls that the thread trigger can end ---- */

enum { STACK_MARGIN = 256 };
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

enum trait {
  REPEATS = 1,   /* after EINTR it has done nothing */
  WAITS = 2,     /* all that it does is wait */
  READS = 4,     /* it waits if its descriptor is one that does */
  TAKES_MASK = 8 /* it may let in signals that are otherwise blocked, or waits only for one */
};

static unsigned traits_of(long number) {
  switch (number) {
  // clang-format off
  case SYS_ppoll: case SYS_pselect6: case SYS_epoll_pwait: case SYS_epoll_pwait2: case SYS_pause:
  case SYS_rt_sigsuspend:
    return REPEATS | WAITS | TAKES_MASK;
  case SYS_poll: case SYS_select: case SYS_epoll_wait: case SYS_nanosleep: case SYS_clock_nanosleep:
  case SYS_rt_sigtimedwait: case SYS_futex: case SYS_semop: case SYS_semtimedop: case SYS_msgrcv:
  case SYS_mq_timedreceive:
    return REPEATS | WAITS;
  case SYS_read: case SYS_readv: case SYS_recvfrom: case SYS_recvmsg: case SYS_recvmmsg:
  case SYS_accept: case SYS_accept4:
    return REPEATS | READS;
  case SYS_write: case SYS_writev: case SYS_sendto: case SYS_sendmsg: case SYS_sendmmsg:
  case SYS_connect: case SYS_msgsnd: case SYS_mq_timedsend:
    return REPEATS;
  case SYS_wait4: case SYS_waitid: return WAITS;
  case SYS_rt_sigprocmask: return TAKES_MASK;
  // clang-format on
  default: return 0;
  }
}

bool call_may_unblock(const struct system_call *call) {
  return call->number < 0 || traits_of(call->number) & TAKES_MASK;
}

bool call_sets_mask(const struct system_call *call) {
  const long *argument = call->arguments;
  return call->number == SYS_rt_sigprocmask ||
         (call->number < 0 && call->result == 0 && argument[3] == KERNEL_SIGSET_SIZE &&
          ((int)argument[0] == SIG_UNBLOCK || (int)argument[0] == SIG_SETMASK));
}

static bool is_blocking(long descriptor, struct stat *file) {
  return fstat((int)descriptor, file) == 0 && !(fcntl((int)descriptor, F_GETFL) & O_NONBLOCK);
}

bool call_is_a_wait(const struct system_call *call) {
  struct stat file;
  return traits_of(call->number) & WAITS ||
         (traits_of(call->number) & READS && is_blocking(call->arguments[0], &file) &&
          (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)));
}

static bool is_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGABRT || signal == SIGSYS;
}

static bool is_on_signal_stack(const ucontext_t *context, uint64_t address) {
  return address - (uintptr_t)context->uc_stack.ss_sp < context->uc_stack.ss_size;
}

/* The program's handlers of signals that may come at any time. */
struct handlers {
  bool exist, use_signal_stack, are_due;
};

static struct handlers find_handlers(const ucontext_t *context) {
  struct handlers handlers = {0};
  sigset_t pending;
  sigpending(&pending);
  for (int signal = 1; signal < NSIG; signal++) {
    struct sigaction action;
    if (is_fault(signal) || signal_action(signal, NULL, &action) != 0 ||
        action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN ||
        action.sa_sigaction == handler_on_signal)
      continue;
    handlers.exist = true;
    handlers.use_signal_stack |= (action.sa_flags & SA_ONSTACK) != 0;
    handlers.are_due |= sigismember(&pending, signal) && !sigismember(&context->uc_sigmask, signal);
  }
  return handlers;
}

/* One of the program's handlers is about to run, or has just run. One that ran on the stack that we
 * are on has left no trace. In doubt a call is still made again if that is just as though the
 * signal had come a moment before it, unless that doubt would be there every time. */
static bool may_be_the_programs(const ucontext_t *context, const struct system_call *call,
                                struct handlers handlers) {
  if (!handlers.exist || handlers.are_due || handlers.use_signal_stack) return handlers.exist;
  if (!is_on_signal_stack(context, (uintptr_t)context)) return call_may_unblock(call);
  return machine_handler_returned_here(&context->uc_mcontext);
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
  if (!is_blocking(argument[0], &file) || (is_socket && argument[3] & MSG_DONTWAIT)) return false;
  if (call->number == SYS_read)
    return S_ISCHR(file.st_mode) && major(file.st_rdev) == MEMORY_DEVICES &&
           minor(file.st_rdev) <= LAST_ENDLESS_DEVICE;
  if (call->number != SYS_recvfrom) return !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode);
  int type = 0;
  getsockopt((int)argument[0], SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
  return argument[3] == MSG_WAITALL && type == SOCK_STREAM;
}

/* Whether a call that was not finished here has moved fewer bytes than it may have been asked to.
 */
static bool may_be_short(const struct system_call *call) {
  const long *argument = call->arguments;
  if (call->result <= 0) return false;
  struct stat file;
  switch (call->number) {
  case SYS_sendmsg:
  case SYS_sendmmsg:
  case SYS_vmsplice:
  case SYS_pwritev2: return is_blocking(argument[0], &file);
  case SYS_recvmsg: return argument[2] & MSG_WAITALL;
  case SYS_tee: return call->result < argument[2];
  case SYS_sendfile: return call->result < argument[3];
  case SYS_splice:
  case SYS_copy_file_range: return call->result < argument[4];
  case -1: /* any argument may be the count, or lead to it */
    return is_blocking(argument[0], &file) || call->result < argument[1];
  default: return false;
  }
}

static enum restart how_to_finish(struct handlers handlers) {
  return handlers.exist ? RESTART_ON_OWN_STACK : RESTART_HERE;
}

static enum restart after_signal_in_call(const struct interruption *interruption) {
  ucontext_t *context = interruption->context;
  const struct system_call *call = &interruption->call;
  bool is_counted = interruption->trigger != 0;
  bool has_failed = call->result == -EINTR;
  if (!has_failed && !is_short_transfer(call)) {
    handler_state.shortened += is_counted && may_be_short(call);
    return RESTART_NOTHING;
  }
  bool is_known = (!has_failed || traits_of(call->number) & REPEATS) && is_in_c_library(context);
  struct handlers handlers = find_handlers(context);
  /* poll can fail with EINTR at the very end of its wait, and does not say how much was left. */
  if (is_known && call->number == SYS_poll) return how_to_finish(handlers);
  if (!is_known || may_be_the_programs(context, call, handlers)) {
    handler_state.shortened += is_counted && !handlers.are_due;
    return RESTART_NOTHING;
  }
  if (!has_failed) return how_to_finish(handlers);
  machine_repeat_system_call(&context->uc_mcontext, call->number);
  return RESTART_NOTHING;
}

/* A tick in user mode was in a handler of the program's, which has returned to the call. */
static enum restart after_tick_in_ring(struct interruption *interruption) {
  ucontext_t *context = interruption->context;
  struct system_call *call = &interruption->call;
  struct handlers handlers = find_handlers(context);
  if (interruption->is_from_user || handlers.are_due ||
      (handlers.exist && is_on_signal_stack(context, (uintptr_t)context) &&
       machine_handler_returned_here(&context->uc_mcontext)))
    return RESTART_NOTHING;
  call->number = SYS_io_uring_enter;
  if (call->result != -EINTR) return how_to_finish(handlers);
  machine_repeat_system_call(&context->uc_mcontext, call->number);
  return RESTART_NOTHING;
}

/* A stop, a debugger or io_uring can wake a call that the kernel then makes again by itself, but
 * not once it has run a handler. Where the program has none, the EINTR can only be that. */
static enum restart after_tick(struct interruption *interruption) {
  ucontext_t *context = interruption->context;
  const struct system_call *call = &interruption->call;
  if (interruptible_is_unfinished_ring_wait(call)) return after_tick_in_ring(interruption);
  if (call->result != -EINTR || !(traits_of(call->number) & REPEATS) ||
      find_handlers(context).exist)
    return RESTART_NOTHING;
  return after_signal_in_call(interruption);
}

enum restart restart_prepare(struct interruption *interruption) {
  ucontext_t *context = interruption->context;
  const struct system_call *call = &interruption->call;
  if (!(interruption->trigger & (TRIGGER_TIMER | TRIGGER_PERF)) || handler_state.has_emulated_timer)
    return after_signal_in_call(interruption);
  if (!interruption_was_unblocked(interruption))
    return interruption->trigger == TRIGGER_TIMER ? after_tick(interruption) : RESTART_NOTHING;
  if (call->result >= 0 && interruptible_is_unfinished_ring_wait(call)) {
    interruption->call.number = SYS_io_uring_enter;
    return how_to_finish(find_handlers(context));
  }
  long number = interruptible_number(call);
  if (number >= 0) machine_repeat_system_call(&context->uc_mcontext, number);
  return RESTART_NOTHING;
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

struct finishing {
  struct system_call call;
  bool was_let_in;
  uint64_t mask;
  char *in_use; /* the part of the signal stack that holds our handler's frames */
  size_t in_use_size;
};

static long finish(const struct finishing *finishing) {
  const struct system_call *call = &finishing->call;
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &finishing->mask, NULL, KERNEL_SIGSET_SIZE);
  long result = call->number == SYS_poll ? finish_poll()
                : call->number == SYS_io_uring_enter
                    ? interruptible_finish_ring_wait(call, finishing->was_let_in)
                    : finish_transfer(call);
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){UINT64_MAX}, NULL, KERNEL_SIGSET_SIZE);
  return result;
}

/* Off the signal stack, the kernel takes that to be free, so what we have on it is put by. */
static void finish_on_own_stack(void *argument) {
  struct finishing finishing = *(struct finishing *)argument;
  char *copy = memcpy(alloca(finishing.in_use_size), finishing.in_use, finishing.in_use_size);
  long result = finish(&finishing);
  memcpy(finishing.in_use, copy, finishing.in_use_size);
  memset(copy, 0, finishing.in_use_size); /* it would pass for the frame of the program's handler */
  __asm__ volatile("" : : "r"(copy) : "memory");
  ((struct finishing *)argument)->call.result = result;
}

void restart_finish(const struct interruption *interruption, enum restart how) {
  ucontext_t *context = interruption->context;
  struct finishing finishing = {interruption->call,
                                .was_let_in = interruption_was_unblocked(interruption)};
  memcpy(&finishing.mask, &context->uc_sigmask, KERNEL_SIGSET_SIZE);
  finishing.mask |= signal_mask();
  finishing.in_use = (char *)__builtin_frame_address(0) - 2 * STACK_MARGIN;
  if (finishing.in_use < (char *)context->uc_stack.ss_sp)
    finishing.in_use = context->uc_stack.ss_sp;
  finishing.in_use_size =
      (size_t)((char *)context->uc_stack.ss_sp + context->uc_stack.ss_size - finishing.in_use);
  uint64_t top = machine_free_stack(&context->uc_mcontext);
  size_t room = finishing.in_use_size + 4 * STACK_MARGIN;
  if (how == RESTART_ON_OWN_STACK && is_on_signal_stack(context, (uintptr_t)context) &&
      !is_on_signal_stack(context, top) && memory_is_readable(top - room, room))
    machine_call_on_stack(finish_on_own_stack, &finishing, (void *)top);
  else
    finishing.call.result = finish(&finishing);
  machine_set_result(&context->uc_mcontext, finishing.call.result);
}
