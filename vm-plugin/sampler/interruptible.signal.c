#include "vm-plugin/sampler/interruptible.h"

#include "vm-plugin/sampler/handler.h"
#include "vm-plugin/sampler/interruption.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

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

/* The calls with more arguments come first, since a register that a call does not use may hold
 * anything. Only a descriptor, a count or an array of descriptors can be the first argument. */
long interruptible_number(const struct system_call *call) {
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
  char text[2048], path[48] = "/proc/thread-self/fdinfo/";
  size_t end = strlen(path);
  uint32_t descriptor = (uint32_t)call->arguments[RING];
  for (uint32_t rest = descriptor; rest >= 10; rest /= 10) end++;
  do path[end--] = (char)('0' + descriptor % 10);
  while (descriptor /= 10);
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

/* A call that has submitted something returns how much, however its wait has ended. */
bool interruptible_is_unfinished_ring_wait(const struct system_call *call) {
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

/* Nothing shows whether such a call was cut short or has timed out. Both are possible only if this
 * wait times out too. */
long interruptible_finish_ring_wait(const struct system_call *call, bool is_first_kind) {
  const long *argument = call->arguments;
  long result = syscall(SYS_io_uring_enter, argument[RING], 0, argument[TO_COMPLETE],
                        argument[FLAGS], argument[MORE], argument[MORE_SIZE]);
  if (result < 0 && errno == ETIME && !is_first_kind && call->result &&
      has_relative_timeout(argument))
    handler_state.lengthened++;
  return call->result || result >= 0 ? call->result : -errno;
}
