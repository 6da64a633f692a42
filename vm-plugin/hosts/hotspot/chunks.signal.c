#include "vm-plugin/hosts/hotspot/chunks.h"

#include "vm-plugin/hosts/hotspot/callers.h"
#include "vm-plugin/hosts/hotspot/methods.h"

/* In either state, a collection that stops the world must wait for the thread. */
enum { THREAD_IN_JVM = 6, THREAD_IN_JAVA = 8 };

/* It is checked by the chunk, which refers to the same continuation. */
enum { ENTRY_CONTINUATION = 16 };

static bool is_set(const bool *option) { return option && *option; }

/* `offset` is the JVM's variable that says where the field is. */
static uint64_t place_of(struct memory *memory, uint64_t object, uint64_t offset) {
  return object + memory_u32(memory, offset);
}

static uint64_t reference_in(struct memory *memory, uint64_t object, uint64_t offset) {
  uint64_t place = place_of(memory, object, offset);
  if (!is_set(hotspot.has_short_references)) return memory_u64(memory, place);
  uint64_t reference = memory_u32(memory, place);
  if (!reference) return 0;
  return field_of(0, hotspot.reference_base) + (reference << field_of(0, hotspot.reference_shift));
}

/* In a chunk, the interpreter's pointers into the stack are counts of words from where they lie. */
static uint64_t frame_pointer_at(struct memory *memory, uint64_t sp) {
  return sp - 16 + 8 * memory_u64(memory, sp - 16);
}

static uint64_t slot_target(struct memory *memory, uint64_t fp, int64_t slot) {
  return fp + 8 * memory_u64(memory, fp + slot);
}

static void enter(struct memory *memory, struct chunk_reader *reader, uint64_t chunk) {
  const struct private_variables *own = &hotspot.variables;
  uint64_t start = place_of(memory, chunk, own->chunk_stack);
  reader->chunk = chunk;
  reader->failed |= reference_in(memory, chunk, own->chunk_continuation) != reader->continuation;
  reader->sp = start + 8 * (uint64_t)memory_u32(memory, place_of(memory, chunk, own->chunk_sp));
  reader->end = start + 8 * (uint64_t)memory_u32(memory, place_of(memory, chunk, own->chunk_end));
  reader->caller_sp = reader->sp;
}

struct chunk_reader chunks_open(struct memory *memory, uint64_t thread, uint64_t entry) {
  uint64_t state = guarded_field(memory, thread, hotspot.thread_state);
  bool is_still = !is_set(hotspot.moves_concurrently[0]) &&
                  !is_set(hotspot.moves_concurrently[1]) &&
                  (state == THREAD_IN_JAVA || state == THREAD_IN_JVM);
  struct chunk_reader reader = {memory_u64(memory, entry + ENTRY_CONTINUATION),
                                .failed = !is_still || !hotspot.variables.chunk_end};
  if (!reader.failed)
    enter(memory, &reader,
          reference_in(memory, reader.continuation, hotspot.variables.first_chunk));
  return reader;
}

bool chunks_next(struct memory *memory, struct chunk_reader *reader, struct java_frame *frame) {
  for (unsigned left = SAMPLE_MAX_FRAMES; !reader->failed && reader->sp + 16 >= reader->end;
       left--) {
    uint64_t next = reference_in(memory, reader->chunk, hotspot.variables.next_chunk);
    if (!next) return false;
    reader->failed |= !left;
    enter(memory, reader, next);
  }
  if (reader->failed) return false;
  uint64_t sp = reader->sp;
  *frame = (struct java_frame){memory_u64(memory, sp - 8), reader->caller_sp, 0};
  struct blob blob;
  if (is_in_interpreter(frame->pc)) {
    frame->fp = frame_pointer_at(memory, sp);
    bool is_last = slot_target(memory, frame->fp, SLOT_LOCALS) + 8 >= reader->end;
    reader->sp = is_last ? reader->end : frame->fp + 16;
    reader->caller_sp = slot_target(memory, frame->fp, SLOT_CALLER_SP);
  } else if (blob_find(frame->pc, &blob)) {
    reader->sp = reader->caller_sp = frame->sp + blob.frame_size;
  }
  reader->failed = reader->sp <= sp;
  return !reader->failed;
}
