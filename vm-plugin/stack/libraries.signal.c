#include "vm-plugin/stack/libraries.h"

#include "protocol/base/fixed_writer.h"
#include "protocol/base/hash.h"
#include "vm-plugin/machine/memory.h"
#include "vm-plugin/output/sink.h"
#include "vm-plugin/process/identity.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SLOTS_TRIED = 8 };

struct library_slot library_slots[LIBRARY_SLOTS];

static struct library_slot *slot_for(uint64_t start) {
  size_t home = hash_word(0, start) % (LIBRARY_SLOTS - SLOTS_TRIED);
  struct library_slot *vacant = &library_slots[home];
  for (size_t i = home + SLOTS_TRIED; i-- > home;) {
    uint64_t taken_by = library_slots[i].start;
    if (taken_by == start) return &library_slots[i];
    if (!taken_by) vacant = &library_slots[i];
  }
  return vacant;
}

static struct text find_build_id(const ElfW(Phdr) * segment, uint64_t bias) {
  if (!memory_is_readable(bias + segment->p_vaddr, segment->p_filesz)) return text_of("");
  struct cursor notes = cursor_over((const void *)(bias + segment->p_vaddr), segment->p_filesz);
  ElfW(Nhdr) note;
  while (cursor_read(&notes, &note, sizeof note)) {
    struct text name = cursor_take(&notes, (note.n_namesz + 3) & ~3U);
    struct text content = cursor_take(&notes, (note.n_descsz + 3) & ~3U);
    if (note.n_type == NT_GNU_BUILD_ID && name.size == 4 && memcmp(name.data, "GNU", 4) == 0 &&
        !notes.failed)
      return (struct text){content.data, note.n_descsz};
  }
  return text_of("");
}

/* Sets the checksum, or returns the build id. */
static struct text identify_file(struct record_library *record) {
  const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)record->start;
  if (!memory_is_readable(record->start, sizeof *header) ||
      memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
      !memory_is_readable(record->start + header->e_phoff, header->e_phnum * sizeof(ElfW(Phdr))))
    return text_of("");
  const ElfW(Phdr) *segments = (const ElfW(Phdr) *)(record->start + header->e_phoff);
  const ElfW(Phdr) *code = NULL;
  for (size_t i = 0; i < header->e_phnum; i++) {
    if (segments[i].p_type == PT_LOAD && segments[i].p_flags & PF_X && !code) code = &segments[i];
    if (segments[i].p_type != PT_NOTE) continue;
    struct text build_id = find_build_id(&segments[i], record->bias);
    if (build_id.size) return build_id;
  }
  if (!code) return text_of("");
  size_t size = code->p_filesz < LIBRARY_CHECKSUM_SPAN ? code->p_filesz : LIBRARY_CHECKSUM_SPAN;
  if (memory_is_readable(record->bias + code->p_vaddr, size))
    record->checksum = hash_bytes(0, (const void *)(record->bias + code->p_vaddr), size);
  return text_of("");
}

static struct text vdso_image(uint64_t start) {
  const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)start;
  size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
  return memory_is_readable(start, size) ? (struct text){(const char *)start, size} : text_of("");
}

/* The loader keeps a path as it was given, so it may be relative. */
static void write_path(struct fixed_writer *writer, const char *name) {
  char *size_at = writer->at;
  fixed_write(writer, &(uint32_t){0}, sizeof(uint32_t));
  long folder = *name == '/' ? 0 : syscall(SYS_getcwd, writer->at, PATH_MAX);
  if (folder > 0) {
    writer->at += folder - 1;
    fixed_write(writer, "/", 1);
  }
  fixed_write(writer, name, strnlen(name, PATH_MAX));
  uint32_t size = (uint32_t)((size_t)(writer->at - size_at) - sizeof size);
  memcpy(size_at, &size, sizeof size);
}

static uint64_t identity_of(const struct dl_find_object *object, uint32_t build_id) {
  const char *name = object->dlfo_link_map->l_name;
  uint64_t word = 0;
  if (build_id) memcpy(&word, (const char *)object->dlfo_map_start + build_id, sizeof word);
  uint64_t hash = hash_bytes(word, name, strlen(name));
  return hash_word(hash_word(hash, (uintptr_t)object->dlfo_map_end),
                   (uintptr_t)object->dlfo_eh_frame);
}

/* Returns NULL if the record does not fit. `build_id` receives its place in the library. */
static const struct record *describe(const struct dl_find_object *object, uint64_t now,
                                     struct library_scratch *scratch, struct text *build_id) {
  struct record_library record = {{.kind = RECORD_LIBRARY, .time = now},
                                  (uintptr_t)object->dlfo_map_start,
                                  (uintptr_t)object->dlfo_map_end,
                                  object->dlfo_link_map->l_addr,
                                  0};
  *build_id = identify_file(&record);
  const char *name = object->dlfo_link_map->l_name;
  bool is_vdso = record.start == getauxval(AT_SYSINFO_EHDR);

  struct fixed_writer writer = fixed_writer_over(scratch->bytes, sizeof scratch->bytes);
  fixed_write(&writer, &record, sizeof record);
  if (is_vdso)
    fixed_write_text(&writer, text_of("[vdso]"));
  else
    write_path(&writer, *name ? name : process_program);
  fixed_write_text(&writer, *build_id);
  fixed_write_text(&writer, is_vdso ? vdso_image(record.start) : text_of(""));
  return fixed_writer_finish(&writer);
}

static void announce(const struct dl_find_object *object, uint64_t now, struct library *library,
                     struct library_slot *slot, struct library_scratch *scratch) {
  uint32_t epoch = output_epoch;
  struct text build_id;
  const struct record *finished = describe(object, now, scratch, &build_id);
  for (struct library_slot *other = library_slots; other < library_slots + LIBRARY_SLOTS; other++)
    if (other->start && other->start < library->end && other->end > library->start)
      other->start = 0;
  uint64_t offset = (uintptr_t)build_id.data - library->start;
  uint32_t build_id_at = offset <= MEMORY_PAGE - sizeof(uint64_t) ? (uint32_t)offset : 0;
  library->identity = identity_of(object, build_id_at);
  if (finished && !sinks_announce(finished)) return;
  slot->announced = hash_word(library->identity, epoch);
  slot->build_id = build_id_at;
  slot->end = library->end;
  slot->start = library->start;
}

/* Where the program's segments have gaps between them, the loader gives the bounds of only one. */
static void widen_program(struct dl_find_object *object) {
  const ElfW(Phdr) *segments = (const ElfW(Phdr) *)getauxval(AT_PHDR);
  uint64_t bias = object->dlfo_link_map->l_addr, start = UINT64_MAX, end = 0;
  for (size_t i = getauxval(AT_PHNUM); i-- > 0;) {
    if (segments[i].p_type != PT_LOAD) continue;
    uint64_t address = bias + segments[i].p_vaddr;
    if (address < start) start = address / MEMORY_PAGE * MEMORY_PAGE;
    if (address + segments[i].p_memsz > end) end = address + segments[i].p_memsz;
  }
  if (start > (uintptr_t)object->dlfo_map_start || end < (uintptr_t)object->dlfo_map_end) return;
  object->dlfo_map_start = (void *)start;
  object->dlfo_map_end = (void *)end;
}

bool library_find_object(uint64_t address, struct dl_find_object *object) {
  if (_dl_find_object((void *)address, object) != 0) return false;
  if (!*object->dlfo_link_map->l_name) widen_program(object);
  return true;
}

const struct record_library *library_describe(uint64_t address, struct library_scratch *scratch) {
  struct dl_find_object object;
  if (!library_find_object(address, &object)) return NULL;
  return (const struct record_library *)describe(&object, 0, scratch, &(struct text){0});
}

bool library_find(uint64_t address, uint64_t now, struct library *library,
                  struct library_scratch *scratch) {
  struct dl_find_object object;
  if (!library_find_object(address, &object)) return false;
  *library = (struct library){(uintptr_t)object.dlfo_map_start, (uintptr_t)object.dlfo_map_end,
                              object.dlfo_eh_frame, 0};
  struct library_slot *slot = slot_for(library->start);
  bool is_known = slot->start == library->start;
  if (is_known) library->identity = identity_of(&object, slot->build_id);
  if (!is_known || slot->announced != hash_word(library->identity, output_epoch))
    announce(&object, now, library, slot, scratch);
  return true;
}
