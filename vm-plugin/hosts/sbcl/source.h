/* The text that a component was compiled from. Under LOCK_UPKEEP. */
#pragma once

#include "vm-plugin/hosts/sbcl/component.h"
#include "vm-plugin/hosts/sbcl/forms.h"

struct lisp_source {
  struct buffer path; /* empty if it came from no file */
  uint64_t id;        /* of the RECORD_SOURCE; 0 if `text` is not a file's, and so has no lines */
  struct text text;   /* empty if it is not to be had */

  const struct component *component;
  const struct checked_file *file;
  size_t base;       /* where in `text` the component's positions count from */
  uint32_t top_form; /* the one that these two hold, as forms_place gives them */
  struct buffer forms, sites;
};

/* Also makes sure that the streams have the file. Only one may be open at a time. */
void lisp_source_open(struct lisp_source *source, const struct component *component);
void lisp_source_close(struct lisp_source *source);

/* With a form of NO_FORM, all of the top-level form. */
struct site lisp_source_find(struct lisp_source *source, uint32_t top_form, uint32_t form);

/* The offset of the last form that begins before `limit`, in the top-level form last asked for. */
uint32_t lisp_source_last_form_before(const struct lisp_source *source, uint32_t limit);

/* The innermost form of that top-level form that holds all of `part`. */
struct site lisp_source_enclosing(const struct lisp_source *source, struct site part);

/* Counted from 1; 0 if the text has no lines. */
uint32_t lisp_source_line(const struct lisp_source *source, uint32_t offset);
