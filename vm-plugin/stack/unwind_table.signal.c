#include "vm-plugin/stack/unwind_table.h"

#include "protocol/base/containers.h"
#include "protocol/stream/frame_tables.h"

#include <dwarf.h>

enum { REMEMBERED_MAX = 4 };

/* An FDE together with its CIE. */
struct entry {
  uint64_t start, end;
  uint64_t code_factor;
  int64_t data_factor;
  uint8_t encoding; /* of addresses */
  bool has_augmentation, is_signal;
  struct cursor initial, instructions;
};

struct row {
  struct unwind_rule frame; /* all but the saved registers */
  struct saved_register saved[REGISTER_COUNT];
};

struct cfi_program {
  const struct entry *entry;
  uint64_t location, target;
  struct row row, initial, remembered[REMEMBERED_MAX];
  size_t remembered_count;
};

static uint64_t read_unsigned(struct cursor *cursor, size_t size) {
  uint64_t value = 0;
  cursor_read(cursor, &value, size);
  return value;
}

static int64_t read_signed_varint(struct cursor *cursor) {
  const char *start = cursor->at;
  uint64_t value = cursor_varint(cursor);
  size_t bits = 7 * (size_t)(cursor->at - start);
  if (bits && bits < 64 && value >> (bits - 1)) value |= UINT64_MAX << bits;
  return (int64_t)value;
}

static uint64_t read_address(struct cursor *cursor, uint8_t encoding) {
  uint64_t base = (encoding & 0x70) == DW_EH_PE_pcrel ? (uintptr_t)cursor->at : 0;
  switch (encoding & 0x0f) {
  case DW_EH_PE_udata4: return base + cursor_u32(cursor);
  case DW_EH_PE_sdata4: return base + (uint64_t)(int64_t)(int32_t)cursor_u32(cursor);
  case DW_EH_PE_absptr:
  case DW_EH_PE_udata8:
  case DW_EH_PE_sdata8: return base + read_unsigned(cursor, 8);
  default: cursor->failed = true; return 0;
  }
}

static struct cursor read_block(struct cursor *cursor) {
  struct text block = cursor_take(cursor, cursor_varint(cursor));
  return cursor_over(block.data, block.size);
}

static struct cursor open_entry(const struct library *library, uint64_t address) {
  if (!address || address < library->start || address >= library->end) return cursor_over("", 0);
  struct cursor rest = cursor_over((const void *)address, library->end - address);
  struct text body = cursor_text(&rest);
  return cursor_over(body.data, body.size);
}

static bool read_common_part(struct cursor cie, struct entry *entry) {
  bool is_cie = cursor_u32(&cie) == 0;
  uint8_t version = cursor_u8(&cie);
  const char *augmentation = cie.at;
  while (cursor_u8(&cie)) {
  }
  entry->code_factor = cursor_varint(&cie);
  entry->data_factor = read_signed_varint(&cie);
  uint64_t return_register = version == 1 ? cursor_u8(&cie) : cursor_varint(&cie);
  if (cie.failed || !is_cie || return_register != REGISTER_PC) return false;

  entry->has_augmentation = *augmentation == 'z';
  if (!entry->has_augmentation && *augmentation) return false;
  struct cursor data = entry->has_augmentation ? read_block(&cie) : cursor_over("", 0);
  for (; *augmentation; augmentation++) {
    if (*augmentation == 'R') entry->encoding = cursor_u8(&data);
    if (*augmentation == 'L') cursor_u8(&data);
    if (*augmentation == 'P') read_address(&data, cursor_u8(&data));
    if (*augmentation == 'S') entry->is_signal = true;
  }
  entry->initial = cie;
  return !cie.failed && !data.failed;
}

static uint64_t offset_at(const char *table, size_t index) {
  int32_t offset;
  memcpy(&offset, table + index * sizeof offset, sizeof offset);
  return (uint64_t)(int64_t)offset;
}

/* Searches .eh_frame_hdr, whose table every linker writes as pairs of 32-bit offsets. */
static uint64_t search_index(const struct library *library, uint64_t address) {
  uint64_t base = (uintptr_t)library->unwind_index;
  if (base < library->start || base >= library->end) return 0;
  struct cursor index = cursor_over(library->unwind_index, library->end - base);
  uint8_t header[4];
  cursor_read(&index, header, sizeof header);
  if (header[0] != 1 || header[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4)) return 0;
  read_address(&index, header[1]);
  uint64_t count = read_address(&index, header[2]);
  /* Each row is the start of a function, and its entry. */
  if (index.failed || count == 0 || count > index.left / (2 * sizeof(int32_t))) return 0;
  size_t past = PARTITION_POINT(row, count, !row || base + offset_at(index.at, 2 * row) <= address);
  return base + offset_at(index.at, 2 * past - 1);
}

static bool read_entry(const struct library *library, uint64_t at, struct entry *entry) {
  *entry = (struct entry){0};
  struct cursor fde = open_entry(library, at);
  uint64_t here = (uintptr_t)fde.at;
  uint32_t back = cursor_u32(&fde);
  if (!back || !read_common_part(open_entry(library, here - back), entry)) return false;
  entry->start = read_address(&fde, entry->encoding);
  entry->end = entry->start + read_address(&fde, entry->encoding & 0x0f);
  if (entry->has_augmentation) read_block(&fde);
  entry->instructions = fde;
  return !fde.failed;
}

static bool find_entry(const struct library *library, uint64_t address, struct entry *entry) {
  return read_entry(library, search_index(library, address), entry) && address >= entry->start &&
         address < entry->end;
}

static struct frame_instructions part_of(struct text section, struct cursor part) {
  return (struct frame_instructions){(uint32_t)(part.at - section.data), (uint32_t)part.left};
}

size_t unwind_table_read_entry(struct text section, uint64_t address, size_t offset,
                               struct frame_entry *found) {
  struct library bytes = {(uintptr_t)section.data, .end = (uintptr_t)section.data + section.size};
  struct entry entry;
  *found = (struct frame_entry){0};
  if (read_entry(&bytes, bytes.start + offset, &entry)) {
    uint64_t shift = (entry.encoding & 0x70) == DW_EH_PE_pcrel ? address - bytes.start : 0;
    *found = (struct frame_entry){entry.start + shift,
                                  entry.end + shift,
                                  part_of(section, entry.initial),
                                  part_of(section, entry.instructions),
                                  (int32_t)entry.data_factor,
                                  (uint16_t)entry.code_factor,
                                  entry.is_signal};
  }
  size_t size = open_entry(&bytes, bytes.start + offset).left;
  return size ? offset + sizeof(uint32_t) + size : 0;
}

/* Damaged entries may overflow. */
static int64_t scaled(uint64_t number, int64_t factor) {
  return (int64_t)(number * (uint64_t)factor);
}

static void save(struct row *row, uint64_t name, enum saved where, int64_t offset) {
  if (name >= REGISTER_COUNT) return;
  if (offset != (int16_t)offset) where = SAVED_NOWHERE;
  row->saved[name] = (struct saved_register){(int16_t)offset, (uint8_t)name, (uint8_t)where};
}

static void define_frame(struct row *row, uint64_t base, int64_t offset) {
  bool fits = base < REGISTER_PC && offset == (int32_t)offset;
  row->frame = (struct unwind_rule){
      .kind = fits ? RULE_PLAIN : RULE_NONE, .base = (uint8_t)base, .offset = (int32_t)offset};
}

/* Knows a PLT's expression, and that of a function that realigns its stack. */
static void define_frame_by_expression(struct cfi_program *program, struct cursor expression) {
  uint8_t base = cursor_u8(&expression) - DW_OP_breg0;
  define_frame(&program->row, base, read_signed_varint(&expression));
  struct unwind_rule *frame = &program->row.frame;
  uint8_t operation = cursor_u8(&expression);
  if (operation == DW_OP_breg0 + REGISTER_PC && base == REGISTER_SP) {
    frame->offset = machine_stub_frame_size(program->target);
    return;
  }
  uint64_t addend = 0;
  if (expression.left)
    addend = cursor_u8(&expression) == DW_OP_plus_uconst ? cursor_varint(&expression) : UINT64_MAX;
  bool is_known = operation == DW_OP_deref && addend <= UINT8_MAX && !expression.left &&
                  !expression.failed && frame->kind == RULE_PLAIN;
  frame->kind = is_known ? RULE_INDIRECT : RULE_NONE;
  frame->addend = (uint8_t)addend;
}

static void save_by_expression(struct row *row, uint64_t name, struct cursor expression) {
  bool is_known = cursor_u8(&expression) == DW_OP_breg0 + REGISTER_FP;
  int64_t offset = read_signed_varint(&expression);
  save(row, name, is_known && !expression.left ? SAVED_BY_FRAME_POINTER : SAVED_NOWHERE, offset);
}

static void restore(struct cfi_program *program, uint64_t name) {
  if (name < REGISTER_COUNT) program->row.saved[name] = program->initial.saved[name];
}

/* The instructions whose first operand is a register to save or restore. */
static bool run_register_instruction(struct cfi_program *program, uint8_t opcode,
                                     struct cursor *code) {
  struct row *row = &program->row;
  int64_t factor = program->entry->data_factor;
  uint64_t name = cursor_varint(code);
  switch (opcode) {
  case DW_CFA_offset_extended:
    save(row, name, SAVED_IN_FRAME, scaled(cursor_varint(code), factor));
    break;
  case DW_CFA_offset_extended_sf:
    save(row, name, SAVED_IN_FRAME, scaled(read_signed_varint(code), factor));
    break;
  case DW_CFA_restore_extended: restore(program, name); break;
  case DW_CFA_same_value: save(row, name, SAVED_NOT, 0); break;
  case DW_CFA_undefined: save(row, name, name == REGISTER_PC ? SAVED_NOT : SAVED_NOWHERE, 0); break;
  case DW_CFA_expression: save_by_expression(row, name, read_block(code)); break;
  case DW_CFA_val_expression:
    read_block(code);
    save(row, name, SAVED_NOWHERE, 0);
    break;
  case DW_CFA_register:
  case DW_CFA_val_offset:
  case DW_CFA_val_offset_sf:
    cursor_varint(code);
    save(row, name, SAVED_NOWHERE, 0);
    break;
  default: return false;
  }
  return true;
}

static bool run_instruction(struct cfi_program *program, uint8_t opcode, struct cursor *code) {
  struct row *row = &program->row;
  const struct entry *entry = program->entry;
  uint64_t base;
  switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
  case DW_CFA_nop: break;
  case DW_CFA_GNU_args_size: cursor_varint(code); break;
  case DW_CFA_advance_loc: program->location += (opcode & 0x3f) * entry->code_factor; break;
  case DW_CFA_advance_loc1: program->location += read_unsigned(code, 1) * entry->code_factor; break;
  case DW_CFA_advance_loc2: program->location += read_unsigned(code, 2) * entry->code_factor; break;
  case DW_CFA_advance_loc4: program->location += read_unsigned(code, 4) * entry->code_factor; break;
  case DW_CFA_set_loc: program->location = read_address(code, entry->encoding); break;
  case DW_CFA_offset:
    save(row, opcode & 0x3f, SAVED_IN_FRAME, scaled(cursor_varint(code), entry->data_factor));
    break;
  case DW_CFA_restore: restore(program, opcode & 0x3f); break;
  case DW_CFA_def_cfa:
    base = cursor_varint(code);
    define_frame(row, base, (int64_t)cursor_varint(code));
    break;
  case DW_CFA_def_cfa_sf:
    base = cursor_varint(code);
    define_frame(row, base, scaled(read_signed_varint(code), entry->data_factor));
    break;
  case DW_CFA_def_cfa_register: define_frame(row, cursor_varint(code), row->frame.offset); break;
  case DW_CFA_def_cfa_offset:
    define_frame(row, row->frame.base, (int64_t)cursor_varint(code));
    break;
  case DW_CFA_def_cfa_offset_sf:
    define_frame(row, row->frame.base, scaled(read_signed_varint(code), entry->data_factor));
    break;
  case DW_CFA_def_cfa_expression: define_frame_by_expression(program, read_block(code)); break;
  case DW_CFA_remember_state:
    if (program->remembered_count == REMEMBERED_MAX) return false;
    program->remembered[program->remembered_count++] = *row;
    break;
  case DW_CFA_restore_state:
    if (program->remembered_count == 0) return false;
    *row = program->remembered[--program->remembered_count];
    break;
  default: return run_register_instruction(program, opcode, code);
  }
  return true;
}

static bool run(struct cfi_program *program, struct cursor code) {
  while (code.left && program->location <= program->target)
    if (!run_instruction(program, cursor_u8(&code), &code)) return false;
  return !code.failed;
}

static struct unwind_rule rule_of(const struct row *row) {
  struct unwind_rule rule = row->frame;
  if (row->saved[REGISTER_PC].where == SAVED_NOT) rule.kind = RULE_OUTERMOST;
  if (row->saved[REGISTER_PC].where == SAVED_NOWHERE) rule.kind = RULE_NONE;
  for (unsigned name = 0; name < REGISTER_COUNT; name++)
    if ((name == REGISTER_PC || PRESERVED_REGISTERS >> name & 1) && row->saved[name].where)
      rule.saved[rule.saved_count++] = row->saved[name];
  return rule;
}

static struct unwind_rule rule_in(const struct entry *entry, uint64_t address) {
  if (entry->is_signal) return (struct unwind_rule){.kind = RULE_SIGNAL};
  struct cfi_program program = {.entry = entry, .location = entry->start, .target = address};
  if (!run(&program, entry->initial)) return (struct unwind_rule){0};
  program.initial = program.row;
  return run(&program, entry->instructions) ? rule_of(&program.row) : (struct unwind_rule){0};
}

struct unwind_rule unwind_table_rule(const struct library *library, uint64_t address) {
  struct entry entry;
  return find_entry(library, address, &entry) ? rule_in(&entry, address) : (struct unwind_rule){0};
}

static struct cursor open_instructions(struct cursor section, struct frame_instructions part) {
  cursor_take(&section, part.offset);
  struct text bytes = cursor_take(&section, part.size);
  return (struct cursor){bytes.data, bytes.size, section.failed};
}

struct unwind_rule unwind_table_rule_in(struct text frame_table, uint64_t address) {
  struct cursor rest = cursor_over(frame_table.data, frame_table.size);
  size_t size = (uint32_t)read_unsigned(&rest, sizeof(uint64_t)) * sizeof(struct frame_entry);
  struct text index = cursor_take(&rest, size);
  const struct frame_entry *entries = (const struct frame_entry *)index.data;
  size_t past = PARTITION_POINT(i, index.size / sizeof *entries, entries[i].start <= address);
  if (!past || address >= entries[past - 1].end) return (struct unwind_rule){0};
  const struct frame_entry *found = &entries[past - 1];
  struct entry entry = {found->start,
                        found->end,
                        found->code_factor,
                        found->data_factor,
                        .is_signal = found->is_signal,
                        .initial = open_instructions(rest, found->initial),
                        .instructions = open_instructions(rest, found->own)};
  return rule_in(&entry, address);
}

bool unwind_table_bounds(const struct library *library, uint64_t address, uint64_t *start,
                         uint64_t *end) {
  struct entry entry;
  bool is_found = find_entry(library, address, &entry);
  *start = entry.start;
  *end = entry.end;
  return is_found;
}
