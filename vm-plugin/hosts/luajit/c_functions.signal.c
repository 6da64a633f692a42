#include "vm-plugin/hosts/luajit/c_functions.h"

#include "vm-plugin/kit/functions.h"

enum { CACHED_C_FUNCTIONS = 1024 };

QUEUE(c_function_requests, 1 << 16);
_Atomic bool c_functions_are_wanted;

static struct cache_entry c_function_cache[CACHED_C_FUNCTIONS];

static void request_name(struct walk *walk, uint64_t global, uint64_t address, uint64_t key) {
  struct memory *memory = &walk->memory;
  uint64_t now = walk->sample.header.time, hash = hash_word(0, address);
  /* Its first bytes tell it from a function of a library that was unloaded. */
  struct cache_key cached = cache_key(&c_function_cache[hash % CACHED_C_FUNCTIONS],
                                      hash_word(hash, memory_u64(memory, address)), now);
  if (cache_get(cached)) return;
  struct c_function_request request = {
      {.time = now}, address, value_object(vm_value(memory, global + layout.registry)), ""};
  struct text field = string_text(memory, value_object(key));
  if (field.size < sizeof request.field)
    memory_read(memory, (uintptr_t)field.data, request.field, field.size);
  if (!queue_send(&c_function_requests, &request.header, sizeof request)) return;
  c_functions_are_wanted = true;
  cache_put(cached, true);
}

void c_function_add_frame(struct walk *walk, uint64_t global, uint64_t closure, uint64_t key) {
  struct lj_closure function;
  closure_read(&walk->memory, closure, &function);
  uint64_t address = closure_code(&walk->memory, closure);
  if (layout.has_own_library && address >= lua.library.start && address < lua.library.end) return;
  /* Closures may share their code, which is then not that of one field. */
  request_name(walk, global, address, function.upvalue_count ? 0 : key);
  /* The interpreter has the address in r15 from just before it calls it. */
  struct frame interpreter = *walk_last_frame(walk);
  uint64_t called = walk->registers.value[REGISTER_R15];
  if (interpreter.flags & FRAME_RETURN && (!called || called == address) &&
      walk_add(walk, interpreter))
    walk_last_frame(walk)[-1] = (struct frame){address, 0, FRAME_ADDRESS, FRAME_CALLED_BY_GUEST};
}
