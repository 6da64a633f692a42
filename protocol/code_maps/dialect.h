/* What one VM means by the names in its code maps. A dialect lies in the folder of its host, needs
 * only libc, and registers itself with DIALECT. It knows its VM's names by their form. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/code_maps/jitdump_format.h"
#include "protocol/code_maps/load.h"
#include "protocol/stream/records.h"

struct meaning {
  /* What the code was compiled from: the same for each of its tiers. Without a name, the code is
   * the VM's own machinery. */
  struct guest_function function;
  struct text code_name; /* the part of the name to show for the code; empty for all of it */
  enum category category;
  bool has_no_frame;         /* it only jumps on */
  bool has_namesakes;        /* functions are told apart by the file and line where they begin */
  uint32_t line_bias;        /* what the VM adds to the address of each line, if that is known */
  bool is_whole;             /* the VM never overlaps code that may still run */
  bool has_false_lines;      /* the addresses in the VM's line table are not those of the code */
  bool turns_on_source_maps; /* the VM has this code only once the program has asked for them */
  /* If lines that are inlined from another file may be given as the function's file's: the note
   * for when that is found. */
  const char *misfiled_note;
  const char *lineless_note; /* if other functions may be inlined: for when the code has no lines */
};

/* The rest of a source file from some place on. */
struct source_place {
  struct cursor rest;
  uint32_t line, column; /* from 1; columns count UTF-16 units */
};

struct dialect {
  /* Returns false for a name that is not of this VM. Texts in `meaning` point into `name`. */
  bool (*read_name)(struct text name, struct meaning *meaning);

  /* For a VM whose lines may be those of an inlined function, and that does not say so; else NULL.
   * Moves `place` from the start of `function` to just past its end. Returns false if no such
   * function starts there. */
  bool (*skip_function)(const struct guest_function *function, struct source_place *place);

  /* For a VM that names code or files by text that may come from the heap; else NULL. Gives that
   * part of a name, which is empty if it has none. */
  struct text (*find_data)(struct text name);

  bool keeps_frame_pointers; /* in all its code, whatever its options */
};

#define DIALECT(definition)                                                                        \
  __attribute__((section("vmscope_dialects"),                                                      \
                 used)) static const struct dialect *const registered = &(definition)

/* Gives the meaning of any name, and the dialect that knew it or else NULL. */
const struct dialect *dialect_read_name(struct text name, struct meaning *meaning);

/* Gives the name of some code or of a file, with a hash in place of any text from the heap. The
 * result may lie in `room`. */
struct text dialect_hide_data(struct text name, struct buffer *room);

/* Steps over one byte. */
void source_place_advance(struct source_place *place);

/* For taking names apart. Each returns whether it took anything off `text`. */
bool name_take_prefix(struct text *text, const char *prefix);
bool name_take_suffix(struct text *text, const char *suffix);
bool name_take_last_number(struct text *text, char separator, uint32_t *number);
