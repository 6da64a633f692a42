#include "analysis/symbols/debug_info.h"

#include "protocol/base/text.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <lzma.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { MINI_STEP = 1 << 16, MINI_MAX_SIZE = 1 << 30 };

/* ---- Problems ---- */

void debug_info_complain(struct debug_info *debug, struct text problem) {
  if (!debug->problem.size) buffer_add(&debug->problem, problem.data, problem.size);
}

void debug_info_blame(struct debug_info *debug, const struct elf_file *file) {
  const char *fault = file->fault ? file->fault : NOT_UNDERSTOOD;
  if (debug->problem.size) return;
  if (file == debug->binary || !file->path)
    buffer_format(&debug->problem, "its debug information %s", fault);
  else
    buffer_format(&debug->problem, "its debug file %s %s", file->path, fault);
}

Dwarf *debug_info_open_dwarf(struct debug_info *debug, const struct elf_file *file,
                             const struct dwarf_section *sections, size_t count) {
  Dwarf *dwarf = file->fault ? NULL : dwarf_sections_open(file, sections, count);
  if (!dwarf) debug_info_blame(debug, file);
  return dwarf;
}

/* ---- Paths ---- */

void add_folder_of(struct buffer *folder, const char *path) {
  const char *slash = strrchr(path, '/');
  if (slash) buffer_add(folder, path, (size_t)(slash + 1 - path));
}

struct elf_file *debug_info_open_file(const struct debug_info *debug, const char *path,
                                      struct buffer *fault) {
  struct elf_file *file = elf_file_open_in(debug->binary->root, path);
  bool is_inside = file || errno == ENOEXEC;
  if (!is_inside) file = elf_file_open(path);
  int error = errno;
  if (!file && !fault->size && (is_inside || access(path, F_OK) == 0))
    buffer_format(fault, "its debug file %s cannot be read (%s)", path,
                  error == ENOEXEC ? "Not an ELF file" : strerror(error));
  return file;
}

/* ---- Searching ---- */

struct search {
  struct debug_info *debug;
  /* A file is the right one if it has any of these. */
  struct text build_id, supplement_checksum;
  const GElf_Word *crc;
  struct elf_file *found; /* once it is set, no other is tried */
  struct buffer place, fault;
};

static bool has_crc(const struct elf_file *file, uint32_t wanted) {
  unsigned char block[8192];
  uLong crc = 0;
  ssize_t size;
  for (off_t at = 0; (size = pread(file->descriptor, block, sizeof block, at)) > 0; at += size)
    crc = crc32(crc, block, (uInt)size);
  return crc == wanted;
}

/* The .debug_sup of DWARF 5, which a file and its supplement both have. */
struct supplement {
  bool is_this_file;
  const char *path;
  struct text checksum; /* empty if there is no such section */
};

static struct supplement supplement_of(struct elf_file *file) {
  struct text bytes = elf_file_contents(file, ".debug_sup");
  struct cursor cursor = cursor_over(bytes.data, bytes.size);
  cursor_take(&cursor, sizeof(uint16_t)); /* the version */
  struct supplement supplement = {.is_this_file = cursor_u8(&cursor)};
  supplement.path = cursor_take(&cursor, strnlen(cursor.at, cursor.left) + 1).data;
  supplement.checksum = cursor_take(&cursor, cursor_varint(&cursor));
  return supplement;
}

/* The CRC comes last, since it means reading the whole file. */
static bool is_wanted(const struct search *search, struct elf_file *file) {
  if (search->supplement_checksum.size) {
    struct supplement own = supplement_of(file);
    return own.is_this_file && text_equals(own.checksum, search->supplement_checksum);
  }
  return (search->build_id.size && elf_file_matches(file, search->build_id, 0)) ||
         (search->crc && has_crc(file, *search->crc));
}

static bool has_dwarf(const struct elf_file *file) {
  return elf_file_contents_size(file, ".debug_info") > 0;
}

/* A file that was cut short has lost its list of sections. */
static bool has_sections(const struct elf_file *file) { return elf_nextscn(file->elf, NULL); }

/* Tries the search's `place`, and empties that. */
static void try_place(struct search *search) {
  const char *path = buffer_string(&search->place);
  const struct stat *binary = &search->debug->binary->status;
  struct elf_file *file =
      search->found ? NULL : debug_info_open_file(search->debug, path, &search->fault);
  if (file && (file->status.st_dev != binary->st_dev || file->status.st_ino != binary->st_ino)) {
    if (has_sections(file) && is_wanted(search, file))
      search->found = file;
    else if (!search->fault.size)
      buffer_format(&search->fault, "its debug file %s %s", path,
                    has_sections(file) ? "is from another build" : "is damaged");
  }
  if (file != search->found) elf_file_close(file);
  buffer_reset(&search->place);
}

static void try_build_id(struct search *search, struct text id) {
  if (!id.size) return;
  buffer_add_string(&search->place, DEBUG_ROOT "/.build-id/");
  text_add_hex(&search->place, text_cut(id, 1));
  buffer_add_string(&search->place, "/");
  text_add_hex(&search->place, (struct text){id.data + 1, id.size - 1});
  buffer_add_string(&search->place, ".debug");
  try_place(search);
}

static void try_beside(struct search *search, const char *before, const char *path,
                       const char *after, const char *name) {
  buffer_add_string(&search->place, before);
  add_folder_of(&search->place, path);
  buffer_format(&search->place, "%s%s", after, name);
  try_place(search);
}

static struct elf_file *finish(struct search *search) {
  if (!search->found) debug_info_complain(search->debug, buffer_text(&search->fault));
  buffer_free(&search->place);
  buffer_free(&search->fault);
  return search->found;
}

static struct elf_file *find_separate(struct debug_info *debug) {
  struct search search = {debug, .build_id = elf_file_build_id(debug->binary)};
  try_build_id(&search, search.build_id);
  GElf_Word crc;
  const char *link = dwelf_elf_gnu_debuglink(debug->binary->elf, &crc);
  search.crc = &crc;
  for (size_t i = 0; link && i < 2; i++) {
    const char *path = buffer_string(&debug->paths[i]);
    try_beside(&search, "", path, "", link);
    try_beside(&search, "", path, ".debug/", link);
    try_beside(&search, DEBUG_ROOT, path, "", link);
  }
  return finish(&search);
}

/* Sets `with_dwarf`, unless `file` needs a shared file that is not there. */
static void use_dwarf_of(struct debug_info *debug, struct elf_file *file) {
  struct supplement supplement = supplement_of(file);
  struct text link = elf_file_contents(file, ".gnu_debugaltlink"); /* a path and a build id */
  struct cursor cursor = cursor_over(link.data, link.size);
  const char *path = cursor_take(&cursor, strnlen(link.data, link.size) + 1).data;
  struct search search = {
      debug, {cursor.at, cursor.left}, .supplement_checksum = supplement.checksum};
  struct text id = supplement.checksum.size ? supplement.checksum : search.build_id;
  debug->with_dwarf = id.size ? NULL : file;
  if (!id.size) return;
  if (supplement.checksum.size) path = supplement.path;

  struct buffer real = {0};
  root_add_real_path(
      debug->binary->root,
      file == debug->binary || !file->path ? buffer_string(&debug->paths[1]) : file->path, &real);
  try_beside(&search, "", *path == '/' ? "" : buffer_string(&real), "", path);
  try_build_id(&search, id);
  const char *in_root = strstr(path, "/.dwz/");
  if (in_root) try_beside(&search, DEBUG_ROOT, "", "", in_root);
  try_beside(&search, "", buffer_string(&real), "", basename(path));
  buffer_free(&real);
  if (!search.fault.size) buffer_format(&search.fault, "its shared debug file %s is missing", path);
  debug->shared = finish(&search);
  if (debug->shared)
    debug->with_dwarf = file;
  else
    debug->missing_id = search.build_id;
}

/* ---- MiniDebugInfo: an ELF file with the local symbols, packed with XZ ---- */

static struct elf_file *unpack_mini(struct debug_info *debug) {
  struct text packed = elf_file_contents(debug->binary, ".gnu_debugdata");
  if (!packed.size) return NULL;
  struct buffer image = {0};
  lzma_stream stream = {.next_in = (const uint8_t *)packed.data, .avail_in = packed.size};
  lzma_ret outcome = lzma_stream_decoder(&stream, MINI_MAX_SIZE, 0);
  while (outcome == LZMA_OK && image.size < MINI_MAX_SIZE && buffer_reserve(&image, MINI_STEP)) {
    stream.next_out = (uint8_t *)image.data + image.size;
    stream.avail_out = MINI_STEP;
    outcome = lzma_code(&stream, LZMA_FINISH);
    image.size = stream.total_out;
  }
  lzma_end(&stream);
  struct elf_file *file =
      outcome == LZMA_STREAM_END ? elf_file_from_image(buffer_text(&image)) : NULL;
  buffer_free(&image);
  if (!file) debug_info_complain(debug, text_of("its MiniDebugInfo (.gnu_debugdata) is damaged"));
  return file;
}

/* ---- The whole ---- */

void debug_info_open(struct debug_info *debug, struct elf_file *binary, const char *path) {
  *debug = (struct debug_info){.binary = binary};
  buffer_add_string(&debug->paths[0], path);
  root_add_real_path(binary->root, path, &debug->paths[1]);
  if (!has_dwarf(binary)) {
    debug->separate = find_separate(debug);
    if (!debug->separate) debug->separate = unpack_mini(debug);
  }
  struct elf_file *file = debug->separate ? debug->separate : binary;
  if (has_dwarf(file))
    use_dwarf_of(debug, file);
  else if (!binary->image)
    debug->missing_id = elf_file_build_id(binary);
}

void debug_info_add(struct debug_info *debug, const char *path) {
  struct search search = {debug, .build_id = debug->missing_id};
  debug->missing_id = text_of("");
  buffer_reset(&debug->problem);
  buffer_add_string(&search.place, path);
  try_place(&search);
  struct elf_file *added = finish(&search),
                  *file = debug->separate ? debug->separate : debug->binary;
  if (!added) return;
  if (has_dwarf(file)) {
    debug->shared = added;
    debug->with_dwarf = file;
    return;
  }
  dwarf_sections_close(debug->frames);
  debug->frames = NULL;
  debug->frames_tried = false;
  elf_file_close(debug->separate);
  debug->separate = added;
  if (has_dwarf(added)) use_dwarf_of(debug, added);
}

void debug_info_close(struct debug_info *debug) {
  dwarf_sections_close(debug->frames);
  elf_file_close(debug->shared);
  elf_file_close(debug->separate);
  buffer_free(&debug->paths[0]);
  buffer_free(&debug->paths[1]);
  buffer_free(&debug->problem);
  *debug = (struct debug_info){0};
}

struct text debug_info_frame_section(struct debug_info *debug) {
  bool is_own = !debug->separate || elf_file_contents_size(debug->binary, ".debug_frame");
  struct elf_file *file = is_own ? debug->binary : debug->separate;
  struct text section = elf_file_contents(file, ".debug_frame");
  if (!section.size && elf_file_contents_size(file, ".debug_frame")) debug_info_blame(debug, file);
  return section;
}

Dwarf_CFI *debug_info_frames(struct debug_info *debug) {
  if (!debug->frames_tried) {
    struct dwarf_section section = {".debug_frame", debug_info_frame_section(debug)};
    debug->frames = dwarf_sections_open(debug->binary, &section, 1);
  }
  debug->frames_tried = true;
  return dwarf_getcfi(debug->frames);
}
