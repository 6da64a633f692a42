#include "vm-plugin/hosts/pypy/requests.h"

#include "vm-plugin/kit/functions.h"

enum { CACHED_REQUESTS = 16384 };

QUEUE(pypy_requests, 512 << 10);

_Atomic uint64_t pypy_request_salt;

/* What has been asked for lately. One that is displaced by another is only asked for again. */
static struct cache_entry asked[CACHED_REQUESTS];

static struct cache_entry *entry_of(uint64_t hash) { return &asked[hash / 2 % CACHED_REQUESTS]; }

/* The answer may refer to source that was last reported half an ANNOUNCEMENT_LIFE before, so a
 * function is asked for twice as often as the cache would have it. */
uint64_t pypy_request_function(uint64_t number, uint64_t code, uint64_t now) {
  uint64_t id = hash_word(pypy_request_salt, number) | 1;
  struct cache_key key = cache_key(entry_of(id), id + now / (ANNOUNCEMENT_LIFE / 2), now);
  if (cache_get(key)) return id;
  struct function_request request = {{.kind = REQUEST_FUNCTION, .time = now}, id, number, code};
  if (queue_send(&pypy_requests, &request.header, sizeof request)) cache_put(key, true);
  return id;
}

void pypy_request_retry(const struct function_request *request) {
  cache_forget(entry_of(request->id));
}

void pypy_request_block(const struct block *block, uint64_t now) {
  struct cache_key key = cache_key(entry_of(hash_word(0, block->start)), block->identity, now);
  if (cache_get(key)) return;
  struct block_request request = {{.kind = REQUEST_BLOCK, .time = now}, *block};
  if (queue_send(&pypy_requests, &request.header, sizeof request)) cache_put(key, true);
}
