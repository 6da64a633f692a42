/* A snapshot, made sense of. SBCL calls the functions that share a code object a component. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/containers.h"
#include "protocol/base/cursor.h"

enum { NO_FORM = UINT32_MAX };

/* A function has one of these for each way of calling it, and one for its body. Each has two
 * stretches of the code, which end where the next one's begin. */
struct lambda {
  struct text name;
  uint32_t offset;    /* of its instructions */
  uint32_t start;     /* from here on its arguments are in place */
  uint32_t elsewhere; /* of its rare paths, which all follow the last lambda */
  uint32_t top_form;  /* or NO_FORM */
};

enum location_kind {
  LOCATION_BLOCK,  /* straight-line code begins here */
  LOCATION_RETURN, /* a call ends here */
  LOCATION_ERROR,  /* an instruction that can signal an error ends here */
  LOCATION_OTHER
};

/* Forms are numbered depth first within their top-level form, and those from the file's start. */
struct location {
  uint32_t offset, lambda, top_form, form;
  enum location_kind kind;
};

/* The texts point into the snapshot. */
struct component {
  uint64_t id, address, time;
  bool is_stub;
  struct text bytes, name;
  struct buffer entries; /* of uint32_t offsets */

  struct text file, translated, form, selection, positions;
  uint64_t date, position_size;

  struct buffer lambdas;   /* by offset; at least one */
  struct buffer locations; /* by lambda */
  bool lacks_debug_info;   /* the debug information made no sense, so all is one function */
};

/* `parts` come from snapshots_receive. False if memory ran out. Free it in either case. */
bool component_read(struct component *component, struct text parts);
void component_free(struct component *component);

/* Where a top-level form begins in its file, or white space before it. False if not known. */
bool component_position(const struct component *component, uint32_t top_form, size_t *position);
