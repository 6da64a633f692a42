/* The data of the web page: JSON in parts, each compressed and in base64, so that the page unpacks
 * only what it shows and no user's text can be taken for markup. viewer/web/data.d.ts has the form.
 *
 *   html.c  the document     page_profile.c  names and stacks     page_time.c  samples over time
 *   page_listings.c  source and instructions                      page_json.c  writing values
 *   page_excerpts.c  which lines of source */
#ifndef ANALYSIS_EXPORT_PAGE_H
#define ANALYSIS_EXPORT_PAGE_H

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

/* An array of the differences between neighbours, which compress better than the numbers. */
#define PAGE_COLUMN(page, key, index, count, number)                                               \
  do {                                                                                             \
    int64_t previous_ = 0;                                                                         \
    page_open(page, key, "[");                                                                     \
    for (size_t index = 0; (index) < (count); (index)++) {                                         \
      int64_t number_ = (int64_t)(number);                                                         \
      page_integer(page, number_ - previous_);                                                     \
      previous_ = number_;                                                                         \
    }                                                                                              \
    page_close(page, "]");                                                                         \
  } while (0)

/* Fills `chosen` with the lines that the page may hold, in the form of a view's `allowed_lines`. */
void page_choose_excerpts(struct page *page, struct map *chosen);

/* Writes parts of its own, and fills `source_parts` and `listing_parts`. */
void page_write_listings(struct page *page);

/* These add keys to the last part. */
void page_write_profile(struct page *page);
void page_write_time(struct page *page);

#endif
