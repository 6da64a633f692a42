/* Places where a signal handler that walks the stack could go wrong. */
#include "scenario.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096 };

/* Generated code that nobody reported, with junk in every register that a walk might follow, and
 * no return. */
static void junk_registers(char **unused) {
  (void)unused;
  static const unsigned char code[] = {
      0x55, 0x53, 0x41, 0x56,                   /* push rbp; push rbx; push r14 */
      0x48, 0x69, 0xef, 0x15, 0x7c, 0x4a, 0x7f, /* loop: imul rbp, rdi, 0x7f4a7c15 */
      0x48, 0x89, 0xeb, 0x49, 0x89, 0xee,       /* mov rbx, rbp; mov r14, rbp */
      0x48, 0xff, 0xcf, 0x75, 0xee,             /* dec rdi; jnz loop */
      0x41, 0x5e, 0x5b, 0x5d,                   /* pop r14; pop rbx; pop rbp */
      0x5a, 0xff, 0xe2};                        /* pop rdx; jmp rdx */
  void *page =
      mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(page != MAP_FAILED);
  memcpy(page, code, sizeof code);
  while (cpu_seconds() < 0.4) ((void (*)(long))page)(10000000);
}

/* A function whose unwind entry trusts a frame pointer that is junk. */
__asm__(".text\n.type lying_function, @function\nlying_function:\n.cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa %rbp, 16\n"
        "1: imul $0x7f4a7c15, %rdi, %rbp\n shl $8, %rbp\n dec %rdi\n jnz 1b\n"
        "pop %rbp\n ret\n.cfi_endproc\n.size lying_function, .-lying_function");
void lying_function(long steps);

static void wrong_unwind_entry(char **unused) {
  (void)unused;
  while (cpu_seconds() < 0.4) lying_function(10000000);
}

static void keeps_errno(char **unused) {
  (void)unused;
  volatile int *error = &errno;
  for (int round = 1; cpu_seconds() < 0.4; round++) {
    *error = round;
    for (int i = 0; i < 1000000; i++) EXPECT(*error == round);
  }
}

/* HotSpot sets this flag for a moment as it starts, to tell an 80386 from an 80486. */
static void checks_alignment(char **unused) {
  (void)unused;
  enum { ALIGNMENT_CHECK = 1 << 18 };
  while (cpu_seconds() < 0.1) {
    __builtin_ia32_writeeflags_u64(__builtin_ia32_readeflags_u64() | ALIGNMENT_CHECK);
    spin(500000);
    unsigned long flags = __builtin_ia32_readeflags_u64();
    __builtin_ia32_writeeflags_u64(flags & ~ALIGNMENT_CHECK);
    EXPECT(flags & ALIGNMENT_CHECK);
  }
}

SEPARATE static int descend(int depth) {
  if (depth == 0) work(0.4);
  volatile int below = depth ? descend(depth - 1) : 0;
  return below + 1;
}

static void deep_recursion(char **unused) {
  (void)unused;
  EXPECT(descend(100000) == 100001);
}

/* Works with only `left` bytes to spare above the guard page at `bottom`. */
SEPARATE static void work_near_guard(char *bottom, size_t left) {
  volatile char *filler =
      __builtin_alloca((size_t)((char *)__builtin_frame_address(0) - bottom) - left);
  filler[0] = 1;
  work(0.2);
}

static void *in_least_thread(void *unused) {
  pthread_attr_t attributes;
  void *bottom;
  size_t size;
  pthread_getattr_np(pthread_self(), &attributes);
  pthread_attr_getstack(&attributes, &bottom, &size);
  work(0.1);
  work_near_guard(bottom, 512);
  return unused;
}

static void least_thread(char **unused) {
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  EXPECT(pthread_create(&thread, &attributes, in_least_thread, unused) == 0);
  pthread_join(thread, NULL);
}

static char *guarded_stack(size_t size) {
  char *memory =
      mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED && mprotect(memory, PAGE, PROT_NONE) == 0);
  return memory + PAGE;
}

static ucontext_t small_context;
static void in_small_context(void) { work_near_guard(small_context.uc_stack.ss_sp, 512); }

static void context_stack(char **unused) {
  (void)unused;
  ucontext_t back;
  cpu_seconds(); /* binds the call now, which takes more stack than there will be */
  getcontext(&small_context);
  small_context.uc_stack = (stack_t){.ss_sp = guarded_stack(PAGE), .ss_size = PAGE};
  small_context.uc_link = &back;
  makecontext(&small_context, in_small_context, 0);
  EXPECT(swapcontext(&back, &small_context) == 0);
}

static void small_signal_stack(char **unused) {
  (void)unused;
  size_t size = getauxval(AT_MINSIGSTKSZ) + 512;
  stack_t stack = {.ss_sp = guarded_stack(size), .ss_size = size}, after;
  EXPECT(sigaltstack(&stack, NULL) == 0);
  work(0.3);
  EXPECT(sigaltstack(NULL, &after) == 0 && after.ss_sp == stack.ss_sp);
}

SEPARATE static void busy_handler(int signal) {
  (void)signal;
  work(0.3);
}

SEPARATE static void inside_a_handler(char **unused) {
  (void)unused;
  signal(SIGUSR1, busy_handler);
  EXPECT(raise(SIGUSR1) == 0);
}

PLAY(SCENARIO(junk_registers), SCENARIO(wrong_unwind_entry), SCENARIO(keeps_errno),
     SCENARIO(deep_recursion), SCENARIO(least_thread), SCENARIO(context_stack),
     SCENARIO(small_signal_stack), SCENARIO(inside_a_handler), SCENARIO(checks_alignment))
