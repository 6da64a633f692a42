/* What a C extension does, for ctypes: it works, calls back, and has a thread of its own. */
#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>

uint64_t divide(uint64_t count);
int call_back(int (*function)(void));
int run_thread(void);
int keeps_errno(void);
int run_generated(uint64_t count);

__attribute__((noinline)) uint64_t divide(uint64_t count) {
  uint64_t value = count;
  for (uint64_t i = 1; i <= count; i++) value += UINT64_MAX / (value | i);
  return value;
}

int call_back(int (*function)(void)) { return function() + 1; }

static void *native_thread(void *unused) {
  struct timespec used = {0};
  while (divide(100000) && used.tv_nsec < 40000000) clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  return unused;
}

int run_thread(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, native_thread, NULL) || pthread_join(thread, NULL);
}

int keeps_errno(void) {
  *(volatile int *)&errno = EDOM;
  return divide(100000) && *(volatile int *)&errno == EDOM;
}

/* Counts down in generated code that has no unwind entry, and junk in the frame pointer. As in
 * a BLAS, that is far down the stack. */
int run_generated(uint64_t count) {
  static const uint8_t code[] = {0x55,             /* push rbp */
                                 0x48, 0x89, 0xfd, /* mov rbp, rdi */
                                 0x48, 0xff, 0xcd, /* dec rbp */
                                 0x75, 0xfb,       /* jnz to the dec */
                                 0x5d, 0xc3};      /* pop rbp; ret */
  uint8_t *page = mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (size_t i = 0; i < sizeof code; i++) page[i] = code[i];
  volatile char room[1 << 20];
  room[0] = 0;
  ((void (*)(uint64_t))page)(count);
  return munmap(page, sizeof code) + room[0];
}
