#include "vm-plugin/hosts/pypy/lines.h"

enum { TABLE_MOST = 1 << 16 };

uint32_t pypy_line_at(struct memory *memory, uint64_t code, uint64_t position) {
  if (!pypy.code_lines || position > INT32_MAX) return 0;
  uint64_t address = memory_u64(memory, code + pypy.code_lines);
  struct pypy_string table;
  memory_read(memory, address, &table, sizeof table);
  if (table.type != pypy.string_type || table.length > TABLE_MOST) return 0;
  struct line_cursor cursor = {0, memory_u32(memory, code + pypy.code_first_line)};
  uint8_t steps[256];
  for (size_t done = 0; done < table.length; done += sizeof steps) {
    size_t size = table.length - done < sizeof steps ? table.length - done : sizeof steps;
    if (!memory_read(memory, address + sizeof table + done, steps, size)) return 0;
    if (line_advance(&cursor, steps, size, (uint32_t)position)) break;
  }
  return cursor.line;
}
