/* CPython has no place where a handler could safely look up its thread's state. The lists of them
 * belong to other threads too, and a thread-local variable may have to be allocated first, or is
 * empty without the GIL. But the loop needs the state after every call, so it is in the loop's
 * registers or machine frame. */
#include "vm-plugin/hosts/cpython/calls.h"

#include "vm-plugin/hosts/cpython/objects.h"
#include "vm-plugin/hosts/cpython/shutdown.h"
#include "vm-plugin/hosts/cpython/tags.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OWNED_BY_LOOP = 3, PROLOG_MOST = 512 };
enum { SEARCHED_WORDS = 96, SEARCHED_BEYOND_CUT = 32 << 10, TRIES_BEYOND_CUT = 4 };
#define TOO_FAR UINT64_C(1) /* in place of a record's address */

_Atomic uint32_t cpython_readers;

static bool has_call_records(void) { return cpython.minor < 13; }

/* ---- Reading the frames ---- */

static bool read_frame(struct memory *memory, uint64_t address, struct frame_copy *frame) {
  return memory_read(memory, address, frame, cpython.frame.locals);
}

static bool is_entry(const struct frame_copy *frame) {
  return cpython.minor > OLDEST_MINOR && frame->bytes[cpython.frame.owner] >= OWNED_BY_LOOP;
}

/* Frames that are half written can form a ring. A step adds at most two items. */
static bool take_step(struct loop_calls *calls) {
  return calls->steps++ < CALL_ITEMS_MOST && calls->count + 4 <= CALL_ITEMS_MOST;
}

static void end_call(struct loop_calls *calls, uint64_t record) {
  if (calls->count && calls->items[calls->count - 1].kind != END_OF_CALL)
    calls->items[calls->count++] = (struct frame){.value = record, .kind = END_OF_CALL};
}

/* Reads from one frame to before `end`. Gives 0 if that went well, or else an enum cut. */
static uint32_t read_frames(struct walk *walk, struct loop_calls *calls, uint64_t address,
                            uint64_t end) {
  struct frame_copy frame;
  for (; address != end; address = word_at(frame.bytes, cpython.frame.previous)) {
    if (!take_step(calls)) return CUT_TOO_DEEP;
    if (!read_frame(&walk->memory, address, &frame)) return CUT_UNREADABLE;
    if (is_entry(&frame)) {
      if (!has_call_records()) end_call(calls, address);
      continue;
    }
    struct frame function = cpython_function_of_frame(walk, &frame, &calls->scratch);
    if (!function.value) return CUT_UNREADABLE;
    uint64_t kind = function.value % FUNCTION_KINDS;
    if (kind == FUNCTION_THREAD_START)
      calls->thread =
          object_of_reference(memory_u64(&walk->memory, address + cpython.frame.locals));
    if (kind != FUNCTION_HIDDEN) calls->items[calls->count++] = function;
  }
  return 0;
}

static void end_with(struct loop_calls *calls, uint32_t cut, uint64_t record) {
  if (cut) calls->items[calls->count++] = (struct frame){.kind = FRAME_CUT, .detail = cut};
  end_call(calls, record);
}

/* The last record is in the thread's state, and has no frames. */
static void read_by_records(struct walk *walk, struct loop_calls *calls, uint64_t record) {
  struct memory *memory = &walk->memory;
  uint64_t frame = memory_u64(memory, record + cpython.call.frame), outer;
  for (; (outer = memory_u64(memory, record + cpython.call.previous)); record = outer) {
    uint64_t end = memory_u64(memory, outer + cpython.call.frame);
    uint32_t cut = take_step(calls) ? read_frames(walk, calls, frame, end) : CUT_TOO_DEEP;
    end_with(calls, cut, record);
    if (cut == CUT_TOO_DEEP) return;
    frame = end;
  }
  if (frame) end_with(calls, CUT_UNREADABLE, 0);
}

static bool is_cut(const struct loop_calls *calls) {
  for (size_t i = 0; i < calls->count; i++)
    if (calls->items[i].kind == FRAME_CUT) return true;
  return false;
}

/* The loop makes its record the thread's before it has filled that in. The next call further out
 * has its record at the same place in its frame. */
static void skip_unwritten_record(struct walk *walk, struct loop_calls *calls, uint64_t record) {
  const uint64_t *value = walk->registers.value;
  if (!walk->is_interrupted || value[REGISTER_PC] - cpython.loop.hot.start >= PROLOG_MOST ||
      record - value[REGISTER_SP] >= LOOP_FRAME_MOST || !is_cut(calls))
    return;
  calls->count = calls->steps = calls->thread = 0;
  calls->record_offset = record - value[REGISTER_SP];
}

static void read_calls(struct walk *walk, struct loop_calls *calls, uint64_t state) {
  uint64_t top = memory_u64(&walk->memory, state + cpython.thread.top);
  calls->state = state;
  calls->count = calls->steps = 0;
  walk->host_hint = (void *)state;
  if (has_call_records()) {
    read_by_records(walk, calls, top);
    skip_unwritten_record(walk, calls, top);
    return;
  }
  uint32_t cut = read_frames(walk, calls, top, 0);
  bool lacks_entry = calls->count && calls->items[calls->count - 1].kind != END_OF_CALL;
  end_with(calls, cut ?: lacks_entry ? CUT_UNREADABLE : 0, 0);
}

/* ---- Finding the state ---- */

/* A word from the stack may point to memory that another thread is unmapping just now. So the
 * kernel compares what is there, in a call that wakes and moves no waiter. */
static bool holds(uint64_t address, uint32_t value) {
  uint32_t other;
  return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, &other, value) == 0;
}

/* A thread's identity is the address of its control block, which begins with that address. */
static bool may_be_ours(struct memory *memory, uint64_t state) {
  uint64_t field = state + cpython.thread.identity;
  if (state % WORD || state < MEMORY_PAGE) return false;
  if (!memory->pipe) return holds(field, (uint32_t)(uintptr_t)__builtin_thread_pointer());
  uint64_t identity = memory_u64(memory, field);
  return identity && memory_u64(memory, identity) == identity;
}

static bool may_read(const struct loop_calls *calls, uint64_t state) {
  return !calls->finalizer || state == calls->finalizer;
}

/* The record of a state's innermost call, TOO_FAR, or 0. */
static uint64_t first_record(struct memory *memory, const struct loop_calls *calls,
                             uint64_t state) {
  if (!may_read(calls, state)) return 0;
  uint64_t address =
      may_be_ours(memory, state) ? memory_u64(memory, state + cpython.thread.top) : 0;
  if (has_call_records()) return address;
  struct frame_copy frame;
  for (size_t i = 0; i < SAMPLE_MAX_FRAMES; i++) {
    if (!read_frame(memory, address, &frame)) return 0;
    if (is_entry(&frame)) return address;
    uint64_t code = object_of_reference(word_at(frame.bytes, cpython.frame.code));
    if (object_type(memory, code) != cpython.code_type) return 0;
    address = word_at(frame.bytes, cpython.frame.previous);
  }
  return TOO_FAR;
}

struct search {
  uint64_t stack; /* the frame's stack pointer */
  bool is_in_loop;
  size_t count;
  uint64_t words[SEARCHED_WORDS + REGISTER_COUNT];
};

static bool try_state(struct walk *walk, struct loop_calls *calls, const struct search *search,
                      uint64_t state, uint64_t record) {
  bool is_here = record == TOO_FAR
                     ? search->is_in_loop
                     : record >= calls->stack_start && record < search->stack + LOOP_FRAME_MOST;
  if (!is_here || !may_read(calls, state)) return false;
  read_calls(walk, calls, state);
  return true;
}

static bool try_words(struct walk *walk, struct loop_calls *calls, const struct search *search) {
  uint64_t hint = (uintptr_t)walk->host_hint;
  if (hint && !calls->state && !calls->hinted_record) {
    bool is_there = false; /* or else it may have been freed */
    for (size_t i = 0; i < search->count; i++) is_there |= search->words[i] == hint;
    if (is_there) calls->hinted_record = first_record(&walk->memory, calls, hint);
  }
  if (!calls->state && try_state(walk, calls, search, hint, calls->hinted_record)) return true;
  for (size_t i = 0; search->is_in_loop && i < search->count; i++) {
    uint64_t word = search->words[i];
    if (word != calls->state &&
        try_state(walk, calls, search, word, first_record(&walk->memory, calls, word)))
      return true;
  }
  return false;
}

static bool search_frame(struct walk *walk, struct loop_calls *calls, bool is_in_loop) {
  uint64_t stack = walk->registers.value[REGISTER_SP];
  if (calls->record_offset) {
    if (may_read(calls, calls->state)) read_by_records(walk, calls, stack + calls->record_offset);
    calls->record_offset = 0;
    return true;
  }
  struct search search;
  search.stack = stack;
  search.is_in_loop = is_in_loop;
  search.count = 0;
  if (is_in_loop || !calls->hinted_record) {
    memcpy(search.words, walk->registers.value, sizeof walk->registers.value);
    memory_read(&walk->memory, stack, search.words + REGISTER_COUNT, SEARCHED_WORDS * (size_t)WORD);
    search.count = REGISTER_COUNT + SEARCHED_WORDS;
  }
  return try_words(walk, calls, &search);
}

/* A return address in the loop shows where its frame may be. What it had in registers has been
 * pushed just below. */
static bool search_stack(struct walk *walk, struct loop_calls *calls) {
  uint64_t start = walk->registers.value[REGISTER_SP], words[SEARCHED_WORDS];
  int tries = TRIES_BEYOND_CUT;
  for (uint64_t at = start; at - start < SEARCHED_BEYOND_CUT; at += sizeof words) {
    if (!memory_read(&walk->memory, at, words, sizeof words)) break;
    for (size_t i = 0; i < SEARCHED_WORDS; i++) {
      if (!routine_holds(&cpython.loop, words[i])) continue;
      struct search search = {at + (i + 1) * WORD, true, SEARCHED_WORDS + REGISTER_COUNT, {0}};
      memory_read(&walk->memory, search.stack - REGISTER_COUNT * (uint64_t)WORD, search.words,
                  sizeof search.words);
      if (try_words(walk, calls, &search)) return true;
      if (!--tries) return false;
    }
  }
  return false;
}

/* The loop's frame may be megabytes away, as under a BLAS. Only a thread that walks its own stack
 * can tell by the state alone that this is still its own. */
static bool search_beyond_cut(struct walk *walk, struct loop_calls *calls) {
  uint64_t hint = (uintptr_t)walk->host_hint;
  uint64_t record = walk->memory.pipe ? 0 : first_record(&walk->memory, calls, hint);
  if (record != TOO_FAR && record < calls->stack_start) return search_stack(walk, calls);
  read_calls(walk, calls, hint);
  return true;
}

/* ---- For the walk ---- */

void cpython_calls_begin(struct loop_calls *calls, uint64_t stack_pointer) {
  calls->count = calls->state = calls->thread = calls->hinted_record = calls->record_offset = 0;
  calls->stack_start = stack_pointer;
}

bool cpython_calls_find(struct walk *walk, struct loop_calls *calls, enum walk_place place) {
  if (place == AT_OTHER_FRAME && (calls->state || !walk->host_hint)) return false;
  struct memory *memory = &walk->memory;
  calls->finalizer = shutdown_hold(memory);
  bool is_found = place == AT_CUT ? search_beyond_cut(walk, calls)
                                  : search_frame(walk, calls, place == AT_LOOP);
  if (is_found && may_read(calls, calls->state)) {
    if (calls->thread) cpython_name_thread(walk, calls->thread);
    if (!walk->sample.labels)
      walk->sample.labels = cpython_read_labels(memory, &cpython_labels, calls->state);
  }
  if (!calls->finalizer) shutdown_release();
  return is_found;
}
