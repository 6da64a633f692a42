#include "vm-plugin/hosts/pypy/requests.h"

enum { CACHED_REQUESTS = 16384 };
enum { ASKED = 1, ASKED_WITH_CODE };

QUEUE(pypy_requests, 1 << 20);

_Atomic uint64_t pypy_request_salt;

/* What has been asked for lately. One that is displaced by another is only asked for again. */
static struct cache_entry asked[CACHED_REQUESTS];

static struct cache_entry *entry_of(uint64_t hash) { return &asked[hash / 2 % CACHED_REQUESTS]; }

/* Hashes one part into `*id`, and appends it to the request if it is a name or a file. */
static bool add_part(struct memory *memory, struct function_request *request,
                     enum function_part part, uint64_t *id) {
  uint64_t field = request->code + field_of_part(part);
  uint64_t address = pypy_object(memory, field);
  struct pypy_string string;
  memory_read(memory, address, &string, sizeof string);
  if (string.type != pypy.string_type || string.length > STRING_MOST) return false;
  char piece[HASHED_PIECE];
  for (size_t done = 0; done < string.length; done += sizeof piece) {
    size_t size = string.length - done < sizeof piece ? string.length - done : sizeof piece;
    if (!memory_read(memory, address + sizeof string + done, piece, size)) return false;
    *id = hash_bytes(*id, piece, size);
    if (part > PART_FILE || done + size > FUNCTION_TEXT_MAX) continue;
    memcpy(request->texts + request->sizes[PART_NAME] + request->sizes[PART_FILE], piece, size);
    request->sizes[part] += (uint32_t)size;
  }
  return pypy_object(memory, field) == address; /* or another thread has collected meanwhile */
}

static uint64_t read_function(struct memory *memory, struct function_request *request) {
  uint64_t id = request->line = memory_u32(memory, request->code + pypy.code_first_line);
  for (enum function_part part = 0; part < PART_COUNT; part++)
    if (field_of_part(part) && !add_part(memory, request, part, &id)) return 0;
  return pypy_code_number(memory, request->code) == request->number ? id | 1 : 0;
}

static void announce(const struct function_request *request) {
  struct text name = {request->texts, request->sizes[PART_NAME]};
  struct text file = {name.data + name.size, request->sizes[PART_FILE]};
  struct record_function own = {.id = request->function, .line = request->line};
  struct record_function alias = {.id = request->id, .line = request->line, .same_as = own.id};
  if (function_announce(own, name, file, request->header.time))
    function_announce(alias, name, file, request->header.time);
}

/* The answer may refer to source that was last reported half an ANNOUNCEMENT_LIFE before, so a
 * function is asked for twice as often as the cache would have it. */
uint64_t request_function(struct memory *memory, struct function_request *request) {
  uint64_t id = hash_word(pypy_request_salt, request->number) | 1, now = request->header.time;
  struct cache_key key = cache_key(entry_of(id), id + now / (ANNOUNCEMENT_LIFE / 2), now);
  if (cache_get(key) >= (request->code ? ASKED_WITH_CODE : ASKED)) return id;
  request->header.kind = REQUEST_FUNCTION;
  request->id = id;
  request->sizes[PART_NAME] = request->sizes[PART_FILE] = 0;
  request->function = request->code ? read_function(memory, request) : 0;
  if (request->function) announce(request);
  size_t size = offsetof(struct function_request, texts) + request->sizes[PART_NAME] +
                request->sizes[PART_FILE];
  if (queue_send(&pypy_requests, &request->header, size))
    cache_put(key, request->code ? ASKED_WITH_CODE : ASKED);
  return id;
}

void request_retry(const struct function_request *request) { cache_forget(entry_of(request->id)); }

void request_block(const struct block *block, uint64_t now) {
  struct cache_key key = cache_key(entry_of(hash_word(0, block->start)), block->identity, now);
  if (cache_get(key)) return;
  struct block_request request = {{.kind = REQUEST_BLOCK, .time = now}, *block};
  if (queue_send(&pypy_requests, &request.header, sizeof request)) cache_put(key, ASKED);
}
