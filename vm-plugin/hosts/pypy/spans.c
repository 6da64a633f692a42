/* Collects the spans of a block, and maps it to the source without any help from the compiler.
 *
 * The codemap says where each inlined call begins and ends. The guards that have resume data of
 * their own are landmarks, and what lies between two of them comes from the lines between theirs.
 *
 * The codemap gives a bridge the calls that were active at its guard's instruction. But the bridge
 * begins where the guard resumes, which may be before some of them began or after others ended. So
 * the calls that a block inherits are taken from its landmarks. */
#include "vm-plugin/hosts/pypy/blocks.h"

#include "protocol/base/containers.h"

#include <stdlib.h>

/* ---- Collecting spans ---- */

static void describe_once(struct spans *spans, struct python_function *function) {
  if (function->described_for != spans->code_id)
    pypy_function_describe(function, &spans->writer.records);
  function->described_for = spans->code_id;
}

void pypy_spans_add_frame(struct spans *spans, struct python_function *function,
                          struct position lines) {
  if (!function) return;
  describe_once(spans, function);
  lines.function = function->id;
  code_writer_add_frame(&spans->writer, lines);
  if (!spans->begins.function) spans->begins = lines;
}

void pypy_spans_add_step(struct spans *spans, struct python_function *function, uint32_t line,
                         struct text bytecode) {
  if (!function) return;
  describe_once(spans, function);
  code_writer_add_step(&spans->writer, (struct position){function->id, line, line}, bytecode);
}

void pypy_spans_add(struct spans *spans, uint32_t offset) {
  struct code_writer *writer = &spans->writer;
  code_writer_merge_span(writer, writer->span_count ? offset - spans->anatomy->entry : 0);
}

/* Gives the open span the stack of the span that holds `offset`. That is searched for from `*at` up
 * to `end` in the writer's spans, and `*at` is left there. */
static void copy_stack(struct code_writer *writer, uint32_t offset, size_t *at, size_t end) {
  struct cursor rest = cursor_over(writer->spans.data + *at, end - *at);
  struct code_span found = {0}, next;
  for (size_t begin = *at; code_span_read(&rest, &next) && next.fixed.offset <= offset;
       begin = end - rest.left) {
    found = next;
    *at = begin;
  }
  for (struct position frame; code_span_next_frame(&found, &frame);)
    code_writer_add_frame(writer, frame);
}

void pypy_spans_finish(struct spans *spans) {
  const struct anatomy *anatomy = spans->anatomy;
  size_t body_end = spans->writer.spans.size, at = 0;
  for (size_t i = 0; i < anatomy->slow_path_count && body_end; i++) {
    copy_stack(&spans->writer, anatomy->slow_paths[i].from - anatomy->entry, &at, body_end);
    pypy_spans_add(spans, anatomy->slow_paths[i].start);
  }
  pypy_spans_add_frame(spans, pypy_function_by_number(spans->block->root, 0), (struct position){0});
  if (anatomy->stubs < anatomy->size) pypy_spans_add(spans, anatomy->stubs);
}

/* ---- Which bytecodes can have run between two places in a trace ----
 *
 * A trace only goes forward, except at the jump that closes a loop. */

/* The start of a handler of exceptions has no such bytecode, and so no line. */
uint32_t pypy_line_before(const struct python_function *function, uint32_t position) {
  if (!pypy.instructions.jump_unit) return 0;
  struct text bytecode = function->parts[PART_BYTECODE];
  uint32_t found = 0;
  for (struct bytecode_instruction at = {0}; bytecode_next(&pypy.instructions, bytecode, &at);) {
    if ((!(at.traits & OPCODE_LEAVES) && at.end == position) ||
        (at.traits & (OPCODE_JUMPS_TO | OPCODE_JUMPS_BY) && at.target == position)) {
      uint32_t line = pypy_function_lines(function, at.position, at.position).line;
      if (found && found != line) return 0;
      found = line;
    }
  }
  return found;
}

struct bytecode_range {
  uint32_t first, last;
};

static const struct bytecode_range everything = {0, INT32_MAX};

/* Moves on to the next jump back. */
static bool next_loop(struct text bytecode, struct bytecode_instruction *at) {
  while (bytecode_next(&pypy.instructions, bytecode, at))
    if (at->traits & OPCODE_JUMPS_TO && at->target <= at->position) return true;
  return false;
}

/* The last jump back to `head`; 0 if it heads no loop. */
static uint32_t end_of_loop(struct text bytecode, uint32_t head) {
  uint32_t end = 0;
  for (struct bytecode_instruction jump = {0}; next_loop(bytecode, &jump);)
    if (jump.target == head) end = jump.position;
  return end;
}

static struct bytecode_range outermost_loop(struct text bytecode, uint32_t position) {
  struct bytecode_range found = {position, 0};
  for (struct bytecode_instruction jump = {0}; next_loop(bytecode, &jump);) {
    if (jump.position < position || jump.target > position) continue;
    if (jump.target < found.first) found.first = jump.target;
    found.last = jump.position;
  }
  return found.last ? found : everything;
}

/* Either place may be NO_POSITION. `stays_in_loop` says that the trace goes round a loop of this
 * function, and so never leaves the outermost one. */
static struct bytecode_range bytecode_between(struct text bytecode, uint32_t from, uint32_t to,
                                              bool stays_in_loop) {
  if (from < to && to != NO_POSITION) return (struct bytecode_range){from, to};
  struct bytecode_range range = everything;
  if (!pypy.instructions.jump_unit) return range;
  if (stays_in_loop && from != to) range = outermost_loop(bytecode, from < to ? from : to);
  if (from != NO_POSITION) range.first = from;
  if (to == NO_POSITION) return range;
  /* The jump that closes a loop already counts as being at the loop's head. */
  uint32_t end = end_of_loop(bytecode, to);
  range.last = end ? end : to;
  return range.first <= range.last ? range : everything;
}

/* ---- The outline: spans from the codemap and the landmarks ---- */

/* The Python activations at one offset, outermost first. */
struct nest {
  const struct block_activation *levels[INLINED_MAX];
  size_t count, inherited;
};

struct guard_landmark {
  uint32_t end, call;                     /* as in its guard */
  size_t inherited_by_codemap, inherited; /* how many calls began before the block was entered */
  size_t first_frame;
};

struct outline {
  const struct spans *spans;
  struct buffer landmarks, frames;
  bool is_codemap_wrong;
};

/* One frame of a stretch of code. */
struct level {
  struct python_function *function;
  const struct block_activation *activation; /* NULL if it is inherited */
  size_t index;                              /* among the inherited, or among the others */
};

static void nest_at(const struct spans *spans, uint32_t offset, struct nest *nest) {
  nest->count = nest->inherited = 0;
  for (size_t i = 0; i < spans->block->activation_count && nest->count < INLINED_MAX;) {
    const struct block_activation *at = &spans->activations[i];
    if (at->start > offset) break;
    size_t after = at->skip / (sizeof *at / WORD);
    i = at->stop > offset || after <= i ? i + 1 : after;
    if (at->stop <= offset || !at->number) continue;
    nest->levels[nest->count++] = at;
    nest->inherited += at->start == 0;
  }
}

static bool may_be(const struct resume_frame *frame, uint64_t number) {
  return !frame->number || frame->number == number;
}

/* Removes the frames that the codemap lacks, if all of those may be in `yield from`. Returns how
 * many are left. */
static size_t drop_delegators(const struct nest *nest, struct resume_frame *frames, size_t count) {
  if (count <= nest->count) return count;
  struct resume_frame kept[INLINED_MAX];
  size_t at = 0;
  for (size_t i = 0; i < nest->count; i++) {
    uint64_t number = nest->levels[i]->number;
    bool is_resumed = at && pypy_can_be_resumed(pypy_function_by_number(number, 0));
    while (is_resumed && count - at > nest->count - i && pypy_may_be_delegating(&frames[at]) &&
           (!may_be(&frames[at], number) || may_be(&frames[at + 1], number)))
      at++;
    if (!may_be(&frames[at], number)) return count;
    kept[i] = frames[at++];
  }
  for (; at < count; at++)
    if (!pypy_may_be_delegating(&frames[at])) return count;
  memcpy(frames, kept, nest->count * sizeof *frames);
  return nest->count;
}

static void add_landmark(struct outline *outline, struct memory *heap, const struct guard *guard) {
  struct resume_frame frames[INLINED_MAX];
  size_t count = pypy_resume_frames(heap, outline->spans->block->start + guard->slot, frames);
  struct nest nest;
  if (count) nest_at(outline->spans, guard->end - 1, &nest);
  if (count) count = drop_delegators(&nest, frames, count);
  if (!count || count < nest.count - nest.inherited) return;
  struct guard_landmark landmark = {guard->end, guard->call, nest.inherited,
                                    count - (nest.count - nest.inherited),
                                    outline->frames.size / sizeof(struct outline_frame)};
  for (size_t i = 0; i < count; i++) {
    bool is_comparable = i >= landmark.inherited || landmark.inherited == nest.inherited;
    uint64_t in_codemap = is_comparable ? nest.levels[i + nest.count - count]->number : 0;
    if (!frames[i].number) frames[i].number = in_codemap;
    if (frames[i].number != in_codemap && i >= landmark.inherited) return;
    outline->is_codemap_wrong |= frames[i].number != in_codemap;
  }
  for (size_t i = 0; i < count; i++) {
    struct outline_frame frame = {pypy_function_by_number(frames[i].number, frames[i].code),
                                  frames[i].position};
    buffer_add(&outline->frames, &frame, sizeof frame);
  }
  if (!outline->frames.failed) buffer_add(&outline->landmarks, &landmark, sizeof landmark);
}

static size_t landmark_count(const struct outline *outline) {
  return outline->landmarks.size / sizeof(struct guard_landmark);
}

static const struct guard_landmark *landmark_at(const struct outline *outline, size_t index) {
  return index < landmark_count(outline)
             ? (const struct guard_landmark *)outline->landmarks.data + index
             : NULL;
}

static const struct outline_frame *frames_of(const struct outline *outline,
                                             const struct guard_landmark *landmark) {
  return (const struct outline_frame *)outline->frames.data + landmark->first_frame;
}

static void find_landmarks(struct outline *outline, size_t most) {
  const struct anatomy *anatomy = outline->spans->anatomy;
  struct memory *heap = pypy.numbering_type ? heap_open() : NULL;
  uint32_t last = 0;
  for (size_t i = 0; heap && i < anatomy->guard_count && landmark_count(outline) < most; i++) {
    if (anatomy->guards[i].end <= last) continue;
    last = anatomy->guards[i].end;
    add_landmark(outline, heap, &anatomy->guards[i]);
  }
}

/* A stretch of code, and the landmarks at or beyond its two ends, which may be NULL. */
struct stretch {
  uint32_t start;
  const struct guard_landmark *before, *after;
  struct level levels[2 * INLINED_MAX];
  size_t count;
};

static void find_levels(const struct outline *outline, struct stretch *stretch) {
  struct nest nest;
  nest_at(outline->spans, stretch->start, &nest);
  const struct guard_landmark *nearest = stretch->after;
  if (!nearest || nearest->inherited_by_codemap != nest.inherited) nearest = stretch->before;
  if (nearest && nearest->inherited_by_codemap != nest.inherited) nearest = NULL;
  size_t inherited = nearest ? nearest->inherited : nest.inherited;
  if (!nearest && outline->is_codemap_wrong && inherited > 1) inherited = 1;
  stretch->count = 0;
  for (size_t i = 0; i < inherited; i++)
    stretch->levels[stretch->count++] =
        (struct level){nearest ? frames_of(outline, nearest)[i].function
                               : pypy_function_by_number(nest.levels[i]->number, 0),
                       NULL, i};
  for (size_t i = nest.inherited; i < nest.count; i++)
    stretch->levels[stretch->count++] = (struct level){
        pypy_function_by_number(nest.levels[i]->number, 0), nest.levels[i], i - nest.inherited};
}

static bool is_within(const struct guard_landmark *landmark, const struct level *level) {
  if (!landmark) return false;
  if (!level->activation) return level->index < landmark->inherited;
  return landmark->end > level->activation->start && landmark->end <= level->activation->stop;
}

static uint32_t position_at(const struct outline *outline, const struct guard_landmark *landmark,
                            const struct level *level) {
  if (!is_within(landmark, level)) return NO_POSITION;
  size_t index = level->index + (level->activation ? landmark->inherited : 0);
  const struct outline_frame *frame = &frames_of(outline, landmark)[index];
  return frame->function == level->function ? frame->position : NO_POSITION;
}

static struct position lines_of(const struct outline *outline, const struct stretch *stretch,
                                size_t index) {
  const struct anatomy *anatomy = outline->spans->anatomy;
  const struct level *level = &stretch->levels[index];
  const struct guard_landmark *before = stretch->before, *after = stretch->after;
  bool is_in_loop = anatomy->loop && stretch->start >= anatomy->loop;
  if (before && is_in_loop && before->end <= anatomy->loop) before = NULL;
  if (after && !is_in_loop && anatomy->loop && after->end > anatomy->loop) after = NULL;
  uint32_t from = position_at(outline, before, level), to = position_at(outline, after, level);

  bool has_callee = index + 1 < stretch->count;
  if (has_callee && from != NO_POSITION && is_within(before, level + 1))
    return pypy_function_lines(level->function, from, from);
  if (after && to != NO_POSITION &&
      ((has_callee && is_within(after, level + 1)) ||
       (after->call && stretch->start >= after->call)))
    return pypy_function_lines(level->function, to, to);
  bool stays_in_loop = index == 0 && (is_in_loop || (anatomy->loop && !anatomy->is_bridge));
  struct bytecode_range range =
      bytecode_between(level->function->parts[PART_BYTECODE], from, to, stays_in_loop);
  return pypy_function_lines(level->function, range.first, range.last);
}

DEFINE_ORDER(compare_offsets, uint32_t, COMPARE(*a, *b));

static void add_cut(struct buffer *cuts, const struct anatomy *anatomy, uint64_t offset) {
  if (offset >= anatomy->entry && offset < anatomy->body_end)
    buffer_add(cuts, &(uint32_t){(uint32_t)offset}, sizeof(uint32_t));
}

static size_t find_cuts(const struct outline *outline, struct buffer *cuts) {
  const struct spans *spans = outline->spans;
  add_cut(cuts, spans->anatomy, spans->anatomy->entry);
  add_cut(cuts, spans->anatomy, spans->anatomy->loop);
  for (size_t i = 0; i < spans->block->activation_count; i++) {
    add_cut(cuts, spans->anatomy, spans->activations[i].start);
    add_cut(cuts, spans->anatomy, spans->activations[i].stop);
  }
  for (size_t i = 0; i < landmark_count(outline); i++) {
    add_cut(cuts, spans->anatomy, landmark_at(outline, i)->call);
    add_cut(cuts, spans->anatomy, landmark_at(outline, i)->end);
  }
  size_t count = cuts->size / sizeof(uint32_t);
  if (count) qsort(cuts->data, count, sizeof(uint32_t), compare_offsets);
  return count;
}

static void outline_free(struct outline *outline) {
  buffer_free(&outline->landmarks);
  buffer_free(&outline->frames);
}

void pypy_outline_describe(struct spans *spans) {
  struct outline outline = {.spans = spans};
  find_landmarks(&outline, SIZE_MAX);
  struct buffer room = {0};
  size_t count = find_cuts(&outline, &room), next = 0;
  const uint32_t *cuts = (const uint32_t *)room.data;
  struct stretch stretch;
  for (size_t i = 0; i < count; i++) {
    if (i && cuts[i] == cuts[i - 1]) continue;
    stretch.start = cuts[i];
    while (next < landmark_count(&outline) && landmark_at(&outline, next)->end <= cuts[i]) next++;
    stretch.before = landmark_at(&outline, next - 1);
    stretch.after = landmark_at(&outline, next);
    find_levels(&outline, &stretch);
    for (size_t level = stretch.count; level-- > 0;)
      if (stretch.levels[level].function)
        pypy_spans_add_frame(spans, stretch.levels[level].function,
                             lines_of(&outline, &stretch, level));
    pypy_spans_add(spans, cuts[i]);
  }
  buffer_free(&room);
  outline_free(&outline);
}

size_t pypy_outline_entry(const struct spans *spans, struct outline_frame frames[INLINED_MAX]) {
  struct outline outline = {.spans = spans};
  find_landmarks(&outline, 1);
  struct stretch stretch = {spans->anatomy->entry, .after = landmark_at(&outline, 0)};
  find_levels(&outline, &stretch);
  size_t count = 0;
  for (; count < stretch.count && !stretch.levels[count].activation; count++) {
    const struct level *level = &stretch.levels[count];
    frames[count] =
        (struct outline_frame){level->function, position_at(&outline, stretch.after, level)};
  }
  outline_free(&outline);
  return count;
}
