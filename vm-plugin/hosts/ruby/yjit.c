#include "vm-plugin/hosts/ruby/yjit.h"

#include "vm-plugin/kit/code_map_reader.h"
#include "vm-plugin/kit/host.h"

#include <stdlib.h>

enum { ENTRY_MOST = 128, LOAD_SIZE = 10 /* of `mov REGISTER, ADDRESS` */ };

/* A stub may lie a page ahead of the blocks. */
static void add_pages_up_to(uint64_t address) {
  for (uint64_t page = yjit.end ?: yjit.start; page <= address; page += YJIT_PAGE) {
    yjit.calls[(page - yjit.start) / YJIT_PAGE] = calloc(YJIT_HALF / STUB_LEAST, sizeof(uint32_t));
    yjit.end = page + YJIT_PAGE;
    code_map_queue_load(page + YJIT_HALF, YJIT_HALF, text_of("[JIT] YJIT exits and stubs"), NULL);
  }
}

static void find_calls(uint64_t address, uint64_t size) {
  if (!memory_is_readable(address, size)) return;
  for (const uint8_t *at = (const uint8_t *)address; (uintptr_t)at + LOAD_SIZE <= address + size;
       at++) {
    if (at[0] >> 1 != 0x48 >> 1 || at[1] >> 3 != 0xb8 >> 3) continue;
    uint64_t stub;
    memcpy(&stub, at + 2, sizeof stub);
    if (stub >= yjit.end && stub - address < (uint64_t)2 * YJIT_PAGE) add_pages_up_to(stub);
    uint32_t *call = yjit_is_stub(stub) ? yjit_call_of(stub) : NULL;
    if (call) *call = (uint32_t)((uintptr_t)at - yjit.start);
  }
}

/* Between two blocks may lie the code by which the interpreter enters the second. */
static void name_entry(uint64_t address, uint64_t size) {
  static uint64_t last_end;
  uint64_t page = address - (address - yjit.start) % YJIT_PAGE;
  if (last_end < page) last_end = page;
  if (address > last_end && address - last_end <= ENTRY_MOST)
    code_map_queue_load(last_end, address - last_end, text_of("[JIT] YJIT entry"), NULL);
  if (address + size > last_end) last_end = address + size;
}

void yjit_add_block(uint64_t address, uint64_t size) {
  if (yjit.is_unfamiliar) return;
  if (!yjit.start) yjit.start = address / MEMORY_PAGE * MEMORY_PAGE;
  uint64_t offset = address - yjit.start;
  if (offset / YJIT_PAGE >= YJIT_PAGES_MOST - 2 || offset % YJIT_PAGE + size > YJIT_HALF) {
    yjit.is_unfamiliar = true;
    report_note("yjit",
                "This YJIT lays out its code in a way that vmscope does not know, so stacks "
                "lack the compiled methods that called another.");
    return;
  }
  add_pages_up_to(address);
  find_calls(address, size);
  name_entry(address, size);
}
