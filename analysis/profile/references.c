/* Names the addresses that sampled code calls, jumps to and loads from, while we still can. */
#include "analysis/profile/building.h"

#include "analysis/machine/instruction.h"

#include <inttypes.h>

struct reference {
  struct buffer name; /* empty if nothing is known */
  uint32_t target;
};

static void name_code(struct reference *reference, struct text name, uint64_t offset) {
  buffer_add(&reference->name, name.data, name.size);
  if (offset) buffer_format(&reference->name, "+0x%" PRIx64, offset);
}

static uint32_t imported_row(struct builder_stream *stream, const char *name, uint64_t time) {
  uint64_t address;
  struct mapping *mapping = mapping_exporting(stream, name, time, &address);
  if (!mapping) return 0;
  struct piece piece = binary_piece(mapping->library->binary, address);
  return piece.executable && !piece.import ? native_target_row(stream, mapping, &piece, time) : 0;
}

static void name_native(struct builder_stream *stream, struct reference *reference,
                        struct location location, const struct referrer *code) {
  uint64_t time = code->time;
  struct binary *binary = location.mapping->library->binary;
  const char *import, *name = binary_data_name(binary, location.offset, &import);
  if (name) {
    name_code(reference, text_of(name), 0);
    if (import) reference->target = imported_row(stream, import, time);
    return;
  }
  struct piece piece = binary_piece(binary, location.offset);
  if (!piece.executable || code->stub) return;
  if (piece.named)
    name_code(reference, text_of(piece.name), location.offset - piece.start);
  else
    name_code(reference, text_of(binary_name(binary)), location.offset);
  if (piece.import) reference->target = imported_row(stream, piece.import, time);
  if (reference->target) return;
  piece = binary_piece(binary, location.offset); /* its name did not outlast that search */
  reference->target = native_target_row(stream, location.mapping, &piece, time);
}

static void write_reference(struct builder_stream *stream, const struct referrer *code,
                            uint64_t address) {
  struct location location = code->mapping ? (struct location){NULL, code->mapping, address}
                                           : location_at(stream, address, code->time);
  struct reference reference = {0};
  if (location.code) {
    name_code(&reference, generated_name(location.code), location.offset);
    reference.target = generated_row(stream, location.code);
  } else if (location.mapping) {
    name_native(stream, &reference, location, code);
  }
  if (tables_memory(stream->builder->tables, !reference.name.failed) && reference.name.size)
    TABLES_RUN(stream->builder->tables, PUT_REFERENCE, sql_integer(code->row), sql_integer(address),
               sql_text((struct text){reference.name.data, reference.name.size}),
               sql_known(reference.target));
  buffer_free(&reference.name);
}

void references_write(struct builder_stream *stream, const struct referrer *code) {
  struct map seen = {0};
  for (size_t at = 0; at < code->bytes.size;) {
    struct instruction instruction =
        instruction_decode(code->bytes.data + at, code->bytes.size - at, code->address + at);
    at += instruction.size;
    uint64_t address = instruction.target ? instruction.target : instruction.memory;
    bool recursive = instruction.flow == FLOW_CALL && address == code->address;
    bool inside = address - code->address < code->bytes.size;
    if (address == 0 || (inside && !recursive) || map_get(&seen, address)) continue;
    if (!tables_memory(stream->builder->tables, map_put(&seen, address, 1))) break;
    write_reference(stream, code, address);
  }
  map_free(&seen);
}
