#include "analysis/profile/references.h"

#include "analysis/machine/instruction.h"

#include <inttypes.h>

struct named_address {
  struct buffer name; /* empty if nothing is known */
  uint32_t target;
};

/* Generated code may lie in a library's data, and is then the better answer. But it gives way to
 * the code of a library that was loaded over it. */
struct code_location location_at(struct process_code *all, uint64_t address, uint64_t time) {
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
