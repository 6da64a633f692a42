/* From a sample's frames to a row of `stack`. Most samples repeat an earlier one's frames, and are
 * answered from a cache. */
#include "analysis/profile/building.h"

#include "protocol/base/hash.h"

#include <stdlib.h>

enum { CACHE_SIZE = 1 << 13 };

struct cached_stack {
  uint64_t key; /* a hash of the era and the frames */
  uint32_t row, category;
};

static uint64_t *changes_of(const struct builder_stream *stream, size_t *count) {
  *count = stream->changes.size / sizeof(uint64_t);
  return (uint64_t *)stream->changes.data;
}

void stacks_note_change(struct builder_stream *stream, uint64_t time) {
  size_t count;
  const uint64_t *changes = changes_of(stream, &count);
  stream->era = 0;
  if (count && changes[count - 1] == time) return;
  if (count && changes[count - 1] > time) stream->changes_sorted = false;
  buffer_add(&stream->changes, &time, sizeof time);
  tables_memory(stream->builder->tables, !stream->changes.failed);
}

void stacks_forget_changes(struct builder_stream *stream, uint64_t time) {
  size_t count, kept = 0;
  uint64_t *changes = changes_of(stream, &count);
  for (size_t i = 0; i < count; i++)
    if (changes[i] > time) changes[kept++] = changes[i];
  stream->changes.size = kept * sizeof *changes;
  stream->changes_sorted = false;
  stacks_note_change(stream, time);
}

static int compare_times(const void *left, const void *right) {
  uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static uint64_t era_at(struct builder_stream *stream, uint64_t time) {
  if (stream->era && stream->era_from <= time && time < stream->era_until) return stream->era;
  size_t count, low = 0;
  uint64_t *changes = changes_of(stream, &count);
  if (!stream->changes_sorted && count) qsort(changes, count, sizeof *changes, compare_times);
  stream->changes_sorted = true;
  for (size_t high = count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (changes[middle] <= time)
      low = middle + 1;
    else
      high = middle;
  }
  stream->era_from = low > 0 ? changes[low - 1] : 0;
  stream->era_until = low < count ? changes[low] : FOREVER;
  return stream->era = ++stream->builder->serial;
}

/* Generated code may lie in a library's data, and is then the better answer. But it gives way to
 * the code of a library that was loaded over it. */
struct location location_at(struct builder_stream *stream, uint64_t address, uint64_t time) {
  const struct placement *placement;
  struct generated *code = generated_at(stream, address, time, &placement);
  struct mapping *mapping = mapping_at(stream, address, time);
  if (code && (!mapping || mapping->placement.from <= placement->from ||
               !binary_piece(mapping->library->binary, address - mapping->bias).executable))
    return (struct location){code, NULL, address - placement->start};
  return (struct location){NULL, mapping, mapping ? address - mapping->bias : address};
}

static struct location location_of(struct builder_stream *stream, const struct frame *frame,
                                   uint64_t time) {
  unsigned back = frame->flags & FRAME_RETURN ? 1 : 0;
  if (frame->kind == FRAME_ADDRESS) return location_at(stream, frame->value - back, time);
  uint64_t offset = frame->detail >= back ? frame->detail - back : 0;
  struct generated *code = generated_by_id(stream, frame->value, offset);
  return (struct location){code, NULL, code ? offset : 0};
}

static bool is_machine_frame(const struct frame *frame) {
  return frame->kind == FRAME_ADDRESS || frame->kind == FRAME_CODE;
}

void stacks_add_frame(struct builder *builder, struct frame_row frame) {
  uint32_t row = tables_frame(builder->tables, &frame);
  buffer_add(&builder->frames, &row, sizeof row);
}

static void add_other_frame(struct builder *builder, const struct frame *frame) {
  struct frame_row row = {0};
  if (frame->kind == FRAME_GUEST && frame->value) {
    row.function = function_row(builder, frame->value);
    row.line = row.last_line = frame->detail;
    row.machinery = (frame->flags & FRAME_MACHINERY) != 0;
  } else {
    row.cut = frame->kind == FRAME_CUT && frame->detail ? frame->detail : CUT_UNREADABLE;
  }
  stacks_add_frame(builder, row);
}

static bool is_in_libc(struct builder_stream *stream, const struct frame *frame, uint64_t time) {
  struct mapping *mapping = location_of(stream, frame, time).mapping;
  return mapping && strcmp(binary_name(mapping->library->binary), "libc.so.6") == 0;
}

/* What libc runs to launch a VM's process or thread is machinery too: it must not be charged with
 * the VM's start. Returns the index of the innermost such frame, or `count`. */
static size_t find_launch(struct builder_stream *stream, const struct frame *frames, size_t count,
                          uint64_t time) {
  size_t at = count;
  while (at > 0 && is_machine_frame(&frames[at - 1]) &&
         (at == count || is_in_libc(stream, &frames[at - 1], time)))
    at--;
  return at > 0 && frames[at - 1].flags & FRAME_MACHINERY ? at : count;
}

/* Fills the builder's `frames`, innermost first, and returns the category of the first. */
static enum category expand(struct builder_stream *stream, const struct frame *frames, size_t count,
                            uint64_t time) {
  enum category first = CATEGORY_UNKNOWN;
  stream->builder->frames.size = 0;
  if (count == 0) stacks_add_frame(stream->builder, (struct frame_row){.cut = CUT_UNREADABLE});
  size_t launch = find_launch(stream, frames, count, time);
  for (size_t i = 0; i < count; i++) {
    if (!is_machine_frame(&frames[i])) {
      add_other_frame(stream->builder, &frames[i]);
      continue;
    }
    struct location at = location_of(stream, &frames[i], time);
    bool machinery = frames[i].flags & FRAME_MACHINERY || i >= launch, leaf = i == 0;
    bool stand_in =
        i + 1 < count && frames[i + 1].kind == FRAME_GUEST && frames[i + 1].flags & FRAME_STAND_IN;
    enum category category = CATEGORY_UNKNOWN;
    if (at.code) {
      category = generated_category(at.code);
      if (generated_add_frames(stream, at.code, at.offset, time, machinery, stand_in) && stand_in)
        i++;
    } else if (at.mapping) {
      category = native_add_frames(stream, at.mapping, at.offset, time, machinery, leaf);
    } else {
      stacks_add_frame(stream->builder,
                       (struct frame_row){.offset = at.offset, .machinery = machinery || stand_in});
    }
    if (leaf) first = category;
  }
  return first;
}

uint32_t stacks_resolve(struct builder_stream *stream, const struct record_sample *sample,
                        bool may_wait, enum category *category) {
  struct builder *builder = stream->builder;
  if (!builder->stack_cache) builder->stack_cache = calloc(CACHE_SIZE, sizeof(struct cached_stack));
  if (!tables_memory(builder->tables, builder->stack_cache != NULL)) return 0;
  const struct frame *frames = (const struct frame *)(sample + 1);
  uint64_t time = sample->header.time;
  uint64_t key = hash_bytes(era_at(stream, time), frames, sample->frame_count * sizeof *frames);
  struct cached_stack *cached = &builder->stack_cache[key % CACHE_SIZE];
  bool hit = cached->key == key && cached->row;
  if (may_wait && (!hit || cached->category == CATEGORY_UNKNOWN) && sample->frame_count > 0 &&
      is_machine_frame(frames)) {
    struct location leaf = location_of(stream, frames, time);
    if (!leaf.code && !leaf.mapping) return 0;
  }
  if (!hit) {
    *cached = (struct cached_stack){key, 0, expand(stream, frames, sample->frame_count, time)};
    tables_memory(builder->tables, !builder->frames.failed);
    const uint32_t *rows = (const uint32_t *)builder->frames.data;
    for (size_t i = builder->frames.size / sizeof *rows; i-- > 0;)
      cached->row = tables_stack(builder->tables, cached->row, rows[i]);
  }
  *category = cached->category;
  return cached->row;
}
