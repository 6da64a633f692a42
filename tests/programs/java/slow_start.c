/* A library whose constructor runs for long enough that the sampler thread sees what was loaded
 * with it, and then forks. All that time it holds the loader's lock. */
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((constructor)) static void on_load(void) {
  for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;) {
  }
  if (fork() == 0) _exit(0);
  wait(NULL);
}
