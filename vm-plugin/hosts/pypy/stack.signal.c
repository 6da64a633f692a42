/* The thread's list of entries says which Python functions are running, and the machine stack says
 * where they go among the native frames. A compiled entry lies in its frame. An interpreted one is
 * on the heap, but the C function that made it holds it in a register that calls preserve.
 *
 * Lines come from a third chain, that of the frame objects. It ends at the first frame that the JIT
 * has optimised away, and the interpreted frames further out then have no line. */
#include "vm-plugin/hosts/pypy/stack.h"

#include "protocol/base/containers.h"
#include "vm-plugin/hosts/pypy/routines.h"

enum {
  LOOK_AHEAD = 16,     /* the JIT's fallback makes entries with no frame, and tracing the reverse */
  VM_FRAMES_KEPT = 12, /* of the innermost; those between Python frames say nothing */
  VM_FRAMES_MOST = 8192,
  LINES_KEPT = 1024,
  MATCHERS_KEPT = 4096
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
  bool has_function;  /* and it is a function's, not only a loop of the VM's own */
  bool has_caller;    /* the walk has come to the code that called `builtin` */
  uint64_t builtin;   /* the outermost one until then, or 0 */
  uint64_t frame;     /* the frame object that is next, or 0 */
  uint64_t last_root; /* if the frame added last is compiled: its function's number */
  size_t vm_frames;
  uint16_t python_end; /* how many frames there were after the last Python frame */
  uint16_t category;
  uint64_t numbers[INLINED_MAX];
  struct function_request request;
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
  uint64_t thread = pypy.is_known ? find_thread(walk) : 0;
  if (!thread && !pypy.is_starting) return false;
  walk->host = &pypy_host;
  struct python_walk *python = python_of(walk);
  python->count = python->next = python->vm_frames = python->last_root = python->builtin = 0;
  python->has_python = python->has_function = python->has_caller = false;
  python->is_whole = !thread;
  python->is_confirmed = !memory->pipe || !thread;
  python->python_end = python->category = 0;
  if (!thread) return true;
  uint64_t context = pypy_object(memory, thread + pypy.thread_context);
  python->frame = context ? pypy_object(memory, context + pypy.context_frame) : 0;
  /* In the middle of a switch between greenlets, the list and the stack are different ones'. */
  if (codemap_enter()) {
    codemap_leave();
    read_entries(memory, python, memory_u64(memory, thread + pypy.thread_entries));
  }
  return true;
}

static uint32_t read_line(struct memory *memory, uint64_t address, uint32_t first_line,
                          uint64_t position) {
  struct pypy_string table;
  memory_read(memory, address, &table, sizeof table);
  if (table.type != pypy.string_type || table.length > STRING_MOST) return 0;
  struct line_reader reader = line_reader_begin(pypy.line_format, first_line);
  uint8_t bytes[256];
  for (size_t done = 0; done < table.length; done += sizeof bytes) {
    size_t size = minimum(table.length - done, sizeof bytes);
    if (!memory_read(memory, address + sizeof table + done, bytes, size)) return 0;
    for (size_t i = 0; i < size; i++)
      if (line_reader_take(&reader, bytes[i]) && reader.run.end > position) return reader.run.line;
  }
  return line_reader_rest(&reader).line;
}

uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position) {
  if (!pypy.code_lines || position > INT32_MAX) return 0;
  uint64_t field = code + pypy.code_lines, table = pypy_object(memory, field);
  uint32_t line =
      read_line(memory, table, memory_u32(memory, code + pypy.code_first_line), position);
  return pypy_object(memory, field) == table ? line : 0; /* or another thread has collected */
}

/* A table can only be read from its start, and the outer frames are the same in most samples. */
static uint32_t line_of_frame(struct walk *walk, uint64_t frame, uint64_t code, uint64_t number) {
  static struct cache_entry lines[LINES_KEPT];
  uint64_t position = memory_u64(&walk->memory, frame + pypy.frame_position);
  uint64_t place = hash_word(hash_word(0, number), position);
  struct cache_key key = cache_key(&lines[place % LINES_KEPT], place, walk->sample.header.time);
  uint32_t line = (uint32_t)cache_get(key);
  if (line) return line;
  line = pypy_line_at(&walk->memory, code, position);
  cache_put(key, line);
  return line;
}

/* If one of the next `most` frame objects runs that function, moves past it and returns it. */
static uint64_t take_frame(struct walk *walk, uint64_t number, int most, uint64_t *code) {
  struct memory *memory = &walk->memory;
  struct python_walk *python = python_of(walk);
  for (uint64_t frame = python->frame; frame && most > 0; most--) {
    *code = pypy_object(memory, frame + pypy.frame_code);
    if (!pypy_code_number(memory, *code)) {
      frame = pypy_object(memory, frame + REFERENCE_TARGET);
      *code = frame ? pypy_object(memory, frame + pypy.frame_code) : 0;
    }
    uint64_t found = pypy_code_number(memory, *code);
    if (!found) break;
    uint64_t caller = pypy_object(memory, frame + pypy.frame_back);
    if (found == number) {
      python->frame = caller;
      return frame;
    }
    frame = caller;
  }
  return *code = 0;
}

static void add_function(struct walk *walk, uint64_t number, uint64_t code, uint32_t line,
                         uint16_t flags) {
  struct function_request *request = &python_of(walk)->request;
  request->header.time = walk->sample.header.time;
  request->number = number;
  request->code = code;
  walk_add(walk,
           (struct frame){request_function(&walk->memory, request), line, FRAME_GUEST, flags});
}

/* Call it before each Python function is added. The first gets the built-in that it has called. */
static void add_builtin(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  if (!python->has_function && python->builtin) {
    walk_add(walk, (struct frame){python->builtin, 0, FRAME_GUEST, 0});
    if (!python->category && pypy_holds(walk->frames[0].value)) python->category = CATEGORY_RUNTIME;
  }
  python->has_function = python->has_caller = true;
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
    uint64_t code, frame = take_frame(walk, entry->value, LOOK_AHEAD, &code);
    uint32_t line = frame ? line_of_frame(walk, frame, code, entry->value) : 0;
    add_builtin(walk);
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
  python->builtin = 0;
  walk_mark_machinery(walk, walk->sample.frame_count);
}

static void visit_vm(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  walk_last_frame(walk)->flags |= FRAME_MACHINERY;
  uint64_t address = frame_instruction(walk_last_frame(walk)), now = walk->sample.header.time;
  if (!python->has_python && pypy.is_known) note_marker(walk, address);
  python->vm_frames++;
  bool is_kept = (!python->has_python && python->vm_frames <= VM_FRAMES_KEPT) ||
                 python->vm_frames >= VM_FRAMES_MOST;
  walk->sample.frame_count -= !is_kept;
  size_t routine = is_kept || !python->has_caller ? routine_at(address) : NO_ROUTINE;
  if (routine != NO_ROUTINE && is_kept) routine_announce(routine, now);
  if (routine != NO_ROUTINE && !python->has_caller) {
    uint64_t builtin = builtin_of_routine(routine, now);
    python->has_caller = builtin == RUNS_BYTECODE;
    if (builtin && !python->has_caller) python->builtin = builtin;
  }
  size_t end = python->next + LOOK_AHEAD;
  for (size_t i = python->next; i < python->count && i < end; i++) {
    if (python->entries[i].is_compiled) break;
    if (!is_in_register(walk, python->entries[i].address)) continue;
    python->is_confirmed = true;
    add_interpreted(walk, i + 1);
  }
}

/* The identities of blocks, each of which may displace an older one. */
static _Atomic uint64_t matchers[MATCHERS_KEPT];

void pypy_stack_note_matcher(const struct block *block) {
  matchers[block->identity % MATCHERS_KEPT] = block->identity;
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

  if (!python->has_caller && matchers[block.identity % MATCHERS_KEPT] == block.identity)
    python->builtin = builtin_named(BUILTIN_MATCHING, walk->sample.header.time);
  if (depth) { /* a built-in goes before it */
    struct frame own = walk->frames[--walk->sample.frame_count];
    add_builtin(walk);
    if (!walk_add(walk, own)) return true;
    frame = walk_last_frame(walk);
  }

  const uint64_t *numbers = python->numbers;
  /* An inlined function that comes to a loop calls that loop's code, and is then in both frames. */
  bool is_continued = depth > 1 && numbers[depth - 1] == python->last_root &&
                      numbers[depth - 2] != python->last_root;
  if (depth) {
    if (is_continued) frame->flags |= FRAME_CONTINUED;
    add_function(walk, numbers[depth - 1 - is_continued], 0, 0, FRAME_STAND_IN);
  } else {
    frame->flags |= FRAME_MACHINERY;
  }
  while (depth) take_frame(walk, numbers[--depth], 1, &code);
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
  if (!pypy_routines.count && !pypy.is_known) return false;
  bool is_in_vm = pypy_holds(walk->registers.value[REGISTER_PC]);
  if (!is_in_vm && (is_in_library || !pypy.is_known)) return false;
  if (walk->host ? walk->host != &pypy_host : !begin(walk)) {
    size_t routine = routine_at(frame_instruction(walk_last_frame(walk)));
    if (routine != NO_ROUTINE) routine_announce(routine, walk->sample.header.time);
    return false;
  }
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

/* Gives a stack that has no Python function one root in place of the VM's start. */
static void add_outside_python(struct walk *walk) {
  uint16_t count = walk->sample.frame_count;
  while (count && !(walk->frames[count - 1].flags & FRAME_MACHINERY)) count--;
  if (!count) return;
  walk->sample.frame_count = count;
  const char *name = pypy.is_starting ? "(PyPy's start-up)" : "(PyPy, outside Python code)";
  walk_add(walk, (struct frame){builtin_named(name, walk->sample.header.time), 0, FRAME_GUEST, 0});
}

void pypy_stack_finish(struct walk *walk) {
  struct python_walk *python = python_of(walk);
  uint16_t *count = &walk->sample.frame_count;
  if (python->is_confirmed) add_interpreted(walk, python->count);
  /* Beyond the outermost Python frame lies the VM's start, or in a greenlet a stale stack. */
  if (python->python_end && python->next == python->count) *count = python->python_end;
  if (!python->has_function && !python->count && python->is_whole && python->is_confirmed)
    add_outside_python(walk);
  if (!python->is_whole && walk_last_frame(walk)->kind != FRAME_CUT) walk_add_cut(walk);
  if (!walk->sample.category) walk->sample.category = python->category;
}
