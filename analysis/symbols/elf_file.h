/* An ELF file or image, opened with care: its path may come from a process that is not trusted.
 *
 * Files are read and never mapped, so one that is cut short meanwhile cannot raise SIGBUS. */
#pragma once

#include "analysis/symbols/root.h"
#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"
#include "protocol/base/map.h"

#include <gelf.h>
#include <sys/stat.h>

struct elf_file {
  Elf *elf;
  int descriptor;      /* -1 for an image */
  int root;            /* of the process that has it loaded, if the owner sets it; closed with it */
  char *image;         /* NULL for a file */
  struct stat status;  /* when it was opened; of an image, only the size */
  char *path;          /* by which it was opened; NULL for an image */
  struct map contents; /* the hash of a section's name -> its struct text */
  struct buffer blocks; /* pointers to the memory of those */
  const char *fault;    /* why some section cannot be read, as in "the file is damaged"; or NULL */
};

/* Opens a regular file for reading, and nothing else: no device is touched and no pipe waited for.
 * Returns -1 and sets errno otherwise. */
int regular_file_open(const char *path, struct stat *status);

/* These return NULL and set errno, to ENOEXEC for what is not ELF. The image is copied. */
struct elf_file *elf_file_open(const char *path);
struct elf_file *elf_file_open_in(int root, const char *path); /* never in OUR_ROOT */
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

/* The section of that name, which starts with a dot, if it has contents. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/* The bytes of a section, unpacked if they are compressed; they last as long as the file. For
 * .debug_NAME it also finds .zdebug_NAME. Sections of one name are joined. They are empty if there
 * is no such section, or if it cannot be read, which sets the file's `fault`. */
struct text elf_file_contents(struct elf_file *file, const char *name);

/* About how many bytes elf_file_contents would give, without reading them. */
uint64_t elf_file_contents_size(const struct elf_file *file, const char *name);

/* Gives back the descriptor. What has been read stays, and nothing more can be. */
void elf_file_stop_reading(struct elf_file *file);
