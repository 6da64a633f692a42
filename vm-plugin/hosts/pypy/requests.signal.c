#include "vm-plugin/hosts/pypy/requests.h"

#include "protocol/base/hash.h"
#include "vm-plugin/output/sink.h"

enum { REQUEST_BYTES = 512 << 10, REMEMBERED = 16384 };

static struct ring_positions positions;
static _Alignas(uint64_t) char bytes[REQUEST_BYTES];
const struct ring pypy_requests = {&positions, bytes, REQUEST_BYTES};

_Atomic uint64_t pypy_request_salt;

/* What has been asked for lately. One that is put out by another is only asked for again. */
static _Atomic uint64_t asked[REMEMBERED];

static void ask(uint64_t subject, uint64_t occasion, const struct record *request) {
  _Atomic uint64_t *last = &asked[subject % REMEMBERED];
  uint64_t key = hash_word(subject, occasion);
  if (*last != key && ring_write(&pypy_requests, request, request->size, false, 0)) *last = key;
}

uint64_t pypy_request_function(uint64_t number, uint64_t code, uint64_t now) {
  uint64_t id = hash_word(pypy_request_salt, number) | 1;
  struct function_request request = {{sizeof request, REQUEST_FUNCTION, now}, id, number, code};
  ask(id >> 1, hash_word(output_epoch, now / (ANNOUNCEMENT_LIFE / 2)), &request.header);
  return id;
}

void pypy_request_reopen(const struct function_request *request) {
  asked[(request->id >> 1) % REMEMBERED] = 0;
}

void pypy_request_block(const struct block *block, uint64_t now) {
  struct block_request request = {{sizeof request, REQUEST_BLOCK, now}, *block};
  ask(hash_word(0, block->start), block->identity, &request.header);
}
