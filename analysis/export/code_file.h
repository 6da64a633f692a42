/* An ELF file of generated code, for tools that get their instructions from objdump. */
#ifndef ANALYSIS_EXPORT_CODE_FILE_H
#define ANALYSIS_EXPORT_CODE_FILE_H

#include "analysis/export/exporting.h"

struct code_piece {
  uint32_t code;
  uint64_t address;
  struct text bytes; /* not empty */
};

/* Writes the pieces to the export's second file, and sorts them. Each keeps its address unless
 * another lies there; then the address gets high bits, which leaves distances as they were. It
 * becomes 0 for a piece that there is no room for. */
void code_file_write(struct export_job *export, struct code_piece *pieces, size_t count);

#endif
