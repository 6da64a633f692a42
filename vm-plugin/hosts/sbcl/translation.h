/* Logical pathnames, such as SYS:SRC;CODE;SORT.LISP, in which SBCL knows its own sources. */
#pragma once

#include "vm-plugin/hosts/sbcl/heap.h"

/* Writes the namestring of the file that a logical one stands for, by the translations that the
 * program has now. Returns false for any other namestring, and if the first translation that may
 * fit does more than put one folder in place of another. Safe in a signal handler; the first call
 * goes through the symbols of one package. */
bool logical_translate(struct memory *memory, struct vector namestring, struct fixed_writer *path);
