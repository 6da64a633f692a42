/* Stacks through YJIT's code. A compiled method calls another by a jump, so one machine frame holds
 * any number of them. Each has a control frame, with the place in its caller's code to go on at.
 *
 * YJIT fills one region from its start, in pages whose first half has the blocks that it announces,
 * and whose second half has their exits and stubs. */
#pragma once

#include "vm-plugin/kit/activities.h"

enum {
  YJIT_PAGE = 16 << 10,
  YJIT_HALF = YJIT_PAGE / 2,
  YJIT_PAGES_MOST = 1 << 16,
  STUB_LEAST = 16
};

extern struct yjit {
  uint64_t ruby_start, ruby_end; /* the library that calls it */
  _Atomic uint64_t start, end;   /* of the pages in use */
  _Atomic bool is_unfamiliar;    /* a block was not where it should be */
  /* Until a call has first returned, its control frame points to a stub. For each page, by a stub's
   * offset in it over STUB_LEAST, this has the call's offset from `start`, or 0. */
  uint32_t *_Atomic calls[YJIT_PAGES_MOST];
} yjit;

static inline bool yjit_is_stub(uint64_t address) {
  return address >= yjit.start && address < yjit.end &&
         (address - yjit.start) % YJIT_PAGE >= YJIT_HALF;
}

/* NULL if no call is known in the stub's page. */
static inline uint32_t *yjit_call_of(uint64_t stub) {
  uint32_t *calls = yjit.calls[(stub - yjit.start) / YJIT_PAGE];
  return calls ? &calls[(stub - yjit.start) % YJIT_HALF / STUB_LEAST] : NULL;
}

extern struct activities ruby_activities;

/* For each block as it is announced. */
void yjit_add_block(uint64_t address, uint64_t size);

static inline bool yjit_has_blocks(void) { return yjit.end; }

/* A host's `visit`. It also looks for the collector and the compilers. */
bool ruby_visit(struct walk *walk, bool is_in_library);
