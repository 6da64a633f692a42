#include "vm-plugin/stack/debug_frames.h"

#include "protocol/base/clock.h"
#include "protocol/base/hash.h"
#include "protocol/base/shared_word.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/sink.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LONGEST_WAIT (50 * MILLISECOND)

enum { KNOWN_MOST = 512 };

/* In private memory, which is never given back: another thread may be reading it. */
struct table_copy {
  uint64_t size;
  char bytes[];
};

static struct table_copy no_table;

static struct known_library {
  _Atomic uint64_t identity;
  _Atomic uint64_t bias, key;      /* set in this order, once it has been described */
  struct table_copy *_Atomic copy; /* NULL until a collector has answered */
  _Atomic uint64_t patience_ends;
} known[KNOWN_MOST];

/* Returns whether the word now holds `key`. `is_new` tells that it was this call that put it there.
 */
static bool take(_Atomic uint64_t *word, uint64_t key, bool *is_new) {
  uint64_t found = 0;
  *is_new = atomic_compare_exchange_strong(word, &found, key);
  return *is_new || found == key;
}

static struct known_library *known_as(uint64_t identity) {
  for (size_t i = 0; i < KNOWN_MOST; i++) {
    struct known_library *library = &known[(identity + i) % KNOWN_MOST];
    if (take(&library->identity, identity | 1, &(bool){false})) return library;
  }
  return NULL;
}

static const struct sink *sink_with_answerer(void) {
  FOR_OPEN_SINKS(sink)
  if (sink->arena && questions_are_answered(&sink->arena->questions)) return sink;
  return NULL;
}

static void post(const struct sink *sink, struct table_request *request,
                 const struct record_library *record) {
  struct arena *arena = sink->arena;
  uint32_t at = record ? atomic_fetch_add(&arena->tables.records_size, record->header.size) : 0;
  if (!record || (uint64_t)at + record->header.size > TABLE_RECORDS_SIZE) {
    request->state = TABLE_ANSWERED;
    return;
  }
  memcpy(arena->tables.records + at, record, record->header.size);
  request->record = at;
  request->pid = sink->pid;
  request->state = TABLE_ASKED;
  shared_word_advance(&arena->tables.count);
}

/* The request for this library, by any process; NULL if there is no room for one. */
static struct table_request *request_for(const struct sink *sink, struct known_library *library,
                                         uint64_t address, struct library_scratch *scratch) {
  if (!library->key) {
    const struct record_library *record = library_describe(address, scratch);
    if (!record) return NULL;
    library->bias = record->bias;
    library->key =
        hash_bytes(record->checksum, record + 1, record->header.size - sizeof *record) | 1;
  }
  for (size_t i = 0; i < TABLE_REQUESTS; i++) {
    struct table_request *request =
        &sink->arena->tables.entries[(library->key + i) % TABLE_REQUESTS];
    bool is_new;
    if (!take(&request->key, library->key, &is_new)) continue;
    if (is_new) post(sink, request, library_describe(address, scratch));
    return request;
  }
  return NULL;
}

static bool await(struct known_library *library, struct table_request *request) {
  take(&library->patience_ends, clock_now() + LONGEST_WAIT, &(bool){false});
  struct timespec deadline = timespec_of(library->patience_ends);
  uint32_t state;
  while ((state = request->state) != TABLE_ANSWERED && !request->is_late &&
         clock_now() < library->patience_ends)
    syscall(SYS_futex, &request->state, FUTEX_WAIT_BITSET, state, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
  if (state != TABLE_ANSWERED) request->is_late = true;
  return state == TABLE_ANSWERED;
}

/* A copy, since any process can write to the arena, and a client's arena goes away. With an old
 * size of 0, mremap maps the same shared file again, at any length. */
static struct table_copy *copy_table(struct arena *arena, uint64_t offset, uint64_t size) {
  if (!size || size > FRAME_TABLE_MAX_SIZE || offset > ARENA_SIZE) return &no_table;
  long whole = syscall(SYS_mremap, arena, 0L, offset + size, (long)MREMAP_MAYMOVE);
  if (whole == -1) return &no_table;
  long block = memory_is_readable((uint64_t)whole + offset, size)
                   ? syscall(SYS_mmap, NULL, sizeof no_table + size, (long)(PROT_READ | PROT_WRITE),
                             (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L)
                   : -1;
  struct table_copy *copy = block == -1 ? &no_table : (struct table_copy *)block;
  if (block != -1) memcpy(copy->bytes, (const char *)whole + offset, copy->size = size);
  syscall(SYS_munmap, whole, offset + size);
  return copy;
}

/* Returns false if there is no answer yet. */
static bool fetch(const struct sink *sink, struct known_library *library, uint64_t address,
                  struct library_scratch *scratch) {
  struct table_request *request = request_for(sink, library, address, scratch);
  if (request && !await(library, request)) return false;
  struct table_copy *none = NULL,
                    *copy = request ? copy_table(sink->arena, request->offset, request->size)
                                    : &no_table;
  if (!atomic_compare_exchange_strong(&library->copy, &none, copy) && copy->size)
    syscall(SYS_munmap, copy, sizeof *copy + copy->size);
  return true;
}

bool debug_frames_rule(struct walk *walk, const struct library *library, uint64_t address,
                       struct unwind_rule *rule) {
  struct known_library *own = known_as(library->identity);
  const struct sink *sink = own && !own->copy ? sink_with_answerer() : NULL;
  if (sink) {
    bool is_answered = fetch(sink, own, address, &walk->scratch);
    /* Another thread may have announced the libraries of the outer frames meanwhile, as of then. */
    walk->sample.header.time = clock_now();
    if (!is_answered) return false;
  }
  const struct table_copy *copy = own ? own->copy : NULL;
  if (copy)
    *rule = unwind_table_rule_in((struct text){copy->bytes, copy->size}, address - own->bias);
  return true;
}
