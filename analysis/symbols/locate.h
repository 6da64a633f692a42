/* Finding the exact file that a process has loaded, although its path may be relative, stale, or in
 * another mount namespace. */
#ifndef ANALYSIS_SYMBOLS_LOCATE_H
#define ANALYSIS_SYMBOLS_LOCATE_H

#include "analysis/symbols/elf_file.h"

struct wanted_file {
  struct text build_id;
  uint64_t checksum; /* for a file without a build id */
  uint32_t pid;      /* a process that has it mapped, or had */
  uint64_t address;  /* where */
};

/* Returns the file, or NULL and a static `problem`. A relative `path` is made absolute if the
 * process can tell how, and `path` turns failed if memory runs out. */
struct elf_file *locate_file(const struct wanted_file *wanted, struct buffer *path,
                             const char **problem);

#endif
