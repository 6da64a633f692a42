/* A snippet is a copy of the memory around a sampled instruction that lies in no library. It gives
 * a listing to code that nobody announces, and tells whether a name that comes late fits.
 *
 * It never leaves the instruction's own page, which is executable, and cannot be unmapped while the
 * thread is in it. But a VM may keep data in that page too. So a snippet is never stored in a file:
 * the analysis takes from it only the instructions that the sampled one leads to. */
#pragma once

#include "protocol/base/hash.h"
#include "protocol/stream/records.h"

/* All addresses in one block get the same snippet: that block, and one on each side. */
enum { SNIPPET_BLOCK = 256, SNIPPET_MAX_SIZE = 3 * SNIPPET_BLOCK, SNIPPET_PAGE = 4096 };

/* As ANNOUNCEMENT_LIFE, but shorter, since each sample may bring a new one. */
#define SNIPPET_LIFE UINT64_C(2000000000)

/* A RECORD_SNIPPET, with room for the longest. */
struct snippet {
  struct record header;
  uint64_t id, address;
  uint64_t size;
  char bytes[SNIPPET_MAX_SIZE];
};

/* The id of the snippet of a sample's first frame, or 0 if it has none. */
static inline uint64_t snippet_id_of(const struct frame *frame) {
  bool has_one = frame->kind == FRAME_ADDRESS && frame->detail;
  return has_one ? hash_word(frame->detail, frame->value / SNIPPET_BLOCK) | 1 : 0;
}

/* Sets the address and size of the snippet for an instruction. */
static inline void snippet_place(struct snippet *snippet, uint64_t instruction) {
  uint64_t block = instruction / SNIPPET_BLOCK * SNIPPET_BLOCK, end = block + SNIPPET_BLOCK;
  snippet->address = block % SNIPPET_PAGE ? block - SNIPPET_BLOCK : block;
  snippet->size = (end % SNIPPET_PAGE ? end + SNIPPET_BLOCK : end) - snippet->address;
}

/* Completes a snippet that has its bytes, and makes it that of `frame`. */
static inline void snippet_finish(struct snippet *snippet, struct frame *frame, uint64_t time) {
  size_t padding = -snippet->size % 8;
  memset(snippet->bytes + snippet->size, 0, padding);
  frame->detail = (uint32_t)(hash_bytes(snippet->address, snippet->bytes, snippet->size) >> 32) | 1;
  snippet->id = snippet_id_of(frame);
  snippet->header = (struct record){
      (uint32_t)(offsetof(struct snippet, bytes) + snippet->size + padding), RECORD_SNIPPET, time};
}

/* Which snippets have been sent lately. Start from zeros. Threads share one without a lock: the
 * worst outcome is that a snippet is sent twice. */
enum { SENT_SNIPPETS = 2048 };
struct sent_snippets {
  _Atomic uint64_t marks[SENT_SNIPPETS];
};

/* `stream` differs for each stream that begins. */
static inline uint64_t snippet_mark(const struct snippet *snippet, uint64_t stream) {
  return hash_word(hash_word(snippet->id, stream), snippet->header.time / SNIPPET_LIFE);
}

static inline _Atomic uint64_t *snippet_slot(struct sent_snippets *sent,
                                             const struct snippet *snippet) {
  return &sent->marks[hash_word(0, snippet->id) % SENT_SNIPPETS];
}
