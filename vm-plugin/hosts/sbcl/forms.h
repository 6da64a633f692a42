/* Finds the forms in Lisp text, and numbers them as SBCL's compiler does. Debug information has
 * only those numbers. Nothing is evaluated.
 *
 * So the text does not always fix the numbers: the value of #. may hold any number of lists, and a
 * feature may have been there or not. Each way of reading it is then held against the numbers that
 * the code uses, since a declaration or a list of bindings has no code. A number gets all the forms
 * that it has in any reading that fits. */
#pragma once

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

/* Up to 2.5.10, what is quoted has no numbers, and a comma is no form. */
enum numbering { NUMBERING_SKIPS_QUOTED, NUMBERING_COUNTS_ALL };

enum form_kind {
  FORM_CODE,   /* as far as we know */
  FORM_LOOP,   /* has code with its own number, unless the compiler has dropped it */
  FORM_SYNTAX, /* has none */
  FORM_END,    /* stands for the number after the last */
  /* Holes: each stands for an unknown number of forms. */
  HOLE_CODE,
  HOLE_CONSTANT, /* #.+NAME+ among code, which holds no list unless the numbers show otherwise */
  HOLE_SYNTAX
};

/* Offsets in the text; `end` is past the last character. */
struct form {
  uint32_t start, end;
  uint32_t atom; /* the compiler gives an atom the next form's number: the first such, or 0 */
  enum form_kind kind;
};

/* Features that we cannot know are numbered as they are met, and `present` has a bit for each. */
enum { FEATURES_MOST = 6 };
struct reading {
  enum numbering numbering;
  bool uses_values; /* a variable after #. is taken to have had the value that it has now */
  unsigned present;
  struct text features[FEATURES_MOST];
  unsigned feature_count;
};

/* Reads the top-level form at or after `position`. `forms` gets it, the forms and holes in it in
 * the order of their starts, and a FORM_END; it is left empty if the text cannot be read. */
void forms_read(struct text text, size_t position, struct reading *reading, struct buffer *forms);

/* Moves past one top-level form. False if there is none, or that depends on a feature. */
bool forms_skip(struct text text, size_t *position);

/* ---- In placing.c ---- */

/* What a number stands for. */
struct site {
  uint32_t start, end; /* in the text; both 0 if it was not found */
  uint32_t latest;     /* where the last form that it may be begins */
  bool is_exact;       /* it is that one form */
  bool is_placed;      /* else it may be anywhere from `start` to `end` */
};

/* `used` has a bool for each number, up to the highest that the code uses. `sites` gets a site for
 * each of those, and `forms` those of all the readings that fit, in the order of their starts. */
void forms_place(struct text text, size_t position, enum numbering numbering, struct text used,
                 struct buffer *forms, struct buffer *sites);
