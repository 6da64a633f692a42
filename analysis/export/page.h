/* The data of the web page: JSON in parts, each compressed and in base64, so that the page unpacks
 * only what it shows and no user's text can be taken for markup. viewer/web/data.d.ts has the form.
 * html.c has the document, its names, stacks and samples; page_listings.c its source and
 * instructions; page_json.c the writing of values. */
#pragma once

#include "analysis/export/exporting.h"

struct page {
  struct export_job *export;
  const struct model *model;
  struct encoder *encoder;
  struct stack_tree stacks;      /* of frames, with machinery */
  struct stack_tree calls;       /* of functions, without */
  bool *has_function, *has_code; /* it is in one of the stacks */
  uint32_t *source_parts;        /* by function: the part that has its file, or 0 */
  uint32_t *listing_parts;       /* by code, likewise */
  uint32_t *listing_sizes;       /* by code: how many bytes its listing covers */

  uint32_t part; /* the latest, counted from 1 */
  bool in_part;
  bool needs_comma;
  struct buffer visible;
};

/* ---- page_json.c: these write JSON, with its commas ---- */

/* A part is an object. Beginning one ends the one before. */
void page_begin_part(struct page *page);
void page_end_part(struct page *page);

/* Opens an array or an object, as the value of `key` unless that is NULL. */
void page_open(struct page *page, const char *key, const char *bracket);
void page_close(struct page *page, const char *bracket);
void page_key(struct page *page, const char *key);
void page_integer(struct page *page, int64_t number);
void page_null(struct page *page);

/* What would not show, or is not UTF-8, is spelled out as on a terminal. Tabs stay. */
void page_text(struct page *page, struct text text);
void page_string(struct page *page, const char *string); /* NULL is null */
void page_value(struct page *page, vmscope_value value);

/* An array of objects, one for each row. `without` is a column to leave out, or NULL. */
void page_rows(struct page *page, const vmscope_rows *rows, const char *without);

/* Writes parts of its own, and fills `source_parts`, `listing_parts` and `listing_sizes`. */
void page_write_listings(struct page *page);
