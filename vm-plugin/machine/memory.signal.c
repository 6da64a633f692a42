#include "vm-plugin/machine/memory.h"

#include "protocol/base/sandbox.h"

#include <errno.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define LOWEST_ADDRESS UINT64_C(0x10000)
#define ADDRESS_LIMIT (UINT64_C(1) << 47)
/* Further down, a VM that has overflowed its stack may protect a page above the stack pointer. */
#define TRUSTED_STACK (UINT64_C(256) << 10)

void memory_begin(struct memory *memory, const int *pipe) {
  *memory = (struct memory){.pipe = pipe};
}

/* rt_sigprocmask reads the new mask before it looks at `how`, so with a wrong `how` it changes
 * nothing and tells EFAULT from EINVAL. No sandbox forbids it. */
static bool is_word_readable(uint64_t address) {
  int saved_errno = errno;
  syscall(SYS_rt_sigprocmask, -1, address & ~(uint64_t)7, NULL, sizeof(uint64_t));
  bool is_readable = errno == EINVAL;
  errno = saved_errno;
  return is_readable;
}

/* It asks about the bytes that are wanted, since the kernel's read brings them into the cache. */
static bool is_page_readable(uint64_t page, uint64_t wanted) {
  return is_word_readable(wanted / MEMORY_PAGE == page ? wanted : page * MEMORY_PAGE);
}

static bool is_plausible(uint64_t address, size_t size) {
  return address >= LOWEST_ADDRESS && address < ADDRESS_LIMIT && size < ADDRESS_LIMIT - address;
}

bool memory_is_readable(uint64_t address, size_t size) {
  if (!is_plausible(address, size)) return false;
  for (uint64_t page = address / MEMORY_PAGE; page * MEMORY_PAGE < address + size; page++)
    if (!is_page_readable(page, address)) return false;
  return true;
}

void memory_begin_own(struct memory *memory, struct known_stack *known, uint64_t sp, uint64_t end) {
  memory_begin(memory, NULL);
  uint64_t start = sp / MEMORY_PAGE * MEMORY_PAGE;
  end = (end + MEMORY_PAGE - 1) / MEMORY_PAGE * MEMORY_PAGE;
  if (end - start > TRUSTED_STACK) return;
  if (known->end != end) known->start = known->end = end;
  while (known->start > start && is_word_readable(known->start - MEMORY_PAGE))
    known->start -= MEMORY_PAGE;
  if (known->start > start) return;
  memory->stack_start = start;
  memory->stack_size = end - start;
}

bool memory_allows(struct memory *memory, uint64_t address, size_t size) {
  if (memory->pipe || !is_plausible(address, size)) return false;
  for (uint64_t page = address / MEMORY_PAGE; page * MEMORY_PAGE < address + size; page++) {
    if (memory_knows(memory, page)) continue;
    if (!is_page_readable(page, address)) return false;
    uint64_t *set = memory->pages[page % MEMORY_SETS];
    set[1] = set[0];
    set[0] = page + 1;
  }
  return true;
}

static bool copy_through(const int *pipe, uint64_t address, char *value, size_t size) {
  if (!is_plausible(address, size)) return false;
  for (size_t done = 0; done < size;) {
    size_t part = size - done < MEMORY_PAGE ? size - done : MEMORY_PAGE;
    long copied = syscall(SYS_write, pipe[1], address + done, part);
    if (copied <= 0 || syscall(SYS_read, pipe[0], value + done, copied) != copied) return false;
    done += (size_t)copied;
  }
  return true;
}

static bool copy_from_thread(int tid, uint64_t address, void *value, size_t size) {
  if (!is_plausible(address, size)) return false;
  int saved_errno = errno;
  struct iovec to = {value, size}, from = {(void *)address, size};
  long copied = SANDBOX_CALL(process_vm_readv, tid, &to, 1L, &from, 1L, 0L);
  errno = saved_errno;
  return copied == (long)size;
}

bool memory_must_ask(const struct memory *memory, uint64_t address, size_t size) {
  return is_plausible(address, size) && !(memory_knows(memory, address / MEMORY_PAGE) &&
                                          memory_knows(memory, (address + size - 1) / MEMORY_PAGE));
}

bool memory_begin_guessing(struct memory *memory) {
  if (memory->pipe) return true;
  int tid = (int)syscall(SYS_gettid), copy;
  if (copy_from_thread(tid, (uintptr_t)&tid, &copy, sizeof copy)) memory->guesser = tid;
  return memory->guesser;
}

bool memory_read_slowly(struct memory *memory, uint64_t address, void *value, size_t size) {
  if (memory->pipe && copy_through(memory->pipe, address, value, size)) return true;
  if (memory->guesser && copy_from_thread(memory->guesser, address, value, size)) return true;
  if (!memory->guesser && memory_allows(memory, address, size)) {
    memcpy(value, (const void *)address, size);
    return true;
  }
  memset(value, 0, size);
  return false;
}
