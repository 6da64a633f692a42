#include "analysis/profile/stacks.h"

#include "analysis/machine/instruction.h"

#include <inttypes.h>

/* ---- What lies at an address, and what sampled code refers to ---- */

/* Generated code and the offset in it, or a mapping and the address in its file, or neither. */
struct code_location {
  struct generated *code;
  struct mapping *mapping;
  uint64_t offset;
};

struct named_address {
  struct buffer name; /* empty if nothing is known */
  uint32_t target;
};

/* Generated code may lie in a library's data, and is then the better answer. But it gives way to
 * the code of a library that was loaded over it. */
static struct code_location location_at(struct process_code *all, uint64_t address, uint64_t time) {
  const struct placement *placement;
  struct generated *code = generated_at(&all->generated, address, time, &placement);
  struct mapping *mapping = mapping_at(&all->mappings, address, time);
  if (code && (!mapping || mapping->placement.from <= placement->from ||
               !binary_piece(mapping->library->binary, address - mapping->bias).executable))
    return (struct code_location){code, NULL, address - placement->start};
  return (struct code_location){NULL, mapping, mapping ? address - mapping->bias : address};
}

static void name_code(struct named_address *reference, struct text name, uint64_t offset) {
  buffer_add(&reference->name, name.data, name.size);
  if (offset) buffer_format(&reference->name, "+0x%" PRIx64, offset);
}

static uint32_t imported_row(struct process_code *all, const char *name, uint64_t time) {
  uint64_t address;
  struct mapping *mapping = mapping_exporting(&all->mappings, name, time, &address);
  if (!mapping) return 0;
  struct native_piece piece = binary_piece(mapping->library->binary, address);
  return piece.executable && !piece.import
             ? native_target_row(all->native, all->process, mapping, &piece, time)
             : 0;
}

static void name_native(struct process_code *all, struct named_address *reference,
                        struct code_location location, const struct referrer *code) {
  uint64_t time = code->time;
  struct binary *binary = location.mapping->library->binary;
  const char *import, *name = binary_data_name(binary, location.offset, &import);
  if (name) {
    name_code(reference, text_of(name), 0);
    if (import) reference->target = imported_row(all, import, time);
    return;
  }
  struct native_piece piece = binary_piece(binary, location.offset);
  if (!piece.executable || code->is_stub) return;
  if (piece.named)
    name_code(reference, text_of(piece.name), location.offset - piece.start);
  else
    name_code(reference, text_of(binary_name(binary)), location.offset);
  if (piece.import) reference->target = imported_row(all, piece.import, time);
  if (reference->target) return;
  piece = binary_piece(binary, location.offset); /* imported_row may have overwritten its name */
  reference->target = native_target_row(all->native, all->process, location.mapping, &piece, time);
}

static void write_reference(struct process_code *all, const struct referrer *code,
                            uint64_t address) {
  struct code_location location = code->mapping
                                      ? (struct code_location){NULL, code->mapping, address}
                                      : location_at(all, address, code->time);
  if (location.code && generated_moves_unreported(location.code)) return;
  struct named_address reference = {0};
  if (location.code) {
    name_code(&reference, generated_name(location.code), location.offset);
    reference.target = generated_row(&all->generated, location.code);
  } else if (location.mapping) {
    name_native(all, &reference, location, code);
  }
  if (tables_check_memory(all->process->tables, !reference.name.failed) && reference.name.size)
    TABLES_RUN(all->process->tables, PUT_REFERENCE, sql_integer(code->row), sql_integer(address),
               sql_text(buffer_text(&reference.name)), sql_known(reference.target));
  buffer_free(&reference.name);
}

static void write_referrer(struct process_code *all, const struct referrer *code) {
  struct map seen = {0};
  for (size_t at = 0; at < code->bytes.size;) {
    struct instruction instruction =
        instruction_decode(code->bytes.data + at, code->bytes.size - at, code->address + at);
    at += instruction.size;
    uint64_t address = instruction.target ? instruction.target : instruction.memory;
    bool recursive = instruction.flow == FLOW_CALL && address == code->address;
    bool inside = address - code->address < code->bytes.size;
    if (address == 0 || (inside && !recursive) || map_get(&seen, address)) continue;
    if (!tables_check_memory(all->process->tables, map_put(&seen, address, 1))) break;
    write_reference(all, code, address);
  }
  map_free(&seen);
}

/* Naming a target may queue another referrer, and so move the queue. */
void references_write(struct process_code *all) {
  struct buffer *queue = &all->process->referrers;
  for (size_t i = 0; i < ITEM_COUNT(*queue, struct referrer); i++) {
    struct referrer code = ITEMS(*queue, struct referrer)[i];
    write_referrer(all, &code);
    buffer_free(&code.bytes);
  }
  buffer_reset(queue);
}

/* ---- Stacks ---- */

static struct code_location location_of(struct process_code *all, const struct frame *frame,
                                        uint64_t time) {
  unsigned back = frame->flags & FRAME_RETURN ? 1 : 0;
  if (frame->kind == FRAME_ADDRESS) return location_at(all, address_of(frame), time);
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
    row.line = frame->detail;
    row.last_line = frame->detail + (frame->flags >> FRAME_MORE_LINES_SHIFT);
    row.machinery = (frame->flags & FRAME_MACHINERY) != 0;
  } else {
    row.cut =
        frame->kind == FRAME_CUT && frame->detail == CUT_TOO_DEEP ? CUT_TOO_DEEP : CUT_UNREADABLE;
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

static enum activity activity_of(const struct record_sample *sample) {
  unsigned flags = sample->frame_count ? ((const struct frame *)(sample + 1))->flags : 0;
  if (flags & FRAME_RETURN) return IN_CALL;
  return flags & FRAME_IN_KERNEL || sample->category == CATEGORY_SYSTEM ? IN_KERNEL : RUNNING;
}

/* Moves the location of a first frame to the instruction that took the time. */
static struct landing charge(struct charge_cache *cache, struct recorded_process *process,
                             struct code_location *at, enum activity activity) {
  struct landing landing = {0};
  if (at->code)
    landing = charge_generated(cache, process, at->code, at->offset, activity);
  else if (at->mapping)
    landing = charge_native(cache, process, at->mapping->library, at->offset, activity);
  at->offset += landing.charge.offset - landing.landed;
  return landing;
}

/* Fills the cache's `frames` with the rows of the sample's, innermost first. The result has no row
 * yet. */
static struct resolved_stack expand(struct stack_cache *cache, struct process_code *all,
                                    const struct record_sample *sample) {
  struct tables *tables = all->process->tables;
  struct frame frames[SAMPLE_MAX_FRAMES];
  uint64_t time = sample->header.time;
  size_t count = mappings_copy_frames(&all->mappings, sample, frames);
  struct buffer *rows = &cache->frames;
  struct resolved_stack stack = {.category = CATEGORY_UNKNOWN};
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
    if (at.code && frames[i].kind == FRAME_ADDRESS &&
        generated_needs_check(&all->generated, at.code, address_of(&frames[i]), time,
                              snippet_id_of(&frames[i]) != 0))
      at = (struct code_location){0};
    if (leaf) stack.landing = charge(&cache->charges, all->process, &at, activity_of(sample));
    bool stand_in =
        i + 1 < count && frames[i + 1].kind == FRAME_GUEST && frames[i + 1].flags & FRAME_STAND_IN;
    enum category category = CATEGORY_UNKNOWN;
    if (at.code) {
      category = generated_category(at.code);
      i += generated_add_frames(&all->generated, at.code, at.offset, time, machinery, stand_in,
                                frames[i].flags & FRAME_CONTINUED, rows);
    } else if (at.mapping) {
      category = native_add_frames(all->native, all->process, at.mapping, at.offset, time,
                                   machinery, leaf, rows);
      references_write(all);
      if (i + 1 < count && frames[i + 1].kind == FRAME_CUT && frames[i + 1].detail != CUT_TOO_DEEP)
        native_explain_cut(tables, at.mapping, at.offset, frames[i + 1].detail == CUT_NO_RULE);
    } else if (frames[i].kind == FRAME_ADDRESS) {
      enum activity activity = frames[i].flags & FRAME_RETURN ? IN_CALL : RUNNING;
      struct site_role role = {leaf ? activity_of(sample) : activity, leaf, machinery || stand_in};
      struct unknown_site *site = unknown_add_frame(&all->unknown, &frames[i], time, role, rows);
      if (leaf) stack.site = site;
    } else {
      tables_add_frame(tables, (struct frame_row){.machinery = machinery || stand_in}, rows);
    }
    if (leaf) stack.category = category;
  }
  return stack;
}

/* Samples overtake the reports of code while those wait for room. A caller that is known only by
 * its address can be named afterwards; one that is known by its id cannot. */
static bool lacks_code(struct process_code *all, const struct record_sample *sample) {
  const struct frame *frames = (const struct frame *)(sample + 1);
  for (size_t i = 0; i < sample->frame_count; i++) {
    const struct frame *frame = &frames[i];
    bool is_first = i == 0 && is_machine_frame(frame);
    bool has_id = frame->kind == FRAME_CODE && frame->value;
    if (!is_first && !has_id) continue;
    struct code_location at = location_of(all, frame, sample->header.time);
    if (!at.code && !at.mapping) return true;
  }
  return false;
}

struct resolved_stack stacks_resolve(struct stack_cache *cache, struct process_code *all,
                                     const struct record_sample *sample, bool may_wait) {
  const struct frame *frames = (const struct frame *)(sample + 1);
  uint64_t time = sample->header.time;
  uint64_t key = hash_bytes(hash_word(process_epoch_at(all->process, time), activity_of(sample)),
                            frames, sample->frame_count * sizeof *frames);
  struct cached_stack *cached = &cache->entries[key % STACK_CACHE_SIZE];
  bool hit = cached->key == key && cached->stack.row;
  if (may_wait && all->generated.arrivals && (!hit || cached->stack.category == CATEGORY_UNKNOWN) &&
      lacks_code(all, sample))
    return (struct resolved_stack){0};
  if (!hit) {
    *cached = (struct cached_stack){key, expand(cache, all, sample)};
    const uint32_t *rows = (const uint32_t *)cache->frames.data;
    for (size_t i = cache->frames.size / sizeof *rows; i-- > 0;)
      cached->stack.row = tables_stack(all->process->tables, cached->stack.row, rows[i]);
  }
  return cached->stack;
}

void stack_cache_free(struct stack_cache *cache) {
  buffer_free(&cache->frames);
  charge_cache_free(&cache->charges);
}
