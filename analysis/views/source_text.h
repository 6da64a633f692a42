/* The lines of the source files that a profile holds, read once for each call of a view. */
#ifndef ANALYSIS_VIEWS_SOURCE_TEXT_H
#define ANALYSIS_VIEWS_SOURCE_TEXT_H

#include "analysis/views/view.h"
#include "protocol/base/map.h"

/* Start from {view}, and end with source_texts_free. */
struct source_texts {
  struct view *view;
  struct map files; /* a source's id -> its lines */
  /* Unless NULL, the only lines to give: a source's id -> an array of bool, by line number. */
  const struct map *only;
};

/* How many lines the file of a function has; 0 if its source is missing. */
uint32_t source_texts_count(struct source_texts *texts, uint32_t function);

/* A line of that file, counted from 1, without its line end. `data` is NULL if there is none. */
struct text source_texts_line(struct source_texts *texts, uint32_t function, uint32_t line);

/* The same as a string without blanks around it and with tabs as spaces, or NULL. */
const char *source_texts_trimmed(struct source_texts *texts, uint32_t function, uint32_t line);

void source_texts_free(struct source_texts *texts);

#endif
