/* Has libdw read sections that are already in memory.
 *
 * Given a file, libdw unpacks every section, even those of variables and macros, and skips without
 * a word what it cannot unpack. It then opens and maps whatever path the DWARF names, and would
 * wait for a pipe. Given only these sections, it does none of that. */
#pragma once

#include "analysis/symbols/elf_file.h"

#include <elfutils/libdw.h>

struct dwarf_section {
  const char *name;
  struct text bytes; /* not copied; an empty section is left out */
};

/* `origin` says which processor they are for. Returns NULL if they hold no DWARF. */
Dwarf *dwarf_sections_open(const struct elf_file *origin, const struct dwarf_section *sections,
                           size_t count);
void dwarf_sections_close(Dwarf *dwarf);
