#include "vm-plugin/stack/code_frames.h"

#include "protocol/base/containers.h"
#include "protocol/stream/frame_tables.h"
#include "vm-plugin/stack/walk.h"

#include <dwarf.h>
#include <pthread.h>
#include <stdlib.h>

enum { WORD = sizeof(uint64_t) };

/* ---- Making them ---- */

static struct code_frames *create_with(enum frame_pointer frame_pointer) {
  struct code_frames *frames = calloc(1, sizeof *frames);
  if (frames) frames->frame_pointer = frame_pointer;
  return frames;
}

struct code_frames *code_frames_with_frame_pointer(void) {
  return create_with(FRAME_POINTER_KEPT);
}

struct code_frames *code_frames_without_frame(void) {
  return code_frames_from_sizes(&(vmscope_frame){0}, 1);
}

struct code_frames *code_frames_from_prolog(struct text code) {
  return !frame_pointers_are_trusted() && machine_makes_frame(code)
             ? create_with(FRAME_POINTER_SET_UP)
             : NULL;
}

/* Frees both buffers. */
static struct code_frames *join(struct buffer *entries, struct buffer *instructions) {
  uint64_t count = ITEM_COUNT(*entries, struct frame_entry);
  size_t size = sizeof count + entries->size + instructions->size;
  bool is_whole = count && instructions->size && !entries->failed && !instructions->failed;
  struct code_frames *frames = is_whole ? calloc(1, sizeof *frames + size) : NULL;
  if (frames) {
    frames->table_size = size;
    char *end = mempcpy(mempcpy(frames->table, &count, sizeof count), entries->data, entries->size);
    memcpy(end, instructions->data, instructions->size);
  }
  buffer_free(entries);
  buffer_free(instructions);
  return frames;
}

static void add_operation(struct buffer *instructions, uint8_t opcode, uint8_t name,
                          uint32_t operand) {
  buffer_add(instructions, (uint8_t[]){opcode, name}, 2);
  buffer_add_varint(instructions, operand);
}

struct code_frames *code_frames_from_sizes(const vmscope_frame *sizes, size_t count) {
  struct buffer entries = {0}, instructions = {0};
  add_operation(&instructions, DW_CFA_offset_extended, REGISTER_PC, WORD);
  for (unsigned name = 0; name < REGISTER_COUNT; name++)
    if (PRESERVED_REGISTERS >> name & 1 && name != REGISTER_FP)
      buffer_add(&instructions, (uint8_t[]){DW_CFA_undefined, (uint8_t)name}, 2);
  struct frame_entry entry = {.initial = {0, (uint32_t)instructions.size}, .data_factor = -1};
  for (const vmscope_frame *at = sizes; at < sizes + count; at++) {
    entry.start = at->offset;
    entry.end = at + 1 < sizes + count ? at[1].offset : UINT64_MAX;
    entry.own.offset = (uint32_t)instructions.size;
    add_operation(&instructions, DW_CFA_def_cfa, REGISTER_SP, at->size + WORD);
    if (at->saved_fp)
      add_operation(&instructions, DW_CFA_offset_extended, REGISTER_FP, at->saved_fp + WORD);
    entry.own.size = (uint32_t)instructions.size - entry.own.offset;
    buffer_add(&entries, &entry, sizeof entry);
  }
  return join(&entries, &instructions);
}

DEFINE_ORDER(compare_entries, struct frame_entry, RISING(start));

/* Copies a part of the section, and says where it now lies. */
static void keep(struct buffer *instructions, struct text section,
                 struct frame_instructions *part) {
  buffer_add(instructions, section.data + part->offset, part->size);
  part->offset = (uint32_t)instructions->size - part->size;
}

struct code_frames *code_frames_from_eh_frame(struct text section, uint64_t section_address,
                                              uint64_t address, size_t size) {
  struct buffer entries = {0}, instructions = {0};
  struct frame_entry entry;
  for (size_t at = 0; (at = unwind_table_read_entry(section, section_address, at, &entry));)
    if (entry.end > entry.start) buffer_add(&entries, &entry, sizeof entry);
  struct frame_entry *all = ITEMS(entries, struct frame_entry);
  size_t count = ITEM_COUNT(entries, struct frame_entry), kept = 0;
  if (count == 1 && all->start - address >= size) address = all->start;
  for (size_t i = 0; i < count && instructions.size < CODE_MAX_SIZE; i++) {
    if (all[i].start - address >= size) continue;
    entry = all[i];
    entry.start -= address;
    entry.end -= address;
    keep(&instructions, section, &entry.initial);
    keep(&instructions, section, &entry.own);
    all[kept++] = entry;
  }
  entries.size = kept * sizeof entry;
  if (kept) qsort(all, kept, sizeof entry, compare_entries);
  return join(&entries, &instructions);
}

/* ---- The list ---- */

/* A search that stands on one that is taken out still finds its way on. */
static void take_out(struct code_frames *frames) {
  if (!frames->is_placed) return;
  struct code_frames *before[CODE_FRAMES_LEVELS];
  code_frames_last_below(frames->start, before);
  for (size_t level = 0; level < CODE_FRAMES_LEVELS; level++)
    if (before[level]->next[level] == frames) before[level]->next[level] = frames->next[level];
  frames->is_placed = false;
}

/* Each level has a quarter of the one below it. */
static size_t height_at(uint64_t address) {
  uint64_t bits = hash_word(0, address) >> 32 | 1U << 2 * (CODE_FRAMES_LEVELS - 1);
  return 1 + (size_t)__builtin_ctzll(bits) / 2;
}

void code_frames_place(struct code_frames *frames, uint64_t address, size_t size) {
  struct code_frames *before[CODE_FRAMES_LEVELS];
  take_out(frames);
  while (code_frames_last_below(address + size, before)->end > address) take_out(before[0]);
  frames->start = address;
  frames->end = address + size;
  size_t height = height_at(address);
  for (size_t level = 0; level < CODE_FRAMES_LEVELS; level++)
    frames->next[level] = level < height ? before[level]->next[level] : NULL;
  for (size_t level = 0; level < height; level++) before[level]->next[level] = frames;
  frames->is_placed = true;
}

void code_frames_discard(struct code_frames *frames) {
  static struct code_frames *discarded;
  code_frames_removals++;
  if (!frames) return;
  take_out(frames);
  frames->next_discarded = discarded;
  discarded = frames;
  if (code_frames_searches) return;
  while ((frames = discarded)) {
    discarded = frames->next_discarded;
    free(frames);
  }
}

static void forget_searches(void) { code_frames_searches = 0; }

__attribute__((constructor)) static void on_load(void) {
  pthread_atfork(NULL, NULL, forget_searches);
}
