/* What the writers of the formats share. To add a format, write a format_writer, declare it at the
 * end of this header, and give it a line in FORMATS in export.c.
 *
 * An export is for sharing: docs/export.md says what it may hold. A writer never reads a process's
 * name or command, or a thread's name, from the model.
 *
 * An export is a view that writes a file. As in a view, a failure goes to the model and a writer
 * just returns, and notes go to `view->rows`. */
#pragma once

#include "analysis/export/encoder.h"
#include "analysis/views/disassembly.h"

struct export_job {
  const struct export_format *format;
  const char *path;   /* with a descriptor, only for messages */
  int64_t descriptor; /* a stream to write to instead of the path, or -1 */
  int64_t machinery;  /* the VM's own frames are to be kept */

  int64_t progress; /* the descriptor of a terminal for the line of progress, or -1 */
  const char *step; /* what that line shows now; NULL before it is first drawn */
  int percent;
  uint64_t redraw_due;

  struct view *view;
  struct model *model;
  struct encoder *encoder;   /* the file */
  struct encoder *companion; /* the second file, if the format has one */
  const char **programs;     /* by process, as export_program has found them */
  const bool *is_titled;     /* by thread: its name is its process's title. NULL until needed */
  const char **paths;        /* by function, as export_file has found them. NULL until needed */
  bool has_common_notes;     /* among those of `view` */
};

enum { PROGRESS_WIDTH = 44 };

/* May be called often. `step` is a static string, and `done` of its `whole` parts are done. */
void export_progress(struct export_job *export, const char *step, size_t done, size_t whole);

/* A view with the export's selection, but with memory of its own. Ending it frees its rows too. */
struct view export_scratch(const struct export_job *export);
void export_scratch_end(struct view *scratch);

/* Finishes the rows that it made. False if they cannot be read. */
bool export_scratch_rows(struct view *scratch);

/* A note for the file itself, or NULL after the last: the export's own, then those of every view.
 * A writer adds its own notes first. */
const char *export_note(struct export_job *export, size_t index);

/* The frames and tallies in each piece of code, so that disassembling many needs no pass for each.
 */
struct code_index {
  uint32_t *starts; /* by code, into `frames`; the next code's start is its end */
  uint32_t *frames;
  uint32_t *tally_starts, *tallies; /* likewise, by their first frame, selected or not */
};

bool code_index_make(struct export_job *export, struct code_index *index);

/* Disassembles some code in the pool of `scratch`, a view that export_scratch made. Generated
 * code is marked as `hides_data`. */
bool code_index_disassemble(const struct code_index *index, struct view *scratch, uint32_t code,
                            struct disassembly *result);

/* ---- Names that are fit to share, from public_names.c ---- */

const char *export_program(struct export_job *export, uint32_t process);
const char *export_thread_name(struct export_job *export, uint32_t thread);

/* "PROGRAM SCRIPT" for each of the few processes with the most time; NULL if there is none. */
const char *export_title(struct export_job *export);

/* Whether a process was given a file of this name as an argument. */
bool export_is_script(struct export_job *export, const char *file);

/* ---- Names of files that other tools can open, from paths.c ---- */

/* Each gives an absolute path; else the relative one that the compiler or the VM had; else, for
 * what is in no file, a name in brackets. The first gives NULL for a function without a file. */
const char *export_file(struct export_job *export, uint32_t function);
const char *export_library_file(struct export_job *export, uint32_t library);

/* ---- The stacks that an export shows ---- */

/* The stacks of the selected samples. Node 0 is above the roots, and a parent comes before its
 * children. */
struct stack_tree {
  uint32_t count;
  uint32_t *parents, *frames;
  struct amount *self, *total;
  uint32_t *node_of_tally; /* 0 for a tally that is not selected */
};

enum tree_kind {
  TREE_OF_FUNCTIONS, /* frames of one function are one node, which has the first of them */
  TREE_OF_FRAMES
};

/* Without `machinery`, leaves it out as the views of functions do. */
bool stack_tree_make(struct export_job *export, enum tree_kind kind, bool machinery,
                     struct stack_tree *tree);

static inline const struct model_frame *tree_frame(const struct model *model,
                                                   const struct stack_tree *tree, uint32_t node) {
  return &model->frames[tree->frames[node]];
}

/* For formats with one number for a line: says how much time has only a range of lines. */
void tree_note_ranges(struct export_job *export, const struct stack_tree *tree);

/* ---- The formats ---- */

typedef void format_writer(struct export_job *export);
format_writer write_folded, write_pprof, write_callgrind, write_html;
