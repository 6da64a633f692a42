#include "recording/observer/address_space.h"

#include "protocol/base/containers.h"
#include "protocol/base/hash.h"
#include "protocol/stream/records.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#define VDSO "[vdso]"
#define DELETED " (deleted)"

/* Every 64-bit process has the one that we have. */
static struct text own_vdso(void) {
  const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
  if (!header) return text_of("");
  return (struct text){(const char *)header,
                       header->e_shoff + (size_t)header->e_shnum * header->e_shentsize};
}

/* The path may be of another mount namespace, or lead to a newer file by now. `is_other` tells that
 * the file was found, and is not ELF. */
static struct elf_file *open_mapped(pid_t pid, const struct memory_range *range, bool *is_other) {
  struct buffer paths[4] = {0};
  buffer_format(&paths[0], "/proc/%d/root%s", pid, range->path);
  buffer_add_string(&paths[1], range->path);
  buffer_format(&paths[2], "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, range->start,
                range->end);
  buffer_format(&paths[3], "/proc/%d/exe", pid);
  struct elf_file *file = NULL;
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    struct stat status;
    if (!file && stat(buffer_string(&paths[i]), &status) == 0 && status.st_ino == range->inode) {
      file = elf_file_open(paths[i].data);
      *is_other = !file && errno == ENOEXEC;
    }
    buffer_free(&paths[i]);
  }
  if (file) file->root = root_open(pid);
  return file;
}

static bool is_memory(const char *path) {
  static const char *const beginnings[] = {"//anon", "/memfd:", "/dev/", "/SYSV", "/anon_hugepage"};
  for (size_t i = 0; i < sizeof beginnings / sizeof *beginnings; i++)
    if (strncmp(path, beginnings[i], strlen(beginnings[i])) == 0) return true;
  return path[0] != '/';
}

static void release(struct map *files, struct mapped_file *file) {
  if (!file || --file->users) return;
  if (map_get_pointer(files, file->key) == file) map_remove(files, file->key);
  frame_rules_destroy(file->rules);
  elf_file_close(file->elf);
  free(file->path);
  free(file);
}

/* NULL for what is no library, and when out of memory. */
static struct mapped_file *acquire(struct map *files, pid_t pid, const struct memory_range *range) {
  bool is_vdso = strcmp(range->path, VDSO) == 0 && range->start > UINT32_MAX, is_other = false;
  if (!is_vdso && (!range->inode || range->path[0] != '/')) return NULL;
  size_t size = strlen(range->path);
  if (size > strlen(DELETED) && strcmp(range->path + size - strlen(DELETED), DELETED) == 0)
    size -= strlen(DELETED);
  uint64_t key = hash_bytes(range->inode, range->path, size);
  struct mapped_file *file = map_get_pointer(files, key);
  if (file && file->elf && elf_file_unchanged(file->elf)) {
    file->users++;
    return file;
  }
  struct elf_file *elf =
      is_vdso ? elf_file_from_image(own_vdso()) : open_mapped(pid, range, &is_other);
  file = is_other || (!elf && is_memory(range->path)) ? NULL : malloc(sizeof *file);
  if (!file) {
    elf_file_close(elf);
    return NULL;
  }
  *file = (struct mapped_file){strndup(range->path, size), elf, 1, key, NULL};
  if (file->path && map_put_pointer(files, key, file)) return file;
  release(files, file);
  return NULL;
}

/* A VM may map a part of its own code a second time, and then nothing else of the file is there. */
static void place_in_file(struct area *area, uint64_t offset) {
  uint64_t page = (uint64_t)getpagesize(), low = UINT64_MAX, high = 0;
  bool is_whole = false;
  GElf_Phdr segment;
  area->bias = area->start - offset;
  for (int i = 0; area->file->elf && gelf_getphdr(area->file->elf->elf, i, &segment); i++) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_vaddr < low) low = segment.p_vaddr / page * page;
    if (segment.p_vaddr + segment.p_memsz > high) high = segment.p_vaddr + segment.p_memsz;
    uint64_t first = segment.p_offset / page * page, end = segment.p_offset + segment.p_filesz;
    if (!(segment.p_flags & PF_X) || offset < first || offset >= end) continue;
    area->bias = area->start - offset + segment.p_offset - segment.p_vaddr;
    is_whole = offset == first && area->end - area->start >= end - first;
  }
  area->library_start = is_whole ? area->bias + low : area->start;
  area->library_end = is_whole ? area->bias + high : area->end;
}

/* The index of the first area that ends after `address`. */
static size_t first_after(const struct address_space *space, uint64_t address) {
  size_t count;
  const struct area *areas = areas_of(space, &count);
  return PARTITION_POINT(i, count, areas[i].end <= address);
}

const struct area *address_space_add(struct address_space *space, pid_t pid,
                                     const struct memory_range *range) {
  struct area added[3]; /* with what is left of its neighbours */
  if (!buffer_reserve(&space->areas, sizeof added)) return NULL;
  size_t count, first = first_after(space, range->start), end = first, adding = 0;
  struct area *areas = areas_of(space, &count);
  while (end < count && areas[end].start < range->end) end++;
  if (first < end && areas[first].start < range->start) {
    added[adding] = areas[first];
    added[adding++].end = range->start;
  }
  size_t own = adding++;
  added[own] = (struct area){range->start, range->end, .file = acquire(space->files, pid, range)};
  if (added[own].file) place_in_file(&added[own], range->offset);
  if (first < end && areas[end - 1].end > range->end) {
    added[adding] = areas[end - 1];
    added[adding++].start = range->end;
  }
  for (size_t i = 0; i < adding; i++)
    if (i != own && added[i].file) added[i].file->users++;
  for (size_t i = first; i < end; i++) release(space->files, areas[i].file);
  memmove(areas + first + adding, areas + end, (count - end) * sizeof *areas);
  memcpy(areas + first, added, adding * sizeof *areas);
  space->areas.size = (count - (end - first) + adding) * sizeof *areas;
  return &areas[first + own];
}

bool address_space_copy(struct address_space *copy, const struct address_space *original) {
  buffer_add(&copy->areas, original->areas.data, original->areas.size);
  size_t count;
  const struct area *areas = areas_of(copy, &count);
  for (size_t i = 0; i < count; i++)
    if (areas[i].file) areas[i].file->users++;
  return !copy->areas.failed;
}

void address_space_clear(struct address_space *space) {
  size_t count;
  const struct area *areas = areas_of(space, &count);
  for (size_t i = 0; i < count; i++) release(space->files, areas[i].file);
  buffer_free(&space->areas);
}

const struct area *address_space_find(const struct address_space *space, uint64_t address) {
  size_t count, index = first_after(space, address);
  const struct area *areas = areas_of(space, &count);
  return index < count && areas[index].start <= address ? &areas[index] : NULL;
}

void area_describe(const struct area *area, uint64_t time, struct buffer *record) {
  const struct elf_file *elf = area->file->elf;
  struct record_library library = {{.kind = RECORD_LIBRARY, .time = time},
                                   area->library_start,
                                   area->library_end,
                                   area->bias,
                                   0};
  struct text build_id = elf ? elf_file_build_id(elf) : text_of("");
  if (elf && !build_id.size) elf_file_checksum(elf, &library.checksum);
  size_t begin = record_begin(record, &library, sizeof library);
  record_add_text(record, text_of(area->file->path));
  record_add_text(record, build_id);
  record_add_text(record, elf && elf->image ? own_vdso() : text_of(""));
  record_end(record, begin);
}

const struct frame_rule *area_rule(const struct area *area, uint64_t pc, bool is_interrupted) {
  struct mapped_file *file = area->file;
  if (!file || !file->elf) return NULL;
  if (!file->rules) file->rules = frame_rules_create(file->elf, file->path);
  return file->rules ? frame_rules_find(file->rules, pc - area->bias, is_interrupted) : NULL;
}
