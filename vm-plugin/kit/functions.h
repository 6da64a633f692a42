/* Names guest functions from the signal handler. All of this is safe there, and also outside it.
 *
 * A sample refers to a function by an id, and every stream must have been told what that id is in
 * the last ANNOUNCEMENT_LIFE. Reading a name out of a VM is slow, so a host keeps a cache of what
 * it has announced: a static array of `struct cache_entry`, in which it picks an entry by the
 * address or number of the VM's object.
 *
 *   struct cache_key key = cache_key(&cache[hash_word(0, object) % SIZE], fingerprint, now);
 *   uint64_t id = cache_get(key);
 *   if (id) return id;
 *   id = ...a hash of what the function is, never 0...;
 *   if (function_announce((struct record_function){.id = id}, name, file, now)) cache_put(key, id);
 *
 * An entry expires by itself, and when a stream begins. Make the key before announcing, so that a
 * stream that begins in between is told next time. A hit costs three loads.
 *
 * What is too slow to read in the handler is asked for through kit/queue.h in place of
 * function_announce, with the same cache. That also serves for generated code. */
#pragma once

#include "protocol/base/hash.h"
#include "vm-plugin/output/sink.h"

enum { FUNCTION_TEXT_MAX = 1024 };

/* Tells every stream of a function as of `now`, and returns false if there was no room. It fills in
 * the header. `file` is empty for a built-in; it and `name` are cut to FUNCTION_TEXT_MAX bytes. */
bool function_announce(struct record_function function, struct text name, struct text file,
                       uint64_t now);

/* The same for the name of a function in a library. */
bool symbol_announce(struct record_symbol symbol, struct text name, uint64_t now);

/* Changes whenever a stream begins, which knows nothing of what was announced before. */
static inline uint32_t stream_generation(void) { return output_epoch; }

/* Start from zeros. cache_put and cache_get share it without a lock or any order: `check` covers
 * the other two, so an entry that is half written is a miss. */
struct cache_entry {
  _Atomic uint64_t check, value, time;
};

struct cache_key {
  struct cache_entry *entry;
  uint64_t hash, now;
};

/* `fingerprint` tells the object from all others that have had, or may have, the same entry. */
static inline struct cache_key cache_key(struct cache_entry *entry, uint64_t fingerprint,
                                         uint64_t now) {
  return (struct cache_key){entry, hash_word(hash_word(0, fingerprint), stream_generation()), now};
}

/* The value that was put under this key, or 0. */
static inline uint64_t cache_get(struct cache_key key) {
  uint64_t value = atomic_load_explicit(&key.entry->value, memory_order_relaxed);
  uint64_t time = atomic_load_explicit(&key.entry->time, memory_order_relaxed);
  uint64_t check = atomic_load_explicit(&key.entry->check, memory_order_relaxed);
  return check == (key.hash ^ value) + time && key.now < time + ANNOUNCEMENT_LIFE ? value : 0;
}

static inline void cache_put(struct cache_key key, uint64_t value) {
  atomic_store_explicit(&key.entry->value, value, memory_order_relaxed);
  atomic_store_explicit(&key.entry->time, key.now, memory_order_relaxed);
  atomic_store_explicit(&key.entry->check, (key.hash ^ value) + key.now, memory_order_relaxed);
}

/* Makes the next cache_get miss. It does not write to a page that was never used. */
static inline void cache_forget(struct cache_entry *entry) {
  if (entry->check) entry->check = 0;
}
