#include "vm-plugin/hosts/sbcl/threads.h"

#include "vm-plugin/hosts/sbcl/heap.h"
#include "vm-plugin/kit/threads.h"

/* Words 22 to 26 of the runtime's `struct thread`, checked by `self`. */
struct thread_links {
  uint64_t stack_start, stack_end, self, previous, next;
};

enum {
  LINKS_WORD = 22,
  THREAD_WORDS = 256, /* the Lisp object is in one of these, which differs between releases */
  NAME_SLOT = 0,
  STRUCTURE_SLOT = 2, /* of the Lisp object; it points back, which is the check */
  THREADS_SEARCHED = 4096
};

/* The walk's hint is the address of the structure, and above it the period of the last reading. */
enum { ADDRESS_BITS = 48, PERIOD_SHIFT = 24 };

static struct thread_links links_of(struct memory *memory, uint64_t thread) {
  struct thread_links links;
  memory_read(memory, thread + LINKS_WORD * WORD, &links, sizeof links);
  return links.self == thread ? links : (struct thread_links){0};
}

static bool has_stack(struct thread_links links, uint64_t stack_pointer) {
  return stack_pointer >= links.stack_start && stack_pointer < links.stack_end;
}

static uint64_t find_thread(struct memory *memory, uint64_t likely, uint64_t stack_pointer) {
  if (likely && has_stack(links_of(memory, likely), stack_pointer)) return likely;
  uint64_t thread = *sbcl.threads;
  for (int i = 0; thread && i < THREADS_SEARCHED; i++) {
    struct thread_links links = links_of(memory, thread);
    if (has_stack(links, stack_pointer)) return thread;
    thread = links.next;
  }
  return 0;
}

static lisp_object lisp_object_of(struct memory *memory, uint64_t thread) {
  static _Atomic unsigned last_found; /* only a place to begin, so it needs no order */
  for (unsigned i = 0, first = last_found; i < THREAD_WORDS; i++) {
    unsigned word = (first + i) % THREAD_WORDS;
    lisp_object object = memory_u64(memory, thread + word * WORD);
    if (heap_slot(memory, object, STRUCTURE_SLOT) != thread) continue;
    if (i) last_found = word;
    return object;
  }
  return 0;
}

void lisp_thread_name(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t hint = (uintptr_t)walk->host_hint, likely = hint % (UINT64_C(1) << ADDRESS_BITS);
  uint64_t period = walk->sample.header.time >> PERIOD_SHIFT << ADDRESS_BITS;
  if ((hint && hint - likely == period) || !heap_is_known(memory) || *sbcl.is_collecting) return;
  uint64_t thread = find_thread(memory, likely, walk->registers.value[REGISTER_SP]);
  walk->host_hint = (void *)(period | thread);
  lisp_object object = thread ? lisp_object_of(memory, thread) : 0;
  struct vector name = heap_vector(memory, heap_slot(memory, object, NAME_SLOT));
  /* Every C thread is called "callback" while it calls Lisp, and its own name says more. */
  if (!object || heap_string_is(memory, name, "callback")) return;

  char bytes[THREAD_NAME_SIZE];
  struct fixed_writer writer = fixed_writer_over(bytes, sizeof bytes);
  for (uint64_t i = 0; heap_is_string(name) && i < name.length && !writer.failed; i++)
    heap_print_character((uint32_t)heap_element(memory, name, i), &writer);
  if (!*sbcl.is_collecting) /* it may have begun, if this is the sampler thread */
    walk_name_thread(walk, fixed_written(&writer));
}
