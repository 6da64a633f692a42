/* Records that describe something and are kept as they came, so that each file of a run can have
 * them: properties and notes, guest functions with their sources, and sets of labels.
 *
 * A function, source or label set is written only when a row refers to it, so a profile holds no
 * source that it does not show. One that is needed before it is described gets its row at once, and
 * the row is filled in when the record comes. process.h has the conventions. */
#pragma once

#include "analysis/profile/process.h"

/* Each of the maps below is a map of descriptions, for these two. The first drops those that the
 * current file has not used, if by `time` the recorder would announce them again. */
void descriptions_forget(struct map *descriptions, const struct tables *tables, uint64_t time);
void descriptions_free(struct map *descriptions);

/* A remark is a RECORD_PROPERTY or RECORD_NOTE. `process` is its row, or 0 for the whole run. */
bool remarks_add(struct tables *tables, struct map *remarks, uint32_t process,
                 const struct record *record);
void remarks_carry_over(struct tables *tables, struct map *remarks, uint32_t process);

/* The guest functions and sources of all processes. Start from {tables}. */
struct function_set {
  struct tables *tables;
  struct map descriptions;
  struct buffer lacking_source; /* the ids of written functions whose source has not come */
  bool has_new_source;          /* since functions_attach_sources */
  struct buffer scratch;        /* for the duration of one call */
};

/* `stream` is the serial of the process, since the ids of sources are its own. */
bool functions_add(struct function_set *functions, uint64_t stream, const struct record *record);
bool functions_add_source(struct function_set *functions, uint64_t stream,
                          const struct record *record);

/* 0 for an id of 0. */
uint32_t function_row(struct function_set *functions, uint64_t id);

/* Gives written functions the sources that came after them. */
void functions_attach_sources(struct function_set *functions);
void functions_free(struct function_set *functions);

/* The label sets of one process. Start from {process, of_run}. */
struct label_sets {
  struct recorded_process *process;
  const struct buffer *of_run; /* labels for every sample: {text key, text value}... */
  struct map descriptions;
};

bool labels_add(struct label_sets *sets, const struct record *record);

/* 0 for an id of 0, unless the run has labels. */
uint32_t labels_row(struct label_sets *sets, uint64_t id);
