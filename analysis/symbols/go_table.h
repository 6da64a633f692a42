/* The table of functions by which Go's runtime walks its own stacks, from Go 1.18 on. Stripping
 * leaves it. Addresses are those in the file, and texts last as long as the file is open. */
#pragma once

#include "analysis/symbols/elf_file.h"
#include "analysis/symbols/lines.h"

/* All zeros is a table with no functions. */
struct go_table {
  const struct elf_file *file;
  struct text names, units, files, values, functions;
  uint64_t count, text_start;
  uint64_t function_data; /* the address of the lists of inlined calls, or 0 */
  const struct go_layout *layout;
};

struct go_function {
  uint64_t start, end;
  const char *name;
  bool is_outermost;
  bool switches_stacks; /* so the size of its frame does not lead to its caller */
  struct text entry;
};

struct go_table go_table_read(const struct elf_file *file);

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

/* How far the return address is from the stack pointer at `address`, or -1 if that is not known. */
int32_t go_frame_size(const struct go_table *table, const struct go_function *function,
                      uint64_t address);

/* As lines_visit, for a program that has no DWARF. */
bool go_table_visit(const struct go_table *table, uint64_t start, uint64_t end,
                    lines_visitor *visit, void *context);

/* As extents_add_symbols. A name from a symbol table wins. */
void extents_add_go_functions(struct buffer *list, const struct elf_file *file);
