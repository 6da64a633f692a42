/* The thread's list of entries says which Python functions are running, and the machine stack says
 * where they go among the native frames. A compiled entry lies in its frame. An interpreted one is
 * on the heap, but the C function that made it holds it in a register that calls preserve.
 *
 * Lines come from a third chain, that of the frame objects. It ends at the first frame that the JIT
 * has optimised away, and the interpreted frames further out then have no line. */
#include "vm-plugin/hosts/pypy/stack.h"

#include "protocol/base/containers.h"
#include "vm-plugin/kit/functions.h"

/* ---- Requests ---- */

enum { CACHED_REQUESTS = 16384 };

QUEUE(pypy_requests, 512 << 10);

_Atomic uint64_t pypy_request_salt;

/* What has been asked for lately. One that is displaced by another is only asked for again. */
static struct cache_entry asked[CACHED_REQUESTS];

static struct cache_entry *entry_of(uint64_t hash) { return &asked[hash / 2 % CACHED_REQUESTS]; }

/* Returns an id for a sample to use, which `upkeep` will declare the same as the function's own.
 * The answer may refer to source that was last reported half an ANNOUNCEMENT_LIFE before, so a
 * function is asked for twice as often as the cache would have it. */
static uint64_t request_function(uint64_t number, uint64_t code, uint64_t now) {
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

static void request_block(const struct block *block, uint64_t now) {
  struct cache_key key = cache_key(entry_of(hash_word(0, block->start)), block->identity, now);
  if (cache_get(key)) return;
  struct block_request request = {{.kind = REQUEST_BLOCK, .time = now}, *block};
  if (queue_send(&pypy_requests, &request.header, sizeof request)) cache_put(key, true);
}

/* ---- The walk ---- */

enum {
  LOOK_AHEAD = 16,     /* entries that the JIT's fallback interpreter may have made with no frame */
  VM_FRAMES_KEPT = 12, /* of the innermost; those between Python frames say nothing */
  VM_FRAMES_MOST = 8192,
  LINE_TABLE_MOST = 1 << 16
};

struct running_function {
  uint64_t address, value;
  bool is_compiled;
};

struct python_walk {
  struct running_function entries[SAMPLE_MAX_FRAMES];
  size_t count, next;
  bool is_whole;      /* `entries` reaches the outermost */
  bool is_confirmed;  /* they are this thread's */
  bool has_python;    /* a Python frame has been added */
  uint64_t frame;     /* the frame object that is next, or 0 */
  uint64_t last_root; /* if the frame added last is compiled: its function's number */
  size_t vm_frames;
  uint16_t python_end; /* how many frames there were after the last Python frame */
  uint16_t category;
  uint64_t numbers[INLINED_MAX];
};
_Static_assert(sizeof(struct python_walk) <= WALK_HOST_BYTES, "the walk has room for it");

static struct python_walk *python_of(struct walk *walk) { return (void *)walk->host_bytes; }

static bool is_thread(struct memory *memory, uint64_t thread, uint64_t identity) {
  return memory_u32(memory, thread) == THREAD_READY &&
         memory_u64(memory, thread + pypy.thread_identity) == identity;
}

/* When the sampler thread walks for another, that one can be recognized only by its stack. */
static uint64_t find_thread(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t self = memory->pipe ? 0 : (uintptr_t)__builtin_thread_pointer();
  if (self && is_thread(memory, self + pypy.thread_offset, self)) return self + pypy.thread_offset;
  uint64_t found = 0, least = UINT64_MAX, stack = walk->registers.value[REGISTER_SP];
  uint64_t at = memory_u64(memory, pypy.threads + offsetof(struct pypy_thread, next));
  struct pypy_thread thread;
  for (size_t i = 0; i < THREADS_MAX && memory_read(memory, at, &thread, sizeof thread) &&
                     thread.state == THREAD_READY;
       i++, at = thread.next) {
    if (self && is_thread(memory, at, self)) return at;
    if (self || thread.stack_end < stack || thread.stack_end >= least) continue;
    least = thread.stack_end;
    found = at;
  }
  return found;
}

static void read_entries(struct memory *memory, struct python_walk *python, uint64_t address) {
  struct pypy_entry entry;
  for (; address && python->count < SAMPLE_MAX_FRAMES; address = entry.next) {
    memory_read(memory, address, &entry, sizeof entry);
    bool is_compiled = entry.kind == ENTRY_COMPILED &&
                       entry.value + offsetof(struct pypy_compiled_frame, entry) == address;
    if (!is_compiled && entry.kind != ENTRY_INTERPRETED) return;
    python->entries[python->count++] = (struct running_function){address, entry.value, is_compiled};
  }
  python->is_whole = !address;
}

static bool begin(struct walk *walk) {
  struct memory *memory = &walk->memory;
  uint64_t thread = find_thread(walk);
  if (!thread) return false;
  walk->host = &pypy_host;
  struct python_walk *python = python_of(walk);
  python->count = python->next = python->vm_frames = python->last_root = 0;
  python->is_whole = python->has_python = false;
  python->is_confirmed = !memory->pipe;
  python->python_end = python->category = 0;
  uint64_t context = memory_u64(memory, thread + pypy.thread_context);
  python->frame = context ? memory_u64(memory, context + pypy.context_frame) : 0;
  /* In the middle of a switch between greenlets, the list and the stack are different ones'. */
  if (codemap_enter()) {
    codemap_leave();
    read_entries(memory, python, memory_u64(memory, thread + pypy.thread_entries));
  }
  return true;
}

uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position) {
  if (!pypy.code_lines || position > INT32_MAX) return 0;
  uint64_t address = memory_u64(memory, code + pypy.code_lines);
  struct pypy_string table;
  memory_read(memory, address, &table, sizeof table);
  if (table.type != pypy.string_type || table.length > LINE_TABLE_MOST) return 0;
  uint32_t line = memory_u32(memory, code + pypy.code_first_line), at = 0;
  struct line_step steps[128];
  for (size_t done = 0; done < table.length; done += sizeof steps) {
    size_t size = table.length - done < sizeof steps ? table.length - done : sizeof steps;
    if (!memory_read(memory, address + sizeof table + done, steps, size)) return 0;
    for (size_t i = 0; i < size / sizeof *steps; i++) {
      at += steps[i].bytes;
      if (at > position) return line;
      line += (uint32_t)steps[i].lines;
    }
  }
  return line;
}

/* If the next frame object runs that function, moves past it and returns it. */
static uint64_t take_frame(struct walk *walk, uint64_t number, uint64_t *code) {
  struct memory *memory = &walk->memory;
  struct python_walk *python = python_of(walk);
  uint64_t frame = python->frame;
  for (int tries = 0; frame && tries < 2; tries++) {
    *code = memory_u64(memory, frame + pypy.frame_code);
    if (pypy_code_number(memory, *code) == number) {
      python->frame = memory_u64(memory, frame + pypy.frame_back);
      return frame;
    }
    frame = memory_u64(memory, frame + REFERENCE_TARGET);
  }
  return *code = 0;
}

static void add_function(struct walk *walk, uint64_t number, uint64_t code, uint32_t line,
                         uint16_t flags) {
  uint64_t id = request_function(number, code, walk->sample.header.time);
  walk_add(walk, (struct frame){id, line, FRAME_GUEST, flags});
}

/* A sample in the VM's own code gets its category from the innermost Python frame. */
static void note_python(struct walk *walk, enum category working_for) {
  struct python_walk *python = python_of(walk);
  if (!python->has_python && !python->category && pypy_holds(walk->frames[0].value))
    python->category = (uint16_t)working_for;
  python->has_python = true;
  python->python_end = walk->sample.frame_count;
}

static void add_interpreted(struct walk *walk, size_t end) {
  struct python_walk *python = python_of(walk);
  while (python->next < end) {
    const struct running_function *entry = &python->entries[python->next++];
    if (entry->is_compiled) continue;
    uint64_t code, frame = take_frame(walk, entry->value, &code);
    uint64_t position = frame ? memory_u64(&walk->memory, frame + pypy.frame_position) : 0;
    uint32_t line = frame ? pypy_line_at(&walk->memory, code, position) : 0;
    add_function(walk, entry->value, code, line, 0);
    python->last_root = 0;
    note_python(walk, CATEGORY_INTERPRETER);
  }
}

static size_t next_compiled(const struct python_walk *python) {
  size_t index = python->next;
  while (index < python->count && !python->entries[index].is_compiled) index++;
  return index;
}

static bool is_in_register(const struct walk *walk, uint64_t value) {
  bool is_there = false;
#pragma GCC unroll 17
  for (unsigned name = 0; name < REGISTER_COUNT; name++)
    is_there |= PRESERVED_REGISTERS >> name & 1 && walk->registers.value[name] == value;
  return is_there;
}

static void note_marker(struct walk *walk, uint64_t address) {
  struct python_walk *python = python_of(walk);
  size_t low = PARTITION_POINT(i, pypy.marker_count, pypy.markers[i].end <= address);
  if (python->category || low == pypy.marker_count || address < pypy.markers[low].start) return;
  python->category = (uint16_t)pypy.markers[low].category;
  walk_mark_machinery(walk, walk->sample.frame_count);
}

static void visit_vm(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  walk_last_frame(walk)->flags |= FRAME_MACHINERY;
  if (!python->has_python) note_marker(walk, walk_last_frame(walk)->value);
  python->vm_frames++;
  if ((python->has_python || python->vm_frames > VM_FRAMES_KEPT) &&
      python->vm_frames < VM_FRAMES_MOST)
    walk->sample.frame_count--;
  size_t end = python->next + LOOK_AHEAD;
  for (size_t i = python->next; i < python->count && i < end; i++) {
    if (python->entries[i].is_compiled) break;
    if (!is_in_register(walk, python->entries[i].address)) continue;
    python->is_confirmed = true;
    add_interpreted(walk, i + 1);
  }
}

/* Completes the frame added last, which is in generated code. Returns false if that is no block. */
static bool add_block(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  struct frame *frame = walk_last_frame(walk);
  uint64_t address = frame_instruction(frame), code;
  struct block block;
  if (frame->kind != FRAME_ADDRESS || !codemap_enter()) return false;
  bool is_found = codemap_find(&walk->memory, address, &block);
  size_t depth = is_found ? codemap_numbers(&walk->memory, &block, address, python->numbers) : 0;
  codemap_leave();
  if (!is_found) return false;
  request_block(&block, walk->sample.header.time);
  if (!depth && block.root) python->numbers[depth++] = block.root;

  const uint64_t *numbers = python->numbers;
  /* An inlined function that comes to a loop calls that loop's code, and is then in both frames. */
  if (depth > 1 && numbers[depth - 1] == python->last_root &&
      numbers[depth - 2] != python->last_root) {
    frame->flags |= FRAME_MACHINERY;
    for (size_t i = depth - 1; i-- > 0;) add_function(walk, numbers[i], 0, 0, 0);
  } else if (depth) {
    add_function(walk, numbers[depth - 1], 0, 0, FRAME_STAND_IN);
  } else {
    frame->flags |= FRAME_MACHINERY;
  }
  while (depth) take_frame(walk, numbers[--depth], &code);
  python->last_root = block.root;
  note_python(walk, CATEGORY_RUNTIME);
  return true;
}

static void return_from(struct walk *walk, uint64_t return_slot) {
  walk->registers.value[REGISTER_PC] = memory_u64(&walk->memory, return_slot);
  walk->registers.value[REGISTER_SP] = return_slot + WORD;
  walk->is_interrupted = false;
}

/* The interpreter's entry just beneath compiled code is of the same call. */
static void skip_same_call(struct python_walk *python) {
  const struct running_function *next = &python->entries[python->next];
  if (python->next < python->count && !next->is_compiled && next->value == python->last_root)
    python->next++;
}

/* Goes through the compiled frames from that of entry `index` on, for as long as they call one
 * another, and leaves the registers in the VM's function that called the outermost. */
static void leave_compiled(struct walk *walk, size_t index, bool has_block) {
  struct python_walk *python = python_of(walk);
  uint64_t *value = walk->registers.value;
  for (;; has_block = false) {
    uint64_t address = python->entries[index].value;
    python->next = index + 1;
    python->is_confirmed = true;
    struct pypy_compiled_frame frame;
    memory_read(&walk->memory, address, &frame, sizeof frame);
    if (!has_block) {
      uint16_t count = walk->sample.frame_count;
      walk_add_return(walk, memory_u64(&walk->memory, address - WORD));
      /* If that is no block, the frame has jumped to the code that handles a failed guard. */
      if (!add_block(walk) && walk->sample.frame_count < SAMPLE_MAX_FRAMES)
        walk->sample.frame_count = count;
    }
    value[REGISTER_FP] = frame.rbp;
    value[REGISTER_RBX] = frame.rbx;
    memcpy(&value[REGISTER_R14 - 2], &frame.r12, 4 * sizeof *value);
    return_from(walk, address + offsetof(struct pypy_compiled_frame, return_address));
    index = next_compiled(python);
    if (pypy_holds(value[REGISTER_PC]) || index == python->count) break;
    add_interpreted(walk, index);
  }
  skip_same_call(python);
}

/* In its first and last instructions a block has no entry. Returns where its return address is. */
static uint64_t return_slot_without_entry(struct walk *walk, size_t index) {
  static const uint8_t makes_frame[] = {0x48, 0x81, 0xec, 0xb8}, returns = 0xc3;
  const struct python_walk *python = python_of(walk);
  uint64_t stack = walk->registers.value[REGISTER_SP];
  uint8_t code[sizeof makes_frame];
  memory_read(&walk->memory, walk->registers.value[REGISTER_PC], code, sizeof code);
  if (*code == returns || memcmp(code, makes_frame, sizeof code) == 0) return stack;
  if (index < python->count &&
      python->entries[index].value - stack < sizeof(struct pypy_compiled_frame))
    return 0;
  return stack + offsetof(struct pypy_compiled_frame, return_address);
}

static bool visit_generated(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  size_t index = next_compiled(python);
  uint64_t stack = walk->registers.value[REGISTER_SP];
  bool is_near = index < python->count && python->entries[index].value - stack < MEMORY_PAGE;
  uint16_t count = walk->sample.frame_count;
  if (is_near && index > python->next) { /* these were to go before it */
    struct frame frame = walk->frames[--walk->sample.frame_count];
    add_interpreted(walk, index);
    walk_add(walk, frame);
    count = walk->sample.frame_count;
  }
  bool is_block = add_block(walk);
  if (!is_block && !is_near) return false;
  if (!is_block) { /* one of the JIT's shared routines */
    walk->frames[count - 1].flags |= FRAME_MACHINERY;
    if (count == 1) python->category = CATEGORY_RUNTIME;
  }
  uint64_t slot = is_block && walk->is_interrupted ? return_slot_without_entry(walk, index) : 0;
  if (slot) return_from(walk, slot);
  if (slot && pypy_holds(walk->registers.value[REGISTER_PC]))
    skip_same_call(python);
  else if (index < python->count)
    leave_compiled(walk, index, is_block && !slot);
  return true;
}

bool pypy_stack_visit(struct walk *walk, bool is_in_library) {
  if (!pypy.is_known) return false;
  bool is_in_vm = pypy_holds(walk->registers.value[REGISTER_PC]);
  if (is_in_library && !is_in_vm) return false;
  if (walk->host ? walk->host != &pypy_host : !begin(walk)) return false;
  if (!is_in_vm) return visit_generated(walk);
  visit_vm(walk);
  return true;
}

bool pypy_stack_recover(struct walk *walk) {
  if (!pypy.is_known || (walk->host ? walk->host != &pypy_host : !begin(walk))) return false;
  struct python_walk *python = python_of(walk);
  size_t index = next_compiled(python);
  if (index == python->count || !python->is_confirmed) return false;
  add_interpreted(walk, index);
  leave_compiled(walk, index, false);
  return true;
}

void pypy_stack_finish(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  uint16_t *count = &walk->sample.frame_count;
  if (python->is_confirmed) add_interpreted(walk, python->count);
  /* Beyond the outermost Python frame lies the VM's start, or in a greenlet a stale stack. */
  if (python->python_end && python->next == python->count) *count = python->python_end;
  if (!python->is_whole && walk_last_frame(walk)->kind != FRAME_CUT) walk_add_cut(walk);
  if (!walk->sample.category) walk->sample.category = python->category;
}
