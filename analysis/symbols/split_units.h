/* Split DWARF. The binary has only a skeleton of each unit, with its lines and addresses. The
 * functions are in a .dwo file, or in the binary's package, which is a .dwp file.
 *
 * libdw can join the two halves itself, but only if it opens the file: see dwarf_sections.h. Before
 * 0.191 it also knows no packages. */
#pragma once

#include "analysis/symbols/debug_info.h"

/* Start from {0}, and close `file` after all the units. */
struct split_package {
  struct elf_file *file;
  bool is_tried;
};

struct split_unit {
  Dwarf *dwarf;
  Dwarf_Die entry;
  uint64_t base;           /* to be added to each of its addresses */
  struct elf_file *file;   /* NULL if it is in the package */
  struct buffer addresses; /* its part of .debug_addr */
};

/* `next` is the unit after `skeleton`, or NULL. Returns false, and leaves `unit` all zeros, if that
 * is no skeleton or if its other half cannot be read, of which `debug` then hears. */
bool split_unit_open(struct split_unit *unit, struct debug_info *debug,
                     struct split_package *package, Dwarf_Die *skeleton, Dwarf_Die *next);
void split_unit_close(struct split_unit *unit);
