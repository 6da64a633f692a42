/* The functions of the C library that copy a process without its fork handlers. Nothing then opens
 * a lock that another thread held, such as the allocator's, so our threads rest meanwhile. */
#include "vm-plugin/libc/entry/override.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <unistd.h>

struct cloned {
  int (*routine)(void *);
  void *argument;
};

static int begin_clone(void *cloned) {
  recorder()->after_clone(true);
  int status = ((struct cloned *)cloned)->routine(((struct cloned *)cloned)->argument);
  recorder()->end_clone();
  return status;
}

/* The first process of a container is often made this way, and need not call exec. */
EXPORTED int clone(int (*routine)(void *), void *stack, int flags, void *argument, ...) {
  enum { SHARING = CLONE_VM | CLONE_FILES | CLONE_SETTLS | CLONE_VFORK };
  va_list rest;
  va_start(rest, argument);
  pid_t *parent_tid = va_arg(rest, pid_t *);
  void *storage = va_arg(rest, void *);
  pid_t *child_tid = va_arg(rest, pid_t *);
  va_end(rest);
  if (!routine || !(flags & CLONE_NEWPID) || flags & SHARING || !recorder()->before_clone()) {
    bool is_held = !(flags & CLONE_VM) && recorder()->hold_threads();
    int pid = NEXT(clone)(routine, stack, flags, argument, parent_tid, storage, child_tid);
    if (is_held) recorder()->release_threads();
    return pid;
  }
  int pid = NEXT(clone)(begin_clone, stack, flags, &(struct cloned){routine, argument}, parent_tid,
                        storage, child_tid);
  int saved_errno = errno;
  recorder()->after_clone(false);
  errno = saved_errno;
  return pid;
}

EXPORTED pid_t _Fork(void) {
  bool is_held = recorder()->hold_threads();
  pid_t pid = NEXT(_Fork)();
  if (is_held && pid != 0) recorder()->release_threads();
  return pid;
}

/* ---- Through syscall ---- */

__attribute__((used)) static long before_copy(void) { return recorder()->hold_threads(); }

__attribute__((used)) static long after_copy(long result, long is_held) {
  if (is_held) recorder()->release_threads();
  if (result >= 0) return result;
  errno = (int)-result;
  return -1;
}

/* What `syscall` jumps to for clone, clone3 and fork. Not in C: the child may have a new stack, and
 * then returns to the address on top of that. These calls have no sixth argument, so r9 is free. */
__asm__(".pushsection .text\n"
        ".globl cloning_syscall\n"
        ".hidden cloning_syscall\n"
        ".type cloning_syscall, @function\n"
        "cloning_syscall:\n"
        "  .cfi_startproc\n"
        "  .irp register, rdi, rsi, rdx, rcx, r8, r9, r9\n"
        "  push %\\register\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  .endr\n"
        "  call before_copy\n"
        "  mov %rax, %r9\n"
        "  .irp register, r8, r8, r10, rdx, rsi, rdi, rax\n"
        "  pop %\\register\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  .endr\n"
        "  syscall\n"
        "  mov %rax, %rdi\n"
        "  mov %r9, %rsi\n"
        "  test %rax, %rax\n"
        "  jnz after_copy\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".size cloning_syscall, . - cloning_syscall\n"
        ".popsection");
