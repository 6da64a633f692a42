#include "vm-plugin/hosts/dotnet/visit.h"

#include "protocol/base/hash.h"
#include "vm-plugin/kit/functions.h"

struct activities dotnet_activities;
_Atomic bool dotnet_is_entered;

/* The runtime handles a fault as if the instruction had called it, but stores the address below the
 * red zone. The code alone does not tell: before a method lies a pointer, which may read as a call.
 */
static void notice_fault(struct walk *walk) {
  uint64_t pc = walk->registers.value[REGISTER_PC], sp = walk->registers.value[REGISTER_SP];
  if (walk->is_interrupted ||
      (memory_u64(&walk->memory, sp - sizeof pc) == pc && walk_is_return_address(walk, pc)))
    return;
  walk->is_interrupted = true;
  walk_last_frame(walk)->flags &= ~FRAME_RETURN;
}

/* It has five instructions, and counts a method's calls until the next tier is due. */
static bool is_in_counting_stub(struct memory *memory, uint64_t pc) {
  enum { COUNT_AT = 7, LAST_AT = 18 };
  static const uint8_t starts[] = {0, COUNT_AT, 10, 12, LAST_AT};
  static const uint8_t count[] = {0x66, 0xff, 0x08, 0x74,
                                  0x06, 0xff, 0x25}; /* dec [rax]; jz; jmp */
  uint8_t bytes[sizeof count];
  for (size_t i = 0; i < sizeof starts; i++)
    if (memory_read(memory, pc - starts[i] + COUNT_AT, bytes, sizeof count) &&
        memcmp(bytes, count, sizeof count) == 0)
      return true;
  return false;
}

static void name_counting_stub(struct walk *walk) {
  static struct cache_entry cache;
  if (walk->sample.frame_count != 1 ||
      !is_in_counting_stub(&walk->memory, walk->registers.value[REGISTER_PC]))
    return;
  uint64_t now = walk->sample.header.time, id = hash_word(0, (uintptr_t)&cache) | 1;
  struct cache_key key = cache_key(&cache, id, now);
  if (!cache_get(key)) {
    if (!function_announce((struct record_function){.id = id}, text_of("stub CallCounting"),
                           text_of(""), now))
      return;
    cache_put(key, id);
  }
  *walk_last_frame(walk) = (struct frame){id, .kind = FRAME_GUEST};
  walk->sample.category = CATEGORY_RUNTIME;
}

bool dotnet_visit(struct walk *walk, bool is_in_library) {
  if (is_in_library) activities_apply(&dotnet_activities, walk);
  if (is_in_library || !dotnet_is_entered) return false;
  notice_fault(walk);
  name_counting_stub(walk);
  return false;
}
