/* Large transfers of every kind, through the C library and around it. Prints how many came back
 * short. The arguments are how many, and `handler` to have one on a signal stack. */
#include "scenario.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { SIZE = 512 << 10 }; /* more than a pipe or a socket holds */

static char block[SIZE];
static struct iovec halves[] = {{block, SIZE / 2}, {block + SIZE / 2, SIZE / 2}};
static int pipe_ends[2], sockets[2], source, target, noise;

static long by_write(void) { return write(pipe_ends[1], block, SIZE); }
static long by_raw_write(void) { return syscall(SYS_write, pipe_ends[1], block, SIZE); }
static long by_writev(void) { return writev(sockets[0], halves, 2); }
static long by_send(void) { return send(sockets[0], block, SIZE, 0); }
static long by_sendfile(void) { return sendfile(sockets[0], source, &(off_t){0}, SIZE); }
static long by_getrandom(void) { return 4 * getrandom(block, SIZE / 4, 0); }
static long by_reading_noise(void) { return 4 * read(noise, block, SIZE / 4); }

static long by_sendmsg(void) {
  return sendmsg(sockets[0], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, 0);
}

static long by_sendfile_to_file(void) {
  lseek(target, 0, SEEK_SET);
  return sendfile(target, source, &(off_t){0}, SIZE);
}

static long by_copy_file_range(void) {
  return copy_file_range(source, &(off_t){0}, target, &(off_t){0}, SIZE, 0);
}

static long (*const kinds[])(void) = {by_write,          by_raw_write, by_writev,
                                      by_send,           by_sendfile,  by_getrandom,
                                      by_reading_noise,  by_sendmsg,   by_sendfile_to_file,
                                      by_copy_file_range};

static void *drain(void *descriptor) {
  char bytes[1 << 16];
  while (read(*(int *)descriptor, bytes, sizeof bytes) > 0) {
  }
  return NULL;
}

static void on_signal(int signal) { (void)signal; }

int main(int count, char **arguments) {
  if (count > 2)
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  source = memfd_create("source", 0);
  target = memfd_create("target", 0);
  noise = open("/dev/urandom", O_RDONLY);
  EXPECT(pipe(pipe_ends) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
  EXPECT(write(source, block, SIZE) == SIZE);
  start_thread(drain, &pipe_ends[0]);
  start_thread(drain, &sockets[1]);
  long short_ones = 0;
  for (long left = strtol(arguments[1], NULL, 10); left > 0; left--) {
    spin(10000);
    short_ones += kinds[left % (sizeof kinds / sizeof *kinds)]() != SIZE;
  }
  printf("%ld\n", short_ones);
  return 0;
}
