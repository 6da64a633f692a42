/* Finds the forms in Lisp text, and numbers them as SBCL's compiler does. Debug information has
 * only those numbers. Nothing is evaluated, so where the numbering depends on what the reader would
 * compute, such as after #. or an unknown feature, the later forms are left out. */
#ifndef HOSTS_SBCL_FORMS_H
#define HOSTS_SBCL_FORMS_H

#include "protocol/base/buffer.h"
#include "protocol/base/cursor.h"

/* Offsets in the text; `end` is past the last character. */
struct form {
  uint32_t start, end;
};

/* Up to 2.5.10, what is quoted has no numbers, and a comma is no form. */
enum numbering { NUMBERING_SKIPS_QUOTED, NUMBERING_COUNTS_ALL };

/* Reads the top-level form at or after `position`, and puts it and the forms in it into `forms`, by
 * number. That stays empty if there is none, or it is not certain which one is meant. */
void forms_read(struct text text, size_t position, enum numbering numbering, struct buffer *forms);

#endif
