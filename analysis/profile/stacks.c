#include "analysis/profile/stacks.h"

static struct code_location location_of(struct process_code *all, const struct frame *frame,
                                        uint64_t time) {
  unsigned back = frame->flags & FRAME_RETURN ? 1 : 0;
  if (frame->kind == FRAME_ADDRESS) return location_at(all, frame->value - back, time);
  uint64_t offset = frame->detail >= back ? frame->detail - back : 0;
  struct generated *code = generated_by_id(&all->generated, frame->value, offset);
  return (struct code_location){code, NULL, code ? offset : 0};
}

static bool is_machine_frame(const struct frame *frame) {
  return frame->kind == FRAME_ADDRESS || frame->kind == FRAME_CODE;
}

static struct frame_row guest_frame_or_cut(struct process_code *all, const struct frame *frame) {
  struct frame_row row = {0};
  if (frame->kind == FRAME_GUEST && frame->value) {
    row.function = function_row(all->generated.functions, frame->value);
    row.line = row.last_line = frame->detail;
    row.machinery = (frame->flags & FRAME_MACHINERY) != 0;
  } else {
    row.cut = frame->kind == FRAME_CUT && frame->detail ? frame->detail : CUT_UNREADABLE;
  }
  return row;
}

static bool is_in_libc(struct process_code *all, const struct frame *frame, uint64_t time) {
  struct mapping *mapping = location_of(all, frame, time).mapping;
  return mapping && strcmp(binary_name(mapping->library->binary), "libc.so.6") == 0;
}

/* What libc runs to launch a VM's process or thread is machinery too: it must not be charged with
 * the VM's start. Returns the index of the innermost such frame, or `count`. */
static size_t find_launch(struct process_code *all, const struct frame *frames, size_t count,
                          uint64_t time) {
  size_t at = count;
  while (at > 0 && is_machine_frame(&frames[at - 1]) &&
         (at == count || is_in_libc(all, &frames[at - 1], time)))
    at--;
  return at > 0 && frames[at - 1].flags & FRAME_MACHINERY ? at : count;
}

/* Fills `rows` with those of the frames, innermost first, and returns the category of the first. */
static enum category expand(struct process_code *all, const struct frame *frames, size_t count,
                            uint64_t time, struct buffer *rows) {
  struct tables *tables = all->process->tables;
  enum category first = CATEGORY_UNKNOWN;
  rows->size = 0;
  if (count == 0) tables_add_frame(tables, (struct frame_row){.cut = CUT_UNREADABLE}, rows);
  size_t launch = find_launch(all, frames, count, time);
  for (size_t i = 0; i < count; i++) {
    if (!is_machine_frame(&frames[i])) {
      tables_add_frame(tables, guest_frame_or_cut(all, &frames[i]), rows);
      continue;
    }
    struct code_location at = location_of(all, &frames[i], time);
    bool machinery = frames[i].flags & FRAME_MACHINERY || i >= launch, leaf = i == 0;
    bool stand_in =
        i + 1 < count && frames[i + 1].kind == FRAME_GUEST && frames[i + 1].flags & FRAME_STAND_IN;
    enum category category = CATEGORY_UNKNOWN;
    if (at.code) {
      category = generated_category(at.code);
      i += generated_add_frames(&all->generated, at.code, at.offset, time, machinery, stand_in,
                                rows);
    } else if (at.mapping) {
      category = native_add_frames(all->native, all->process, at.mapping, at.offset, time,
                                   machinery, leaf, rows);
      references_write(all);
    } else {
      struct frame_row unknown = {.offset = at.offset, .machinery = machinery || stand_in};
      tables_add_frame(tables, unknown, rows);
    }
    if (leaf) first = category;
  }
  return first;
}

uint32_t stacks_resolve(struct stack_cache *cache, struct process_code *all,
                        const struct record_sample *sample, bool may_wait,
                        enum category *category) {
  const struct frame *frames = (const struct frame *)(sample + 1);
  uint64_t time = sample->header.time;
  uint64_t key = hash_bytes(process_epoch_at(all->process, time), frames,
                            sample->frame_count * sizeof *frames);
  struct cached_stack *cached = &cache->entries[key % STACK_CACHE_SIZE];
  bool hit = cached->key == key && cached->row;
  if (may_wait && (!hit || cached->category == CATEGORY_UNKNOWN) && sample->frame_count > 0 &&
      is_machine_frame(frames)) {
    struct code_location leaf = location_of(all, frames, time);
    if (!leaf.code && !leaf.mapping) return 0;
  }
  if (!hit) {
    *cached = (struct cached_stack){key, 0,
                                    expand(all, frames, sample->frame_count, time, &cache->frames)};
    const uint32_t *rows = (const uint32_t *)cache->frames.data;
    for (size_t i = cache->frames.size / sizeof *rows; i-- > 0;)
      cached->row = tables_stack(all->process->tables, cached->row, rows[i]);
  }
  *category = cached->category;
  return cached->row;
}
