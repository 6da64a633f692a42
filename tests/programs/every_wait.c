/* Waits of every kind, through the C library and around it. Each must last its full time.
 *
 * The arguments are how many waits, and then any of these words: `handler` gives the program a
 * handler on a signal stack, and `blocked` has it block all signals except while it waits. */
#include "scenario.h"

#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum { THREADS = 4, BRIEF = 100000 /* nanoseconds */, MASK_SIZE = 8, REQUESTS = 512 };
enum {
  LONG = 10 * BRIEF
}; /* for the waits in which only the time shows that they were cut short */
#define TIMEOUT (&(struct timespec){0, BRIEF})

static sigset_t nothing_blocked;
static const sigset_t *mask; /* for the waits that take one */

static _Thread_local int epoll, sockets[2];
static _Thread_local aio_context_t aio;
static _Thread_local struct {
  int descriptor;
  struct io_uring_params layout;
  char *queues;
  struct io_uring_sqe *requests;
} ring;

static long inline_call(long number, long a, long b, long c, long d, long e, long f) {
  register long fourth __asm__("r10") = d, fifth __asm__("r8") = e, sixth __asm__("r9") = f;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                   : "rcx", "r11", "memory");
  return number;
}

/* Each of these returns whether it timed out. */

static bool in_nanosleep(void) { return nanosleep(TIMEOUT, NULL) == 0; }
static bool in_raw_nanosleep(void) { return syscall(SYS_nanosleep, TIMEOUT, NULL) == 0; }
static bool in_select(void) { return select(0, 0, 0, 0, &(struct timeval){0, BRIEF / 1000}) == 0; }
static bool in_poll(void) { return poll(NULL, 0, 1) == 0; }
static bool in_ppoll(void) { return ppoll(NULL, 0, TIMEOUT, mask) == 0; }
static bool in_raw_ppoll(void) { return syscall(SYS_ppoll, 0, 0, TIMEOUT, mask, MASK_SIZE) == 0; }
static bool in_pselect(void) { return pselect(0, 0, 0, 0, TIMEOUT, mask) == 0; }
static bool in_epoll_wait(void) { return epoll_wait(epoll, &(struct epoll_event){0}, 1, 1) == 0; }

static bool in_raw_pselect(void) {
  const void *pair[] = {mask, (void *)MASK_SIZE};
  return syscall(SYS_pselect6, 0, 0, 0, 0, TIMEOUT, pair) == 0;
}

static bool in_raw_epoll_pwait(void) {
  return syscall(SYS_epoll_pwait, epoll, &(struct epoll_event){0}, 1, 1, mask, MASK_SIZE) == 0;
}

static bool in_epoll_pwait2(void) {
  return epoll_pwait2(epoll, &(struct epoll_event){0}, 1, TIMEOUT, mask) == 0;
}

static bool in_inline_epoll_pwait2(void) {
  return inline_call(SYS_epoll_pwait2, epoll, (long)&(struct epoll_event){0}, 1, (long)TIMEOUT,
                     (long)mask, MASK_SIZE) == 0;
}

static bool in_futex(void) {
  return syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, TIMEOUT) < 0 && errno == ETIMEDOUT;
}

static bool in_semaphore(void) {
  sem_t semaphore;
  struct timespec end;
  sem_init(&semaphore, 0, 0);
  clock_gettime(CLOCK_MONOTONIC, &end);
  end.tv_sec += (end.tv_nsec + BRIEF) / 1000000000;
  end.tv_nsec = (end.tv_nsec + BRIEF) % 1000000000;
  return sem_clockwait(&semaphore, CLOCK_MONOTONIC, &end) < 0 && errno == ETIMEDOUT;
}

static bool in_recv(void) { return recv(sockets[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN; }

static bool in_sigtimedwait(void) {
  sigset_t all;
  sigfillset(&all);
  return sigtimedwait(&all, NULL, TIMEOUT) < 0 && errno == EAGAIN;
}

static bool in_aio(void) {
  const void *pair[] = {mask, (void *)MASK_SIZE};
  return syscall(SYS_io_pgetevents, aio, 1, 1, &(struct io_event){0}, TIMEOUT, pair) == 0;
}

static unsigned *in_queues(unsigned offset) { return (unsigned *)(ring.queues + offset); }

static long enter(unsigned to_submit, unsigned to_complete) {
  struct timespec timeout = {0, to_submit ? LONG : BRIEF};
  struct io_uring_getevents_arg more = {(uintptr_t)mask, MASK_SIZE, .ts = (uintptr_t)&timeout};
  return inline_call(SYS_io_uring_enter, ring.descriptor, to_submit, to_complete,
                     IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, (long)&more, sizeof more);
}

/* So many that ticks fall in the call. Only the last can leave a completion. */
static void queue_requests(uint8_t last_flags) {
  for (unsigned i = 0; i < REQUESTS; i++) {
    ring.requests[i] = (struct io_uring_sqe){
        .opcode = IORING_OP_NOP, .flags = i + 1 < REQUESTS ? IOSQE_CQE_SKIP_SUCCESS : last_flags};
    in_queues(ring.layout.sq_off.array)[i] = i;
  }
  *in_queues(ring.layout.sq_off.tail) += REQUESTS;
}

static bool submit_and_wait(unsigned to_complete) {
  double start = wall_seconds();
  return enter(REQUESTS, to_complete) == REQUESTS && wall_seconds() - start >= LONG / 1e9;
}

static bool in_ring(void) { return ring.descriptor < 0 ? in_futex() : enter(0, 1) == -ETIME; }

static bool in_ring_after_submitting(void) {
  if (ring.descriptor < 0) return in_futex();
  queue_requests(IOSQE_CQE_SKIP_SUCCESS);
  return submit_and_wait(1);
}

static bool in_ring_for_two_of_one(void) {
  if (ring.descriptor < 0) return in_futex();
  queue_requests(0);
  bool has_waited = submit_and_wait(2);
  *in_queues(ring.layout.cq_off.head) = *in_queues(ring.layout.cq_off.tail);
  return has_waited;
}

static void open_ring(void) {
  ring.descriptor = (int)syscall(SYS_io_uring_setup, REQUESTS, &ring.layout);
  if (ring.descriptor < 0) return;
  enum { BOTH = PROT_READ | PROT_WRITE, ROOM = 64 * REQUESTS };
  ring.queues = mmap(NULL, ROOM, BOTH, MAP_SHARED, ring.descriptor, IORING_OFF_SQ_RING);
  ring.requests = mmap(NULL, ROOM, BOTH, MAP_SHARED, ring.descriptor, IORING_OFF_SQES);
  EXPECT(ring.queues != MAP_FAILED && ring.requests != MAP_FAILED);
}

static void prepare(void) {
  prctl(PR_SET_TIMERSLACK, 1);
  epoll = epoll_create1(0);
  EXPECT(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0 && syscall(SYS_io_setup, 1, &aio) == 0);
  setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 1}, sizeof(struct timeval));
  open_ring();
}

/* The kinds that cannot wait for less than a millisecond or a tick come less often. */
static const struct kind {
  const char *name;
  bool (*wait)(void);
  int every;
} kinds[] = {
#define KIND(wait, every)                                                                          \
  { #wait, wait, every }
    KIND(in_nanosleep, 1),
    KIND(in_raw_nanosleep, 1),
    KIND(in_select, 1),
    KIND(in_poll, 16),
    KIND(in_ppoll, 1),
    KIND(in_raw_ppoll, 1),
    KIND(in_pselect, 1),
    KIND(in_raw_pselect, 1),
    KIND(in_epoll_wait, 16),
    KIND(in_raw_epoll_pwait, 16),
    KIND(in_epoll_pwait2, 1),
    KIND(in_inline_epoll_pwait2, 1),
    KIND(in_futex, 1),
    KIND(in_semaphore, 1),
    KIND(in_recv, 128),
    KIND(in_sigtimedwait, 1),
    KIND(in_aio, 1),
    KIND(in_ring, 1),
    KIND(in_ring_after_submitting, 1),
    KIND(in_ring_for_two_of_one, 1)};

static void *wait_often(void *count) {
  prepare();
  for (long left = (long)count, turn = 0; left > 0; turn++) {
    for (const struct kind *kind = kinds; kind < kinds + sizeof kinds / sizeof *kinds; kind++) {
      if (turn % kind->every) continue;
      spin(3000);
      double start = wall_seconds();
      bool has_timed_out = kind->wait();
      double lasted = wall_seconds() - start;
      if (!has_timed_out || lasted < BRIEF / 1e9) {
        printf("%s ended after %.0f us, with errno %d\n", kind->name, lasted * 1e6, errno);
        exit(1);
      }
      left--;
    }
  }
  return NULL;
}

static void on_signal(int signal) { (void)signal; }

int main(int count, char **arguments) {
  sigset_t all;
  sigfillset(&all);
  for (int i = 2; i < count; i++) {
    if (strcmp(arguments[i], "handler") == 0)
      sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, 0);
    if (strcmp(arguments[i], "blocked") == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0)
      mask = &nothing_blocked;
  }
  pthread_t threads[THREADS];
  long each = strtol(arguments[1], NULL, 10) / THREADS;
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(wait_often, (void *)each);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
  return 0;
}
