/* An ELF file or image, opened with care: its path may come from a process that is not trusted.
 *
 * Files are read and never mapped, so one that is cut short meanwhile cannot raise SIGBUS. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

#include <gelf.h>
#include <sys/stat.h>

struct elf_file {
  Elf *elf;
  int descriptor;     /* -1 for an image */
  char *image;        /* NULL for a file */
  struct stat status; /* when it was opened; of an image, only the size */
};

/* Opens a regular file for reading, and nothing else: no device is touched and no pipe waited for.
 * Returns -1 and sets errno otherwise. */
int regular_file_open(const char *path, struct stat *status);

/* These return NULL and set errno, to ENOEXEC for what is not ELF. The image is copied. */
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_from_image(struct text image);
void elf_file_close(struct elf_file *file);

/* False once the file was written to in place: what was read since then is not to be used. */
bool elf_file_unchanged(const struct elf_file *file);

/* What a `struct record_library` knows it by. The build id is empty if it has none. */
struct text elf_file_build_id(const struct elf_file *file);
bool elf_file_checksum(const struct elf_file *file, uint64_t *checksum);

/* Whether it has this build id or, if that is empty, the checksum of a `struct record_library`. */
bool elf_file_matches(const struct elf_file *file, struct text build_id, uint64_t checksum);

/* Appends the bytes that are loaded at `address`, if the file has them all. */
bool elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size,
                   struct buffer *bytes);

/* The section of that name, if it has contents. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* The separate debug file of the file at `path`, by build id or debug link; NULL if none. */
struct elf_file *elf_file_open_debug(const struct elf_file *file, const char *path);

/* The debug file with this build id: the system's, else the one at `path`, which may be NULL. */
struct elf_file *elf_file_open_by_id(struct text build_id, const char *path);
