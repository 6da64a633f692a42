#include "vm-plugin/hosts/squeak/senders.h"

#include "vm-plugin/hosts/squeak/names.h"

enum {
  CONTEXT_SENDER = 0,
  CONTEXT_PC = 1,
  CONTEXT_METHOD = 3,
  CONTEXT_RECEIVER = 5,
  BLOCK_HOME = 5
};
enum { V3_BLOCK_CONTEXT = 13, V3_METHOD_CONTEXT = 14, SPUR_CONTEXT = 36 }; /* class indices */
enum { FRAME_MOST_SLOTS = 64 };
enum { PAGE_BASE_WORDS = 18 }; /* a return address, the most arguments, and a receiver */

static bool is_context(const struct object *object) {
  if (squeak.heap == HEAP_SPUR) return object->class_index == SPUR_CONTEXT;
  return object->class_index == V3_METHOD_CONTEXT || object->class_index == V3_BLOCK_CONTEXT;
}

static bool is_nil(const struct object *object) {
  return object->kind == OBJECT_POINTERS && object->slot_count == 0;
}

bool senders_end_at(struct memory *memory, struct activation activation) {
  struct object object = object_read(memory, activation.context);
  return is_nil(&object);
}

static struct frame guest_frame(uint64_t function) {
  return (struct frame){.value = function, .kind = function ? FRAME_GUEST : 0};
}

static struct frame frame_of_context(struct walk *walk, struct object context) {
  struct memory *memory = &walk->memory;
  if (squeak.heap == HEAP_V3 && context.class_index == V3_BLOCK_CONTEXT)
    context = object_read(memory, object_slot(memory, &context, BLOCK_HOME));
  if (!is_context(&context)) return (struct frame){0};
  return guest_frame(method_function(walk, object_slot(memory, &context, CONTEXT_METHOD),
                                     object_slot(memory, &context, CONTEXT_RECEIVER)));
}

struct frame frame_in_entry(struct walk *walk, const struct zone_entry *entry, uint64_t address,
                            uint16_t flags) {
  uint64_t id =
      entry_holds(entry, address) ? snapshot_entry(walk, &squeak_walk_of(walk)->scratch, entry) : 0;
  uint64_t offset = address - entry->start - sizeof entry->header;
  if (id) return (struct frame){id, (uint32_t)offset, FRAME_CODE, flags};
  return guest_frame(entry_is_method(entry) ? method_function(walk, entry->header.method, 0) : 0);
}

/* The last frame of a page has its return address on top, after its temporaries and operands. */
static uint64_t return_address_in(struct memory *memory, uint64_t frame,
                                  const struct zone_entry *method) {
  for (uint64_t slot = 1; slot <= FRAME_MOST_SLOTS; slot++) {
    uint64_t word = memory_u64(memory, frame - FRAME_LEAST_SIZE - 8 * slot);
    if (is_return_into(word, method)) return word;
  }
  return 0;
}

static struct frame frame_of_activation(struct walk *walk, const struct activation *at) {
  uint64_t method = frame_method(&walk->memory, at->frame);
  if (!zone_is_among_methods(method)) return guest_frame(method_function(walk, method, 0));
  struct zone_entry entry;
  if (!zone_home(method, &entry)) return (struct frame){0};
  uint64_t address =
      at->context ? return_address_in(&walk->memory, at->frame, &entry) : at->return_address;
  return frame_in_entry(walk, &entry, address, FRAME_RETURN);
}

static bool is_context_of(struct memory *memory, uint64_t context, uint64_t frame) {
  return object_follow(memory, context) ==
         object_follow(memory, memory_u64(memory, frame + FRAME_CONTEXT));
}

/* Above the first frame of a page lie its arguments, its receiver, its context and its sender's. */
struct activation sender_of_frame(struct memory *memory, uint64_t frame) {
  uint64_t sender = memory_u64(memory, frame + FRAME_SENDER);
  if (sender)
    return (struct activation){sender > frame ? sender : 0, 0,
                               memory_u64(memory, frame + FRAME_RETURN_ADDRESS)};
  uint64_t method = frame_method(memory, frame);
  uint64_t count =
      memory_u8(memory, zone_is_among_methods(method) ? method + offsetof(struct cog_header, flags)
                                                      : frame + FRAME_INTERPRETED_ARGUMENTS);
  uint64_t own = frame + FRAME_LAST_ARGUMENT + 8 * (count + 1);
  if (!is_context_of(memory, memory_u64(memory, own), frame)) return (struct activation){0};
  return (struct activation){.context = memory_u64(memory, own + 8)};
}

/* The page's own context still refers to the frame that lay a little below it. */
struct activation sender_of_page(struct memory *memory, uint64_t top) {
  for (uint64_t at = top; at <= top + 8 * PAGE_BASE_WORDS; at += 8) {
    struct object own = object_read(memory, memory_u64(memory, at));
    if (is_context(&own) && at - object_slot(memory, &own, CONTEXT_SENDER) <= 8 * PAGE_BASE_WORDS)
      return (struct activation){.context = memory_u64(memory, at + 8)};
  }
  return (struct activation){0};
}

/* Returns a frame of no kind if it has no method. Otherwise moves on to its sender. */
static struct frame step(struct walk *walk, struct activation *at) {
  struct memory *memory = &walk->memory;
  struct object context = object_read(memory, at->context);
  uint64_t sender = object_slot(memory, &context, CONTEXT_SENDER);
  /* While a context has a frame, it holds the frame's address in place of a sender. */
  if (squeak.heap == HEAP_SPUR && is_context(&context) && is_small_integer(sender)) {
    if (!is_context_of(memory, at->context, sender - 1)) return (struct frame){0};
    at->frame = sender - 1;
  }
  if (at->frame) {
    struct frame frame = frame_of_activation(walk, at);
    *at = sender_of_frame(memory, at->frame);
    return frame;
  }
  /* A context that is returning has lost its PC, and its sender may lead into the list of free
   * ones. */
  bool is_alive = is_small_integer(object_slot(memory, &context, CONTEXT_PC));
  at->context = is_alive ? sender : 0;
  return frame_of_context(walk, context);
}

bool senders_add(struct walk *walk, struct activation first) {
  unsigned count = 0;
  for (struct frame frame; (frame = step(walk, &first)).kind;) {
    count++;
    if (!walk_add(walk, frame)) return true;
    /* In V3 a return first clears the sender, and no process is one context deep for long. */
    if ((count > 1 || squeak.heap == HEAP_SPUR) && senders_end_at(&walk->memory, first))
      return true;
  }
  if (count) walk_add_cut(walk);
  return count;
}
