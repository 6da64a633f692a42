/* Under `vmscope run`: works for a moment, then fills its own ring with nonsense. */
#include "protocol/stream/arena.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int main(void) {
  const char *path = getenv(ARENA_VARIABLE);
  int descriptor = path ? open(path, O_RDWR) : -1;
  struct arena *arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  if (arena == MAP_FAILED || ftruncate(descriptor, 0) == 0) return 1;
  while (clock() < CLOCKS_PER_SEC / 2) continue;
  for (size_t slot = 0; slot < arena->slots_used; slot++)
    if (arena->slots[slot].pid == (uint32_t)getpid())
      memset((char *)arena + arena_ring_offset(slot), 0xee, arena->ring_capacity);
  return 0;
}
