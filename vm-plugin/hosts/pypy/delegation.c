/* Puts back the generators and coroutines that wait in `yield from` or `await`.
 *
 * PyPy resumes the innermost of a chain without running the others' bytecode, so they are in
 * neither the codemap nor the list of operations. But a guard's resume data has a frame for each,
 * which says how many are missing, and where. Only a frame that the JIT has optimised away tells
 * its code. The others are known by the constants that the block loads, since resuming a generator
 * begins with a check of its code. One that stays unknown gets a frame that marks the gap. */
#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/base/map.h"
#include "vm-plugin/hosts/pypy/blocks.h"

#include <stdlib.h>

enum { SEVERAL = 2, FACTS_MOST = 1 << 16, OBJECT_WORDS = 12, NO_GUARD = INLINED_MAX };

/* `position` is in the bytecode. */
static uint8_t traits_at(struct text bytecode, size_t position) {
  return pypy.instructions.traits[(uint8_t)bytecode.data[position]];
}

static bool has_opcode(const struct python_function *function, enum opcode_trait trait) {
  struct text bytecode = function ? function->parts[PART_BYTECODE] : text_of("");
  for (size_t at = 0; at < bytecode.size; at += INSTRUCTION_SIZE)
    if (traits_at(bytecode, at) & trait) return true;
  return false;
}

static bool can_delegate(const struct python_function *function) {
  return has_opcode(function, OPCODE_DELEGATES);
}

bool pypy_can_be_resumed(const struct python_function *function) {
  return has_opcode(function, OPCODE_YIELDS);
}

bool pypy_may_be_delegating(const struct resume_frame *frame) {
  if (!frame->number) return true;
  const struct python_function *function = pypy_function_by_number(frame->number, frame->code);
  struct text bytecode = function ? function->parts[PART_BYTECODE] : text_of("");
  return frame->position < bytecode.size && traits_at(bytecode, frame->position) & OPCODE_DELEGATES;
}

/* ---- What earlier blocks have shown. A bridge does not check again what its loop has checked. */

/* Each is a function's id, or SEVERAL. */
static struct map facts;

static void learn(uint64_t key, uint64_t id) {
  if (facts.count > FACTS_MOST) map_free(&facts);
  uint64_t known = map_get(&facts, key);
  map_put(&facts, key, !known || known == id ? id : SEVERAL);
}

/* ---- The block ---- */

/* Part of a span, which ends at the next guard at the latest. */
struct piece {
  struct code_span span;
  uint32_t offset;           /* in the block */
  size_t depth;              /* of the span's stack */
  const struct guard *guard; /* that it ends in, or NULL */
  size_t missing;            /* how many more frames that guard has; or NO_GUARD */
};

struct code_load {
  uint32_t offset;
  struct python_function *function;
};

/* Frames that are missing in one place, outermost first. A NULL function is not known. */
struct gap {
  size_t count;
  struct outline_frame frames[INLINED_MAX];
};

/* One call of a function: the pieces up to `end`, all of which have it in their stack. */
struct call {
  size_t end;
  uint64_t function;
  size_t missing;      /* in all the gaps outside it */
  uint32_t since;      /* where the latest call that it has made ended, or else it began */
  struct gap gap;      /* between it and its caller */
  struct gap previous; /* that of the latest call that it has made */
};

struct delegation {
  struct spans *spans;
  struct memory *heap;
  uint64_t family; /* the key of the one function that may delegate in this loop and its bridges */
  struct buffer pieces, loads;
  size_t gaps[2]; /* how many calls have had one so far: before the loop, and in it */
  struct call calls[INLINED_MAX + 1]; /* by depth; the first stands for the block */
};

static struct position frame_at(const struct piece *piece, size_t depth) {
  struct position position;
  memcpy(&position, piece->span.stack.at + (piece->depth - depth) * sizeof position,
         sizeof position);
  return position;
}

static struct python_function *function_at(struct memory *heap, uint64_t code) {
  return pypy_function_by_number(code ? pypy_code_number(heap, code) : 0, code);
}

static uint64_t constant_in(const struct delegation *all, uint32_t slot) {
  return pypy_object(all->heap, all->spans->block->start + slot);
}

static void find_loads(struct delegation *all) {
  const struct anatomy *anatomy = all->spans->anatomy;
  for (uint32_t at = anatomy->entry, slot; anatomy_next_constant(anatomy, &at, &slot);) {
    struct python_function *function = function_at(all->heap, constant_in(all, slot));
    if (pypy_can_be_resumed(function))
      buffer_add(&all->loads, &(struct code_load){at, function}, sizeof(struct code_load));
    if (can_delegate(function)) learn(all->family, function->id);
  }
}

/* A generator that is itself a constant is not checked. Its code is one of its fields. */
static void find_constant_generators(struct delegation *all) {
  const struct anatomy *anatomy = all->spans->anatomy;
  for (uint32_t at = anatomy->entry, slot; anatomy_next_constant(anatomy, &at, &slot);) {
    uint64_t words[OBJECT_WORDS];
    memory_read(all->heap, constant_in(all, slot), words, sizeof words);
    for (size_t i = 1; i < OBJECT_WORDS; i++) {
      struct python_function *function = function_at(all->heap, words[i]);
      if (can_delegate(function)) learn(all->family, function->id);
    }
  }
}

static bool has_resumed_call(struct cursor spans) {
  struct position frame;
  uint64_t last = 0;
  for (struct code_span span; code_span_read(&spans, &span);)
    while (code_span_next_frame(&span, &frame)) {
      if (frame.function != last && pypy_can_be_resumed(pypy_function_by_id(frame.function)))
        return true;
      last = frame.function;
    }
  return false;
}

/* Returns whether any guard has more frames than its span. */
static bool find_pieces(struct delegation *all, struct cursor spans) {
  const struct anatomy *anatomy = all->spans->anatomy;
  const struct guard *guard = anatomy->guards, *guards_end = guard + anatomy->guard_count;
  bool is_any_missing = false;
  struct code_span span, next;
  for (bool has_span = code_span_read(&spans, &span); has_span; span = next) {
    has_span = code_span_read(&spans, &next);
    uint32_t end = has_span ? anatomy->entry + next.fixed.offset : anatomy->body_end;
    struct piece piece = {span, anatomy->entry + span.fixed.offset,
                          span.stack.left / sizeof(struct position), .guard = NULL};
    if (piece.depth > INLINED_MAX) return false;
    do {
      while (guard < guards_end && guard->end <= piece.offset) guard++;
      piece.guard = guard < guards_end && guard->end <= end ? guard : NULL;
      size_t count =
          piece.guard ? pypy_resume_depth(all->heap, all->spans->block->start + guard->slot) : 0;
      piece.missing =
          count && count >= piece.depth ? minimum(count - piece.depth, NO_GUARD) : NO_GUARD;
      is_any_missing |= piece.missing && piece.missing != NO_GUARD;
      buffer_add(&all->pieces, &piece, sizeof piece);
      piece.offset = piece.guard ? guard->end : end;
      piece.span.steps.left = piece.span.ir.size = 0;
    } while (piece.offset < end);
  }
  return is_any_missing && !all->pieces.failed;
}

/* ---- Naming the frames of a gap ---- */

/* The generators whose code is checked between two offsets. */
static void list_checked(const struct delegation *all, uint32_t from, uint32_t to,
                         struct gap *checked) {
  checked->count = 0;
  for (EACH_ITEM(const struct code_load, load, all->loads))
    if (load->offset > from && load->offset <= to && checked->count < INLINED_MAX)
      checked->frames[checked->count++] = (struct outline_frame){load->function, NO_POSITION};
}

static bool all_can_delegate(const struct gap *gap) {
  for (size_t i = 0; i < gap->count; i++)
    if (!can_delegate(gap->frames[i].function)) return false;
  return true;
}

/* A loop repeats its first iteration without the checks, so their gaps are the same in turn. */
static void repeat_gap(struct delegation *all, uint64_t key, uint32_t offset, struct gap *gap) {
  uint32_t loop = all->spans->anatomy->loop;
  bool is_in_loop = loop && offset >= loop;
  key = hash_word(hash_word(key, all->spans->code_id), all->gaps[is_in_loop]++);
  for (size_t i = 0; loop && i < gap->count; i++) {
    struct python_function **function = &gap->frames[i].function;
    uint64_t fact = hash_word(hash_word(key, gap->count), i);
    if (*function && !is_in_loop) learn(fact, (*function)->id);
    if (!*function) *function = pypy_function_by_id(map_get(&facts, fact));
  }
}

/* `proved` is NULL unless the block shows here what the frames are. */
static void name_gap(struct delegation *all, uint64_t key, uint32_t offset,
                     const struct gap *proved, struct gap *gap) {
  const struct anatomy *anatomy = all->spans->anatomy;
  bool is_first_time = !anatomy->is_bridge && (!anatomy->loop || offset < anatomy->loop);
  for (size_t i = 0; i < gap->count; i++) {
    struct python_function **function = &gap->frames[i].function;
    uint64_t fact = hash_word(hash_word(key, gap->count), i);
    if (!*function && proved) *function = proved->frames[i].function;
    if (*function || is_first_time) learn(fact, *function ? (*function)->id : SEVERAL);
    if (!*function) *function = pypy_function_by_id(map_get(&facts, fact));
    if (!*function && all->spans->block->root)
      *function = pypy_function_by_id(map_get(&facts, all->family));
  }
}

/* Takes what the guard's own data says of `count` frames, from the one at `first`. */
static void read_gap(struct delegation *all, const struct guard *guard, size_t first, size_t count,
                     struct gap *gap) {
  struct resume_frame frames[INLINED_MAX];
  size_t known = pypy_resume_frames(all->heap, all->spans->block->start + guard->slot, frames);
  for (gap->count = 0; gap->count < count; gap->count++) {
    struct resume_frame frame = {.position = NO_POSITION};
    if (first + gap->count < known) frame = frames[first + gap->count];
    bool is_known = frame.number && pypy_may_be_delegating(&frame);
    gap->frames[gap->count] =
        is_known ? (struct outline_frame){pypy_function_by_number(frame.number, 0), frame.position}
                 : (struct outline_frame){NULL, NO_POSITION};
  }
}

static uint64_t key_of_gap(const struct delegation *all, uint64_t caller, uint64_t callee) {
  return hash_word(hash_word(all->family, caller), callee);
}

/* Begins the call that the piece at `first` has at that depth. */
static void begin_call(struct delegation *all, size_t first, size_t depth) {
  const struct piece *pieces = ITEMS(all->pieces, struct piece), *least = &pieces[first];
  struct call *call = &all->calls[depth], *caller = call - 1;
  call->function = frame_at(least, depth).function;
  call->since = least->offset;
  call->missing = caller->missing;
  call->gap.count = call->previous.count = 0;
  for (call->end = first; call->end < caller->end && pieces[call->end].depth >= depth &&
                          frame_at(&pieces[call->end], depth).function == call->function;
       call->end++)
    if (pieces[call->end].missing < least->missing) least = &pieces[call->end];
  struct python_function *function = pypy_function_by_id(call->function);
  bool is_root = depth == 1 && all->spans->block->root;
  if (is_root || !pypy_can_be_resumed(function) || least->missing <= caller->missing) return;

  /* Once the innermost has ended, the one that waited for it runs. */
  struct gap checked, *previous = &caller->previous;
  list_checked(all, caller->since, call->since, &checked);
  if (checked.count && checked.frames[checked.count - 1].function == function) checked.count--;
  bool takes_over = !checked.count && previous->count &&
                    previous->frames[previous->count - 1].function == function;
  if (takes_over) {
    checked = *previous;
    checked.count--;
  }
  if (least->missing == NO_GUARD) {
    if (takes_over) call->gap = checked;
  } else {
    read_gap(all, least->guard, depth - 1 + caller->missing, least->missing - caller->missing,
             &call->gap);
    bool is_proved = checked.count == call->gap.count && all_can_delegate(&checked);
    uint64_t key = key_of_gap(all, caller->function, call->function);
    name_gap(all, key, call->since, is_proved ? &checked : NULL, &call->gap);
    repeat_gap(all, key, call->since, &call->gap);
  }
  call->missing += call->gap.count;
}

/* Those that wait for what a call instruction runs. If that is other compiled code, the last frame
 * may be the callee's own, and is left out unless one more generator was checked. */
static void find_last_gap(struct delegation *all, const struct piece *piece, uint32_t from,
                          struct gap *gap) {
  const struct call *call = &all->calls[piece->depth];
  struct gap checked;
  size_t count = piece->missing - call->missing;
  list_checked(all, call->since, piece->guard->end, &checked);
  uint64_t key = key_of_gap(all, call->function, count);
  if (anatomy_calls_block(all->spans->anatomy, from, piece->guard->end)) {
    if (checked.count) learn(key, checked.count == count + 1 ? true : SEVERAL);
    count -= map_get(&facts, key) != true;
    checked.count -= checked.count > 0;
  }
  read_gap(all, piece->guard, piece->depth + call->missing, count, gap);
  bool is_proved = checked.count == count && all_can_delegate(&checked);
  name_gap(all, key, piece->offset, is_proved ? &checked : NULL, gap);
}

/* ---- Writing the spans again ---- */

static struct position lines_of(struct outline_frame frame) {
  if (frame.position != NO_POSITION)
    return pypy_function_lines(frame.function, frame.position, frame.position);
  struct text bytecode = frame.function->parts[PART_BYTECODE];
  struct position lines = {0};
  for (uint32_t at = 0; at < bytecode.size; at += INSTRUCTION_SIZE) {
    if (!(traits_at(bytecode, at) & OPCODE_DELEGATES)) continue;
    uint32_t line = pypy_function_lines(frame.function, at, at).line;
    if (!lines.line || line < lines.line) lines.line = line;
    if (line > lines.last_line) lines.last_line = line;
  }
  return lines;
}

static void add_gap(struct spans *spans, const struct gap *gap) {
  struct text none = text_of("");
  const struct text mark[PART_COUNT] = {text_of("(yield from or await)"), none, none, none};
  for (size_t i = gap->count; i-- > 0;) {
    struct outline_frame frame = gap->frames[i];
    if (!frame.function && i && !gap->frames[i - 1].function) continue;
    if (!frame.function) frame.function = pypy_function_make(mark, 0);
    if (frame.function) pypy_spans_add_frame(spans, frame.function, lines_of(frame));
  }
}

static void add_piece(struct delegation *all, struct piece piece, const struct gap *last) {
  struct code_writer *writer = &all->spans->writer;
  add_gap(all->spans, last);
  for (size_t depth = piece.depth; depth > 0; depth--) {
    code_writer_add_frame(writer, frame_at(&piece, depth));
    add_gap(all->spans, &all->calls[depth].gap);
  }
  struct position position;
  for (struct text bytecode; code_span_next_step(&piece.span, &position, &bytecode);)
    code_writer_add_step(writer, position, bytecode);
  buffer_add(&writer->ir, piece.span.ir.data, piece.span.ir.size);
  pypy_spans_add(all->spans, piece.offset);
}

static void add_pieces(struct delegation *all) {
  const struct piece *pieces = ITEMS(all->pieces, struct piece);
  size_t count = ITEM_COUNT(all->pieces, struct piece), depth = 0;
  uint32_t last_guard = all->spans->anatomy->entry;
  all->calls[0].end = count;
  for (size_t i = 0; i < count; i++) {
    for (; all->calls[depth].end <= i; depth--) {
      all->calls[depth - 1].previous = all->calls[depth].gap;
      all->calls[depth - 1].since = pieces[i].offset;
    }
    while (depth < pieces[i].depth) begin_call(all, i, ++depth);
    const struct piece *ending = &pieces[i];
    while (!ending->guard && ending + 1 < pieces + count && ending[1].depth == depth) ending++;
    struct gap last;
    last.count = 0;
    if (ending->guard && ending->guard->call && ending->missing != NO_GUARD &&
        ending->missing > all->calls[depth].missing)
      find_last_gap(all, ending, last_guard, &last);
    add_piece(all, pieces[i], &last);
    if (!pieces[i].guard) continue;
    last_guard = pieces[i].guard->end;
    if (pieces[i].guard->call) all->calls[depth].since = last_guard;
  }
}

void pypy_spans_add_delegators(struct spans *spans) {
  struct memory *heap = pypy.numbering_type ? heap_open() : NULL;
  struct delegation *all = heap ? calloc(1, sizeof *all) : NULL;
  if (!all) return;
  const struct block *block = spans->block;
  all->spans = spans;
  all->heap = heap;
  all->family = hash_word(0, block->root ? block->root : block->identity);
  struct buffer plain = spans->writer.spans;
  struct cursor cursor = cursor_over(plain.data, plain.size);
  find_loads(all);
  if ((map_get(&facts, all->family) || !block->root || has_resumed_call(cursor)) &&
      find_pieces(all, cursor)) {
    find_constant_generators(all);
    spans->writer.spans = (struct buffer){.failed = plain.failed};
    spans->writer.span_count = 0;
    add_pieces(all);
    buffer_free(&plain);
  }
  buffer_free(&all->pieces);
  buffer_free(&all->loads);
  free(all);
}
