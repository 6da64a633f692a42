/* Where a binary's debug information is. It is looked for where gdb looks, and a file is used only
 * if its build id or checksum is the one that is asked for. Not thread-safe.
 *
 * libdwfl's own search is not used. It asks the servers of DEBUGINFOD_URLS unbidden, opens pipes
 * and devices, and does not tell a stale file from none. */
#pragma once

#include "analysis/symbols/dwarf_sections.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* libdw does not tell one from the other. */
#define NOT_UNDERSTOOD "is damaged, or in a form that this system's libdw does not read"

/* All zeros is a closed one. */
struct debug_info {
  struct elf_file *binary; /* the caller's */
  struct buffer paths[2];  /* the binary's: as it was loaded, and with links resolved */
  /* Any of these may be NULL. */
  struct elf_file *separate;   /* the debug file, or else the MiniDebugInfo inside the binary */
  struct elf_file *with_dwarf; /* `binary` or `separate`; NULL too if it lacks its shared file */
  struct elf_file *shared;     /* what dwz has moved out of that */
  struct text missing_id;      /* of the file for want of which there is no DWARF; or empty */
  Dwarf *frames;
  bool frames_tried;
  struct buffer problem; /* the first thing that was needed and could not be read */
};

/* Finds the files, but reads no DWARF yet. `binary` must stay open until debug_info_close. */
void debug_info_open(struct debug_info *debug, struct elf_file *binary, const char *path);
void debug_info_close(struct debug_info *debug);

/* Goes on with the file at `path` as the missing one, which may replace `separate`. Another one may
 * then be missing. */
void debug_info_add(struct debug_info *debug, const char *path);

/* The .debug_frame of the binary or of its debug file, which may be empty; and the same for libdw,
 * or NULL. Its addresses are those in the binary. Both last until debug_info_close. */
struct text debug_info_frame_section(struct debug_info *debug);
Dwarf_CFI *debug_info_frames(struct debug_info *debug);

/* ---- For the readers of DWARF ---- */

/* Opens a file that the binary may need, first in the binary's root.
 * Returns NULL if there is none. If there is one that cannot be opened, `fault` says so. */
struct elf_file *debug_info_open_file(const struct debug_info *debug, const char *path,
                                      struct buffer *fault);

/* Appends the folder of `path`, with its last slash. */
void add_folder_of(struct buffer *folder, const char *path);

/* Sets the problem, unless there is one: to this text, or to why `file` cannot be read. */
void debug_info_complain(struct debug_info *debug, struct text problem);
void debug_info_blame(struct debug_info *debug, const struct elf_file *file);

/* As dwarf_sections_open, for sections of `file`, which it blames for a failure. */
Dwarf *debug_info_open_dwarf(struct debug_info *debug, const struct elf_file *file,
                             const struct dwarf_section *sections, size_t count);
