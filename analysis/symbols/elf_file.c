#include "analysis/symbols/elf_file.h"

#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/stream/records.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#define DAMAGED "is damaged"
#define TOO_LARGE "does not fit in memory"

enum {
  COMPRESSED_BY_ZSTD = 2, /* older headers lack ELFCOMPRESS_ZSTD */
  ZSTD_BEST_RATIO = 1 << 15,
  PACKING_RATIO = 4
};

int regular_file_open(const char *path, struct stat *status) {
  if (stat(path, status) != 0) return -1;
  if (S_ISREG(status->st_mode)) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0) return -1;
    if (fstat(descriptor, status) == 0 && S_ISREG(status->st_mode)) return descriptor;
    close(descriptor);
  }
  errno = S_ISDIR(status->st_mode) ? EISDIR : ENOEXEC;
  return -1;
}

static struct elf_file *checked(struct elf_file *file, int error) {
  if (file->elf && elf_kind(file->elf) == ELF_K_ELF) return file;
  elf_file_close(file);
  errno = error;
  return NULL;
}

static struct elf_file *open_as(const char *path, const char *name) {
  struct elf_file *file = calloc(1, sizeof *file);
  if (!file) return NULL;
  file->root = OUR_ROOT;
  file->descriptor = regular_file_open(path, &file->status);
  if (file->descriptor < 0) return checked(file, errno);
  file->path = strdup(name);
  if (!file->path) return checked(file, ENOMEM);
  elf_version(EV_CURRENT);
  errno = 0;
  file->elf = elf_begin(file->descriptor, ELF_C_READ, NULL);
  return checked(file, errno == ENOMEM ? ENOMEM : ENOEXEC);
}

struct elf_file *elf_file_open(const char *path) {
  return open_as(path, path);
}

struct elf_file *elf_file_open_in(int root, const char *path) {
  struct rooted_file inside;
  errno = ENOENT;
  if (!root_find(root, path, &inside)) return NULL;
  struct elf_file *file = open_as(inside.path, path);
  rooted_file_release(&inside);
  return file;
}

struct elf_file *elf_file_from_image(struct text image) {
  struct elf_file *file = calloc(1, sizeof *file);
  if (!file) return NULL;
  file->descriptor = -1;
  file->root = OUR_ROOT;
  file->status.st_size = (off_t)image.size;
  file->image = malloc(image.size);
  if (!file->image) return checked(file, ENOMEM);
  elf_version(EV_CURRENT);
  file->elf = elf_memory(memcpy(file->image, image.data, image.size), image.size);
  return checked(file, ENOEXEC);
}

void elf_file_close(struct elf_file *file) {
  if (!file) return;
  elf_end(file->elf);
  if (file->descriptor >= 0) close(file->descriptor);
  root_close(file->root);
  for (EACH_ITEM(void *, block, file->blocks)) free(*block);
  buffer_free(&file->blocks);
  map_free(&file->contents);
  free(file->path);
  free(file->image);
  free(file);
}

void elf_file_stop_reading(struct elf_file *file) {
  elf_cntl(file->elf, ELF_C_FDDONE);
  close(file->descriptor);
  file->descriptor = -1;
}

bool elf_file_unchanged(const struct elf_file *file) {
  struct stat now;
  if (file->image) return true;
  return fstat(file->descriptor, &now) == 0 && now.st_size == file->status.st_size &&
         now.st_mtim.tv_sec == file->status.st_mtim.tv_sec &&
         now.st_mtim.tv_nsec == file->status.st_mtim.tv_nsec;
}

static bool read_at(const struct elf_file *file, uint64_t offset, uint64_t size,
                    struct buffer *bytes) {
  uint64_t file_size = (uint64_t)file->status.st_size;
  if (offset > file_size || size > file_size - offset || !buffer_reserve(bytes, size)) return false;
  char *room = bytes->data + bytes->size;
  if (file->image)
    memcpy(room, file->image + offset, size);
  else if (pread(file->descriptor, room, size, (off_t)offset) != (ssize_t)size)
    return false;
  bytes->size += size;
  return true;
}

bool elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size,
                   struct buffer *bytes) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
    uint64_t offset = address - segment.p_vaddr;
    if (segment.p_type == PT_LOAD && offset < segment.p_filesz && size <= segment.p_filesz - offset)
      return read_at(file, segment.p_offset + offset, size, bytes) && elf_file_unchanged(file);
  }
  return false;
}

struct text elf_file_build_id(const struct elf_file *file) {
  const void *bytes;
  ssize_t size = dwelf_elf_gnu_build_id(file->elf, &bytes);
  return size > 0 ? (struct text){bytes, (size_t)size} : text_of(NULL);
}

bool elf_file_checksum(const struct elf_file *file, uint64_t *checksum) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(file->elf, i, &segment); i++) {
    if (segment.p_type != PT_LOAD || !(segment.p_flags & PF_X)) continue;
    struct buffer bytes = {0};
    size_t size = segment.p_filesz;
    if (size > LIBRARY_CHECKSUM_SPAN) size = LIBRARY_CHECKSUM_SPAN;
    bool is_read = read_at(file, segment.p_offset, size, &bytes);
    if (is_read) *checksum = hash_bytes(0, bytes.data, bytes.size);
    buffer_free(&bytes);
    return is_read;
  }
  return false;
}

bool elf_file_matches(const struct elf_file *file, struct text build_id, uint64_t checksum) {
  uint64_t own_checksum;
  if (build_id.size == 0) return elf_file_checksum(file, &own_checksum) && own_checksum == checksum;
  return text_equals(elf_file_build_id(file), build_id);
}

/* GNU's older way to compress a section shows only in its name: .zdebug_NAME for .debug_NAME. */
static Elf_Scn *next_section(const struct elf_file *file, Elf_Scn *section, const char *name,
                             GElf_Shdr *header, bool *is_gnu_packed) {
  size_t names;
  if (!file || elf_getshdrstrndx(file->elf, &names) != 0) return NULL;
  while ((section = elf_nextscn(file->elf, section))) {
    if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS) continue;
    const char *own = elf_strptr(file->elf, names, header->sh_name);
    *is_gnu_packed = text_has_prefix(text_of(own), ".zdebug_");
    if (own && *own == '.' && strcmp(own + 1 + *is_gnu_packed, name + 1) == 0) return section;
  }
  return NULL;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header) {
  return next_section(file, NULL, name, header, &(bool){false});
}

/* ---- The contents of sections ---- */

uint64_t elf_file_contents_size(const struct elf_file *file, const char *name) {
  GElf_Shdr header;
  bool is_gnu_packed;
  if (!next_section(file, NULL, name, &header, &is_gnu_packed)) return 0;
  return header.sh_size * (is_gnu_packed || header.sh_flags & SHF_COMPRESSED ? PACKING_RATIO : 1);
}

static struct text fail(struct elf_file *file, const char *fault) {
  file->fault = fault;
  return text_of("");
}

/* Returns the block, which is freed with the file; or frees it and returns NULL. */
static void *keep(struct elf_file *file, void *block) {
  buffer_add(&file->blocks, (const void *)&block, sizeof block);
  if (!file->blocks.failed) return block;
  free(block);
  return NULL;
}

static struct text bytes_of(struct elf_file *file, Elf_Scn *section) {
  const Elf_Data *data = elf_getdata(section, NULL);
  if (!data) return fail(file, DAMAGED);
  return data->d_buf ? (struct text){data->d_buf, data->d_size} : text_of("");
}

/* libelf knows Zstandard only from 0.189 on, and only if it was built with it. */
static struct text unpack_zstd(struct elf_file *file, Elf_Scn *section, size_t size) {
  struct text whole = bytes_of(file, section);
  struct cursor packed = cursor_over(whole.data, whole.size);
  cursor_take(&packed, gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT));
  if (size / ZSTD_BEST_RATIO > packed.left) return fail(file, DAMAGED);
  char *bytes = keep(file, malloc(size));
  if (!bytes) return fail(file, TOO_LARGE);
  return ZSTD_decompress(bytes, size, packed.at, packed.left) == size ? (struct text){bytes, size}
                                                                      : fail(file, DAMAGED);
}

static struct text unpack(struct elf_file *file, Elf_Scn *section, const GElf_Shdr *header,
                          bool is_gnu_packed) {
  if (is_gnu_packed)
    return elf_compress_gnu(section, 0, 0) < 0 ? fail(file, DAMAGED) : bytes_of(file, section);
  if (!(header->sh_flags & SHF_COMPRESSED)) return bytes_of(file, section);
  GElf_Chdr packing;
  if (!gelf_getchdr(section, &packing)) return fail(file, DAMAGED);
  if (packing.ch_type == COMPRESSED_BY_ZSTD) return unpack_zstd(file, section, packing.ch_size);
  if (packing.ch_type != ELFCOMPRESS_ZLIB) return fail(file, "is compressed in an unknown way");
  return elf_compress(section, 0, 0) < 0 ? fail(file, DAMAGED) : bytes_of(file, section);
}

static struct text read_contents(struct elf_file *file, const char *name) {
  GElf_Shdr header;
  bool is_gnu_packed;
  struct text first = text_of("");
  struct buffer joined = {0};
  for (Elf_Scn *at = NULL; (at = next_section(file, at, name, &header, &is_gnu_packed));) {
    struct text bytes = unpack(file, at, &header, is_gnu_packed);
    if (!first.size) {
      first = bytes;
      continue;
    }
    if (!joined.size) buffer_add(&joined, first.data, first.size);
    buffer_add(&joined, bytes.data, bytes.size);
  }
  if (!joined.size && !joined.failed) return first;
  return keep(file, joined.data) && !joined.failed ? buffer_text(&joined) : fail(file, TOO_LARGE);
}

struct text elf_file_contents(struct elf_file *file, const char *name) {
  uint64_t key = hash_string(0, name);
  struct text *known = map_get_pointer(&file->contents, key);
  if (known) return *known;
  known = keep(file, malloc(sizeof *known));
  if (!known || !map_put_pointer(&file->contents, key, known)) return fail(file, TOO_LARGE);
  return *known = read_contents(file, name);
}
