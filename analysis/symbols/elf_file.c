#include "analysis/symbols/elf_file.h"

#include "protocol/base/hash.h"
#include "protocol/stream/records.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"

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

struct elf_file *elf_file_open(const char *path) {
  struct elf_file *file = calloc(1, sizeof *file);
  if (!file) return NULL;
  file->descriptor = regular_file_open(path, &file->status);
  if (file->descriptor < 0) return checked(file, errno);
  elf_version(EV_CURRENT);
  errno = 0;
  file->elf = elf_begin(file->descriptor, ELF_C_READ, NULL);
  return checked(file, errno == ENOMEM ? ENOMEM : ENOEXEC);
}

struct elf_file *elf_file_from_image(struct text image) {
  struct elf_file *file = calloc(1, sizeof *file);
  if (!file) return NULL;
  file->descriptor = -1;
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
  free(file->image);
  free(file);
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

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header) {
  size_t names;
  if (!file || elf_getshdrstrndx(file->elf, &names) != 0) return NULL;
  for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
    if (!gelf_getshdr(section, header) || header->sh_type == SHT_NOBITS) continue;
    const char *own = elf_strptr(file->elf, names, header->sh_name);
    if (own && strcmp(own, name) == 0) return section;
  }
  return NULL;
}

static bool has_crc(const struct elf_file *file, uint32_t wanted) {
  unsigned char block[8192];
  uLong crc = 0;
  ssize_t size;
  for (off_t at = 0; (size = pread(file->descriptor, block, sizeof block, at)) > 0; at += size)
    crc = crc32(crc, block, (uInt)size);
  return crc == wanted;
}

/* The build id decides if there is one, since the CRC means reading the whole file. */
static struct elf_file *open_if_same(const char *path, struct text build_id, uint32_t crc) {
  struct elf_file *file = elf_file_open(path);
  if (!file || (build_id.size ? elf_file_matches(file, build_id, 0) : has_crc(file, crc)))
    return file;
  elf_file_close(file);
  return NULL;
}

struct elf_file *elf_file_open_by_id(struct text build_id, const char *path) {
  if (build_id.size == 0) return NULL;
  struct buffer standard = {0};
  buffer_add_string(&standard, DEBUG_ROOT "/.build-id/");
  for (size_t i = 0; i < build_id.size; i++)
    buffer_format(&standard, "%02x%s", (unsigned char)build_id.data[i], i == 0 ? "/" : "");
  buffer_add_string(&standard, ".debug");
  struct elf_file *file = open_if_same(buffer_string(&standard), build_id, 0);
  buffer_free(&standard);
  return file || !path ? file : open_if_same(path, build_id, 0);
}

struct elf_file *elf_file_open_debug(const struct elf_file *file, const char *path) {
  static const struct {
    const char *before, *after;
  } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
  struct text build_id = elf_file_build_id(file);
  struct elf_file *debug = elf_file_open_by_id(build_id, NULL);
  GElf_Word crc;
  const char *link = debug ? NULL : dwelf_elf_gnu_debuglink(file->elf, &crc);
  char *real = link ? realpath(path, NULL) : NULL;
  const char *base = real ? real : path, *slash = strrchr(base, '/');
  for (size_t i = 0; link && slash && !debug && i < sizeof places / sizeof *places; i++) {
    struct buffer place = {0};
    buffer_format(&place, "%s%.*s/%s%s", places[i].before, (int)(slash - base), base,
                  places[i].after, link);
    if (strcmp(buffer_string(&place), base) != 0)
      debug = open_if_same(buffer_string(&place), build_id, crc);
    buffer_free(&place);
  }
  free(real);
  return debug;
}
