#include "vm-plugin/hosts/luajit/redirect.h"

#include "vm-plugin/kit/host.h"
#include "vm-plugin/kit/patch.h"

#include <sys/mman.h>

/* ---- The table: pairs of a name and a function ---- */

static bool is_entry(const uint64_t *function, uint64_t real) {
  static const char name[] = "jit";
  return *function == real && memory_is_readable(function[-1], sizeof name) &&
         strncmp((const char *)function[-1], name, sizeof name) == 0;
}

/* A program that opens the libraries from a table of its own has an entry too. */
static bool redirect_entries(const struct runtime_library *program, uint64_t real, uint64_t ours) {
  bool is_done = false;
  for (size_t i = 0; i < program->segment_count; i++) {
    const Elf64_Phdr *segment = &program->segments[i];
    /* In a program that can move, the loader must have written the address. */
    bool may_hold = segment->p_flags & PF_W ||
                    (!program->bias && (!(segment->p_flags & PF_X) || !segment->p_offset));
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_R) || !may_hold) continue;
    uint64_t start = program->bias + segment->p_vaddr, end = start + segment->p_filesz;
    const uint64_t *first = (const uint64_t *)((start + sizeof real - 1) & -sizeof real);
    for (const uint64_t *word = first + 1; (uintptr_t)(word + 1) <= end; word++)
      if (is_entry(word, real))
        is_done |= patch_bytes(program, (uintptr_t)word, &ours, sizeof ours);
  }
  return is_done;
}

/* ---- Instructions ---- */

/* An operand reaches only 2 GB, so it leads to a jump in the page before the program. 0 on failure.
 */
static uint64_t make_jump(const struct runtime_library *program, uint64_t target) {
  /* endbr64; jmp [rip], which the address follows */
  static const uint8_t code[] = {0xf3, 0x0f, 0x1e, 0xfa, 0xff, 0x25, 0, 0, 0, 0};
  void *wanted = (void *)((program->start / MEMORY_PAGE - 1) * MEMORY_PAGE);
  void *page =
      mmap(wanted, MEMORY_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return 0;
  memcpy(mempcpy(page, code, sizeof code), &target, sizeof target);
  if (page == wanted && mprotect(page, MEMORY_PAGE, PROT_READ | PROT_EXEC) == 0)
    return (uintptr_t)page;
  munmap(page, MEMORY_PAGE);
  return 0;
}

/* If the operand at `at` is one by which an instruction loads `real`, gives what it counts from. */
static bool loads(uint64_t at, uint64_t real, uint64_t *origin) {
  const uint8_t *code = (const uint8_t *)at;
  int32_t operand;
  memcpy(&operand, code, sizeof operand);
  *origin = at + sizeof operand;
  if (*origin + (uint64_t)operand == real) /* lea REGISTER, [rip + operand] */
    return (code[-3] & 0xfb) == 0x48 && code[-2] == 0x8d && (code[-1] & 0xc7) == 0x05;
  *origin = 0; /* mov REGISTER, operand, in either of its forms */
  return (uint64_t)operand == real &&
         ((code[-1] & 0xf8) == 0xb8 || (code[-2] == 0xc7 && (code[-1] & 0xf8) == 0xc0));
}

static bool redirect_loads(const struct runtime_library *program, uint64_t start, uint64_t end,
                           uint64_t real, uint64_t ours) {
  enum { OPCODE_MAX = 3 };
  static uint64_t jump;
  bool is_done = false;
  for (uint64_t at = start + OPCODE_MAX, origin; at + sizeof(int32_t) <= end; at++) {
    if (!loads(at, real, &origin)) continue;
    if (!jump) jump = make_jump(program, ours);
    int32_t operand = (int32_t)(jump - origin);
    if (jump && origin + (uint64_t)operand == jump)
      is_done |= patch_bytes(program, at, &operand, sizeof operand);
  }
  return is_done;
}

/* Reading all the code of a large program would hold up its start, so there only luaL_openlibs is
 * searched. */
bool redirect_opener(const struct runtime_library *program, uint64_t real, uint64_t ours) {
  enum { SEARCHED_BYTES = 8 << 20 };
  bool is_done = redirect_entries(program, real, ours);
  FOR_SEGMENTS(program, segment, PF_R | PF_X) {
    uint64_t start = program->bias + segment->p_vaddr, end = start + segment->p_filesz;
    uint64_t open_all = (uintptr_t)runtime_symbol("luaL_openlibs");
    if (end - start <= SEARCHED_BYTES ||
        (open_all >= start && open_all < end && runtime_function_bounds(open_all, &start, &end)))
      is_done |= redirect_loads(program, start, end, real, ours);
  }
  return is_done;
}
